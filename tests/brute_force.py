"""The metrics written out from their definitions, one triplet at a time."""

from collections import defaultdict
from itertools import permutations
from statistics import mean


def iou(a, b):
    def size(x1, y1, x2, y2):
        return max(x2 - x1 + 1, 0) * max(y2 - y1 + 1, 0)

    shared = size(max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3]))
    return shared / (size(*a) + size(*b) - shared)


def union(a, b):
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


def ranked(items, scores):
    return [items[i] for i in sorted(range(len(items)), key=lambda i: -scores[i])]


def best_assignment(overlap, labels, true_labels):
    def merit(pairs):
        return sum(labels[i] == true_labels[j] for i, j in pairs), sum(overlap[p] for p in pairs)

    side = max(len(labels), len(true_labels))
    options = ([p for p in enumerate(order) if p in overlap] for order in permutations(range(side)))
    return {pair: overlap[pair] for pair in max(options, key=merit)}


def claimed(listed, truths, overlap_of, threshold):
    taken = set()
    for guess in listed:
        free = [(overlap_of(guess, t), -i) for i, t in enumerate(truths) if i not in taken]
        if free and max(free)[0] >= threshold:
            taken.add(-max(free)[1])
    return [i in taken for i in range(len(truths))]


def best_of_each_pair(listed, limit):
    return [g for i, g in enumerate(listed) if [e[:2] for e in listed[:i]].count(g[:2]) < limit]


def score_image(truth, guess, protocol, k, threshold, per_pair):
    """Per true triplet: its label triplet, and whether each kind of recall finds it."""
    true_boxes, boxes = truth.boxes.tolist(), guess.boxes.tolist()
    truths = list(map(tuple, truth.relations.tolist()))
    listed = ranked(list(map(tuple, guess.relations.tolist())), guess.relation_scores)
    if protocol == "imp":
        true_boxes, boxes = (
            [[int(x) for x in box] for box in side] for side in (true_boxes, boxes)
        )
        truths = list({(s, o): (s, o, p) for s, o, p in truths}.values())
    overlap = {
        (i, j): iou(box, true_box)
        for i, box in enumerate(boxes)
        for j, true_box in enumerate(true_boxes)
        if iou(box, true_box) >= threshold
    }
    if protocol == "strict":
        truths, listed = list(dict.fromkeys(truths)), list(dict.fromkeys(listed))
        overlap = best_assignment(overlap, guess.labels, truth.labels)
    best = best_of_each_pair(listed, 1)
    offered = best_of_each_pair(listed, per_pair or {"vrd": 999, "openimages": 2}.get(protocol, 1))

    def placed(g, t):
        return min(overlap.get((g[0], t[0]), 0), overlap.get((g[1], t[1]), 0))

    def named(g, t):
        return all(guess.labels[g[end]] == truth.labels[t[end]] for end in (0, 1))

    def hit(g, t):
        return placed(g, t) * (named(g, t) and g[2] == t[2])

    def phrase(g, t):
        both = union(boxes[g[0]], boxes[g[1]]), union(true_boxes[t[0]], true_boxes[t[1]])
        return iou(*both) * (named(g, t) and g[2] == t[2])

    def found(j, among):
        return any((i, j) in overlap and guess.labels[i] == truth.labels[j] for i in among)

    def cause(t):
        if not all(any((i, j) in overlap for i in range(len(boxes))) for j in t[:2]):
            return "end not found"
        if not all(found(j, range(len(boxes))) for j in t[:2]):
            return "end mislabelled"
        if not any(placed(g, t) and named(g, t) for g in listed):
            return "pair not proposed"
        return "ranked too low" if any(hit(g, t) for g in offered) else "wrong predicate"

    top_objects = ranked(range(len(boxes)), guess.scores)[:k]
    columns = {
        "triplet": [(truth.labels[s], truth.labels[o], p) for s, o, p in truths],
        "cause": [cause(t) for t in truths],
        "R": [any(hit(g, t) for g in offered[:k]) for t in truths],
        "T": [any(hit(g, t) for g in best[:k]) for t in truths],
        "ngR": [any(hit(g, t) for g in listed[:k]) for t in truths],
        "pairR": [any(placed(g, t) and named(g, t) for g in best[:k]) for t in truths],
        "P": [any(placed(g, t) and g[2] == t[2] for g in best[:k]) for t in truths],
        "ceiling": [not cause(t).startswith("end") for t in truths],
        "O": [found(j, top_objects) for j in range(len(true_boxes))],
    }
    if protocol == "vrd":
        columns["R"] = claimed(offered[:k], truths, hit, threshold)
        columns["phrR"] = claimed(offered[:k], truths, phrase, threshold)
    return columns


