"""The default model's training graphs: four data sets under one set of predicates."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from sgg import SceneGraph, Vocabulary, read_graphs
from sgg.core.boxes import pairwise_iou
from sgg.modeling.features.text_labels import spoken
from tools.default_model.names import ALIKE, KIND, MERGED, PREDICATES, SHOWN, SYNONYMS

GENOME, VRD = "genome/train.jsonl", "vrd/annotations_train.json"
VCOCO, HICO = "vcoco/instances_vcoco_trainval.json", "hicodet/instances_test2015.json"
# The shares of names that become a like one or their shown synonym, and of objects misnamed.
STAND_INS, MERGING, MISNAMED = 0.15, 0.7, 0.12
SIDED = 0.7  # the share of "next to" that becomes left or right, where that is plain
RARE = 50  # boxes of a name
VRD_JUDGED = 70  # its first photos are kept for calibration
SAME_OBJECT = 0.6  # the IoU above which HICO-DET's boxes of one class are one object
COCO_SIZE = 640, 480
KINDS = KIND | {"people": "people", "glass": "clothes", "animal": "animals"}


def plainly(subject: str, predicate: str, target: str) -> str | None:
    """One wording for one fact, as `MERGED` writes it; None for a relation that says nothing."""
    kinds, attaching = (KINDS.get(subject), KINDS.get(target)), ("on", "in", "has", "with")
    if "background" in (subject, target) or ("sky" in (subject, target) and predicate != "in"):
        return None
    if kinds == ("people", "clothes") and predicate in (*attaching, "~has"):
        return "wearing"
    if kinds == ("clothes", "people") and predicate in (*attaching, "~has"):
        return "~wearing"
    if kinds[0] == "body" and kinds[1] in ("people", "animals") and predicate in ("on", "in"):
        return "~has"
    if predicate == "with":
        return "has" if kinds[1] in ("body", "parts") else None
    return predicate


def merged(graph: SceneGraph) -> SceneGraph:
    """The graph with the default model's predicates."""
    names, relations = [*map(spoken, graph.label_names())], set()
    for subject, target, number in graph.relations.tolist():
        raw = spoken(graph.vocabulary.predicates[number])
        name = MERGED.get(raw) or (f"~{MERGED[f'~{raw}']}" if f"~{raw}" in MERGED else raw)
        name = plainly(names[subject], name, names[target]) or ""
        if name.removeprefix("~") in PREDICATES and subject != target:
            ends = (target, subject) if name.startswith("~") else (subject, target)
            relations.add((*ends, PREDICATES.index(name.removeprefix("~"))))
    return _graph(graph, graph.boxes, names, sorted(relations))


def _graph(like: SceneGraph, boxes: np.ndarray, names: list[str], relations: object) -> SceneGraph:
    objects, labels = np.unique(names, return_inverse=True)
    return SceneGraph(
        Vocabulary(tuple(objects.tolist()), PREDICATES),
        boxes,
        labels,
        np.array(relations, dtype=int),
        image=like.image,
        folder=like.folder,
        width=like.width,
        height=like.height,
        extras=like.photo_extras(),
    )


def without_repeats(graph: SceneGraph) -> SceneGraph:
    """HICO-DET draws an object anew for each of its relations."""
    labels = graph.labels
    same = (pairwise_iou(graph.boxes, graph.boxes) > SAME_OBJECT) & (labels[:, None] == labels)
    rows, ends = np.unique(same.argmax(axis=1), return_inverse=True)
    relations = np.column_stack([ends[graph.relations[:, :2]], graph.relations[:, 2]])
    return _graph(graph, graph.boxes[rows], [graph.label_names()[row] for row in rows], relations)


def with_bystanders(graph: SceneGraph, other: SceneGraph, random: Generator) -> SceneGraph:
    """Another scene, smaller, behind it. V-COCO and HICO-DET list only what interacts."""
    size = np.maximum(graph.extent(), (graph.width, graph.height) if graph.width else COCO_SIZE)
    rows = np.flatnonzero(random.random(len(other.boxes)) < 0.6)
    part = other.subgraph(rows, np.arange(len(other.relations)))
    scale = random.uniform(0.25, 0.9) * min(1, *size / np.maximum(other.extent(), 1))
    corner = random.random(2) * (size - scale * np.array(other.extent()))
    return _graph(
        replace(graph, width=size[0], height=size[1]),
        np.vstack([graph.boxes, part.boxes * scale + np.tile(corner, 2)]),
        graph.label_names() + part.label_names(),
        np.vstack([graph.relations, part.relations + [len(graph.boxes), len(graph.boxes), 0]]),
    )


