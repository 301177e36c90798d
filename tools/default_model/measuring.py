"""How good the edges are that a model shows, on photos with GQA's annotations."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sgg import SceneGraph
from sgg.core.boxes import pairwise_iou
from sgg.core.tables import Table
from tools.default_model.verdicts import TRUE, Claim, Verdicts

VAGUE = ("near", "next to", "by", "with", "beside")
SCORE_BANDS = (0, 0.7, 0.8, 0.9, 0.95, 1.01)


def claims(shown: SceneGraph, truth: SceneGraph) -> Iterator[Claim]:
    for words, relation in zip(shown.triplets(), shown.relations, strict=True):
        yield Claim(truth.folder / truth.image, words, shown.boxes[relation[:2]])


def covered_pairs(shown: SceneGraph, truth: SceneGraph) -> list[bool]:
    """For each related pair, left and right aside: is there an edge at IoU 0.5 to both ends?"""
    sided = np.array(["left" in name or "right" in name for name in truth.vocabulary.predicates])
    pairs = np.unique(np.sort(truth.relations[~sided[truth.relations[:, 2]], :2]), axis=0)
    first, second = (pairwise_iou(truth.boxes, shown.boxes) >= 0.5)[
        :, shown.relations[:, :2].T
    ].swapaxes(0, 1)
    joined = (first[:, None] & second).any(axis=2)
    return (joined | joined.T)[pairs[:, 0], pairs[:, 1]].tolist()


def report(shown: Sequence[SceneGraph], truths: Sequence[SceneGraph]) -> Table:
    """An edge without a verdict counts as false."""
    both, verdicts = list(zip(shown, truths, strict=True)), Verdicts("edges")
    edges = [claim for pair in both for claim in claims(*pair)]
    said = [verdicts(claim) for claim in edges]
    true = np.array([verdict in TRUE for verdict in said])
    scores = np.concatenate([graph.relation_scores for graph in shown])
    shares: dict[str, Any] = {
        "GQA's related pairs covered": [flag for pair in both for flag in covered_pairs(*pair)],
        "Edges that are true (model-labelled)": true,
        "Edges without a verdict": [verdict is None for verdict in said],
        "Edges with a vague predicate": [claim.words[1] in VAGUE for claim in edges],
        'Edges as empty as "sky above street"': [verdict == "empty" for verdict in said],
        "Edges that name a part of the body": [claim.names_body_part for claim in edges],
    }
    for low, high in zip(SCORE_BANDS, SCORE_BANDS[1:], strict=False):
        if (band := (low <= scores) & (scores < high)).any():
            shares[f"True, of those that score {low} to {min(high, 1)}"] = true[band]
    median = np.median([len(graph.relations) for graph in shown])
    rows = [[name, f"{sum(x)} of {len(x)}", f"{np.mean(x):.1%}"] for name, x in shares.items()]
    return Table([["", "Count", "Share"], ["Median edges a photo", f"{median:g}", ""], *rows])


def curve(shown: Sequence[SceneGraph], truths: Sequence[SceneGraph]) -> Table:
    """What raising the least score buys, and costs."""
    rows = [["Least score", "Median edges", "Pairs covered", "True"]]
    for least in SCORE_BANDS[:-1]:
        lines = report([graph.confident(min_score=least) for graph in shown], truths).rows
        rows.append([str(least or "As shown"), lines[1][1], lines[2][2], lines[3][2]])
    return Table(rows)