def score(truths, guesses, protocol, k, threshold, seen, per_pair=None):
    pooled = protocol in ("vrd", "openimages")
    images = [
        score_image(truth, guess, protocol, k, threshold, per_pair)
        for truth, guess in zip(truths, guesses, strict=True)
        if len(truth.relations)
    ]

    def recall(column, keep=lambda triplet: True):
        rows = [
            [hit for hit, t in zip(image[column], image["triplet"], strict=True) if keep(t)]
            for image in images
        ]
        if pooled:
            return 100 * mean(hit for row in rows for hit in row)
        return 100 * mean(mean(row) for row in rows if row)

    predicates = {triplet[2] for image in images for triplet in image["triplet"]}
    metrics = {"pairR": recall("pairR")}
    for prefix in [""] if pooled else ["", "ng"]:
        column = f"{prefix}R"
        metrics[column] = recall(column)
        metrics[f"{prefix}zR"] = recall(column, lambda t: t not in seen)
        metrics[f"{prefix}mR"] = mean(recall(column, lambda t, p=p: t[2] == p) for p in predicates)
    metrics["F1"] = 2 * metrics["R"] * metrics["mR"] / (metrics["R"] + metrics["mR"] or 1)
    if protocol == "vrd":
        metrics["phrR"] = recall("phrR")
        metrics["phrzR"] = recall("phrR", lambda t: t not in seen)
    metrics["SGGen+"] = 100 * mean(mean(i["O"] + i["P"] + i["T"]) for i in images)
    for part in "OPT":
        metrics[f"SGGen+{part}"] = 100 * mean(mean(image[part]) for image in images)
    misses = defaultdict(int)
    for image in images:
        for hit, cause in zip(image["R"], image["cause"], strict=True):
            misses["hit" if hit else cause] += 1
    return {f"{name}@{k}": x for name, x in metrics.items()} | {
        "ceiling": recall("ceiling")
    }, misses


def weighted_ap(truths, guesses, phrase):
    """Open Images' wmAP, with each predicate's AP summed over the steps of its curve."""

    def described(graph, relation):
        s, o, p = relation
        boxes = graph.boxes[s], graph.boxes[o]
        return (graph.labels[s], graph.labels[o], p), [union(*boxes)] if phrase else boxes

    answers, taken = defaultdict(list), set()
    for truth, guess in zip(truths, guesses, strict=True):
        rows = zip(*guess.relations.T, guess.relation_scores, strict=True)
        for *relation, score in best_of_each_pair(ranked(list(rows), guess.relation_scores), 2):
            labels, boxes = described(guess, relation)
            overlaps = [
                (labels == true_labels) * min(map(iou, boxes, true_boxes))
                for true_labels, true_boxes in (described(truth, t) for t in truth.relations)
            ] + [0]
            target = truth.id, overlaps.index(max(overlaps))
            correct = max(overlaps) > 0.5 and target not in taken
            if correct:
                taken.add(target)
            answers[relation[2]].append((score, correct))
    area = 0
    for own in answers.values():
        hits = [correct for _, correct in ranked(own, [score for score, _ in own])]
        precisions = [sum(hits[: i + 1]) / (i + 1) for i in range(len(hits))]
        area += sum(max(precisions[i:]) for i, hit in enumerate(hits) if hit)
    return 100 * area / sum(len(truth.relations) for truth in truths)
