"""Finding the same objects in the scene graphs of several frames or views."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from sgg.core import Extras, GraphSet, InputError, SceneGraph
from sgg.core.validation import box_format_problems, refuse_any, validate
from sgg.matching.assignment import hungarian
from sgg.matching.evidence import View, edge_similarity, match_log_odds, partial_assignment
from sgg.matching.graphs import GraphAffinity
from sgg.matching.random_walk import WalkSettings, solve_pairs

MAX_OBJECTS = 300
MAX_SWEEPS = 5
BLOCK = 32  # graphs whose pairs are solved as one batch
QUICK_WALK = WalkSettings(max_iter=10, sk_iter=10)
Evidence = list[dict[int, np.ndarray]]  # for each graph, by neighbouring graph


def align(graphs: Iterable[SceneGraph], window: int = 10) -> list[SceneGraph]:
    """The graphs with a `track` number on each object, equal for the same thing.

    Each graph is compared with the `window` before it. A track has at most one object in a graph,
    so the matchings that it implies are cycle-consistent.
    """
    if window < 1:
        raise InputError(f"align: the window must be at least 1, not {window}")
    given = validate(GraphSet.of(graphs))
    refuse_any(box_format_problems(given))
    for index in np.flatnonzero(given.object_counts > MAX_OBJECTS).tolist():
        count = given.object_counts[index]
        raise InputError(
            f"{given.place(index)}: {count} objects; aligning takes {MAX_OBJECTS} at most"
        )
    views = [View.of(graph) for graph in given.with_vocabulary(given.vocabulary.merged())]
    evidence: Evidence = [{} for _ in views]
    for first, second, guess in _guesses(views, window):
        odds = match_log_odds(views[first], views[second], guess).astype(np.float32)
        evidence[first][second], evidence[second][first] = odds, odds.T
    numbers: dict[int, int] = {}
    aligned = []
    for graph, tracks in zip(given, _tracks(views, evidence), strict=True):
        own = graph.extras
        objects = {
            row: own.objects.get(row, {}) | {"track": numbers.setdefault(track, len(numbers))}
            for row, track in enumerate(tracks.tolist())
        }
        aligned.append(replace(graph, extras=Extras(own.graph, objects, own.relations)))
    return aligned


def _guesses(views: list[View], window: int) -> Iterator[tuple[int, int, np.ndarray]]:
    """RRWM's matching for each two graphs within the window."""
    for start in range(0, len(views), BLOCK):
        offset, stop = max(0, start - window), min(start + BLOCK, len(views))
        affinity = GraphAffinity([view.graph() for view in views[offset:stop]], edge_similarity)
        first, second = np.triu_indices(stop - offset, 1)
        filled = (affinity.sizes[first] > 0) & (affinity.sizes[second] > 0)
        wanted = filled & (second + offset >= start) & (second - first <= window)
        first, second = first[wanted], second[wanted]
        for part, batch in solve_pairs(affinity, first, second, QUICK_WALK):
            for i, j, soft in zip(first[part].tolist(), second[part].tolist(), batch, strict=True):
                rows, columns = affinity.sizes[[i, j]]
                yield i + offset, j + offset, hungarian(soft[:rows, :columns])


def _tracks(views: list[View], evidence: Evidence) -> list[np.ndarray]:
    """Each graph in turn joins the tracks that its neighbours support most, until none changes."""
    counts = [len(view.boxes) for view in views]
    tracks: dict[int, np.ndarray] = {}
    unused = 0
    for _ in range(MAX_SWEEPS):
        settled = len(tracks) == len(views)
        for index, count in enumerate(counts):
            neighbours = [other for other in evidence[index] if other in tracks]
            known = np.unique(np.concatenate([np.empty(0, int), *(tracks[i] for i in neighbours)]))
            support = np.zeros((count, len(known)))
            for other in neighbours:
                support[:, np.searchsorted(known, tracks[other])] += evidence[index][other]
            rows, columns = np.nonzero(partial_assignment(support))
            chosen = np.arange(unused, unused + count)
            chosen[rows], unused = known[columns], unused + count
            if index in tracks:
                # An object that nothing nearby shares keeps its number, so that sweeps can settle.
                alone = ~np.isin(chosen, known) & ~np.isin(tracks[index], known)
                chosen[alone] = tracks[index][alone]
                settled &= np.array_equal(chosen, tracks[index])
            tracks[index] = chosen
        if settled:
            break
    return [tracks[index] for index in range(len(views))]