def as_detected(graph: SceneGraph, counts: Counter[str], random: Generator) -> SceneGraph:
    """The graph under the detector's names, with some of a detector's mistakes.

    The data has 250 of those names, so the others stand in for like ones. A misnamed object loses
    its relations, which teaches that not all that lies within a box belongs to it.
    """
    renamed = {}
    for name in graph.vocabulary.objects:
        rare = [word for word in ALIKE.get(name, ()) if word in SYNONYMS and counts[word] < RARE]
        if rare and random.random() < STAND_INS:
            renamed[name] = rare[random.integers(len(rare))]
        elif random.random() < MERGING:
            renamed[name] = SHOWN.get(name, name)
    names = [renamed.get(name, name) for name in graph.label_names()]
    misnamed = np.flatnonzero(random.random(len(names)) < MISNAMED)
    odds = np.sqrt([*counts.values()])
    for row, name in zip(
        misnamed, random.choice([*counts], len(misnamed), p=odds / odds.sum()), strict=True
    ):
        names[row] = SHOWN.get(name, name)
    relations = graph.relations[~np.isin(graph.relations[:, :2], misnamed).any(axis=1)]
    return _graph(graph, graph.boxes, names, relations)


def with_sides(graph: SceneGraph, random: Generator) -> SceneGraph:
    """Few annotators say left or right, but for two things side by side the boxes do."""
    relations = graph.relations.copy()
    (left, right), (other_left, other_right) = graph.boxes[relations[:, :2].T, ::2].swapaxes(1, 2)
    vague = (relations[:, 2] == PREDICATES.index("next to")) & (random.random(len(left)) < SIDED)
    middle, other_middle = (left + right) / 2, (other_left + other_right) / 2
    relations[vague & (middle < other_left) & (right < other_middle), 2] = PREDICATES.index(
        "to the left of"
    )
    relations[vague & (middle > other_right) & (left > other_middle), 2] = PREDICATES.index(
        "to the right of"
    )
    return replace(graph, relations=relations)


def _related(graphs: Iterable[SceneGraph]) -> list[SceneGraph]:
    return [graph for graph in map(merged, graphs) if len(graph.relations)]


def name_counts(data: Path) -> Counter[str]:
    """How many boxes the data sets have of each name."""
    counts: Counter[str] = Counter()
    for source in GENOME, VRD, VCOCO:
        graphs = read_graphs(data / source)
        counts.update(np.array([*map(spoken, graphs.vocabulary.objects)])[graphs.labels].tolist())
    return counts


def graphs_of_boxes(data: Path, withheld: Collection[str] = ()) -> Iterator[SceneGraph]:
    """The first stage's graphs, without the relations whose predicates are `withheld`."""
    random, counts = np.random.default_rng(0), name_counts(data)
    genome = _related(read_graphs(data / GENOME))
    actions = _related(read_graphs(data / VCOCO))
    actions += _related(map(without_repeats, _related(read_graphs(data / HICO))))
    others = (actions[row] for row in random.integers(len(actions), size=len(actions)))
    actions = [with_bystanders(*pair, random) for pair in zip(actions, others, strict=True)]
    # Visual Genome is drawn most, because it alone has the parts and places that a detector finds.
    for graph in *genome * 3, *_related(read_graphs(data / VRD)), *actions:
        graph = with_sides(graph, random)
        kept = ~np.isin(np.array(PREDICATES)[graph.relations[:, 2]], list(withheld))
        graph = replace(graph, image="").subgraph(np.arange(len(graph.boxes)), np.flatnonzero(kept))
        yield as_detected(graph, counts, random)


def graphs_with_photos(data: Path) -> Iterator[SceneGraph]:
    """The second stage's graphs."""
    random, genome = np.random.default_rng(0), read_graphs(data / "genome/photos.jsonl")
    vrd = read_graphs(data / "vrd", "test")[VRD_JUDGED:]
    # VRD relates other pairs than the first stage learnt, and the pixels must not learn just that.
    for graph in *_related(genome) * 20, *_related(vrd):
        yield with_sides(graph, random)
