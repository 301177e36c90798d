"""How strongly two scene graphs suggest that an object of one is an object of the other."""

from typing import NamedTuple

import numpy as np

from sgg.core import SceneGraph
from sgg.core.graph import NO_SCORE
from sgg.matching.assignment import hungarian
from sgg.matching.graphs import Graph, laplacian_similarity

NEIGHBOURS = 6
# Evidence is in log-odds, so 0 means that a match is as likely as none.
SAME_LABEL, OTHER_LABEL, SHARED_RELATION, MOST_FROM_RELATIONS = 1.5, -1.5, 2.5, 7.0
PRIOR, MOST_DOUBT = -2.0, 4.0
# Some motion takes any one box onto any other, so the matches that a motion explains share a cost.
MOTION_COST = 8.0
FIRST_NOISE, LEAST_NOISE, MOST_NOISE = 0.25, 0.03, 0.6  # of a box's corners, over its size
STIFFNESS = (0.5, 3.0, 0.0)  # against zoom, shear and shift
TAIL = 8  # degrees of freedom of the noise, which keeps one odd box from counting too much


class View(NamedTuple):
    """One frame's scene graph, without its doubtful or repeated relations."""

    boxes: np.ndarray  # [n, 4] with the image's longer side as the unit
    labels: np.ndarray  # [n]
    relations: np.ndarray  # [r, 3]

    @classmethod
    def of(cls, graph: SceneGraph) -> "View":
        side = max(graph.width, graph.height) or max(graph.extent())
        scores = graph.relation_scores
        believed = (scores == NO_SCORE) | (scores >= graph.score_floor())
        relations = np.unique(graph.relations[believed], axis=0)
        return cls(graph.boxes / side, graph.labels, relations[relations[:, 0] != relations[:, 1]])

    def graph(self) -> Graph:
        """Edges join neighbours and related objects. No feature depends on where the camera is."""
        n = len(self.boxes)
        centres, log_sizes = (self.boxes[:, :2] + self.boxes[:, 2:]) / 2, np.log(_sizes(self.boxes))
        distances = np.linalg.norm(centres[:, None] - centres, axis=2)
        np.fill_diagonal(distances, np.inf)
        joined, predicates = np.zeros((n, n), dtype=bool), np.full((n, n), -1)
        np.put_along_axis(joined, distances.argsort(axis=1)[:, : min(NEIGHBOURS, n - 1)], True, 1)
        predicates[*self.relations[:, :2].T] = self.relations[:, 2]
        joined |= predicates >= 0
        a, b = np.nonzero(joined | joined.T)
        names = self.labels[a], self.labels[b], predicates[a, b]
        features = np.column_stack(
            [*names, 8 * (centres[b] - centres[a]), log_sizes[a], log_sizes[b]]
        )
        return Graph(n, np.column_stack([a, b]), features)


def edge_similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For `View.graph`, whose first three features are names and the rest geometry."""
    differing = sum((first[..., k] != second[..., k]).astype(np.float32) for k in range(3))
    return laplacian_similarity(first[..., 3:], second[..., 3:]) * np.exp(-differing)


def _sizes(boxes: np.ndarray) -> np.ndarray:
    return np.abs(boxes[..., 2:] - boxes[..., :2]) + 0.02  # a tiny box is not located more finely


def _residuals(moved: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    return (moved - boxes) / np.tile((_sizes(moved) + _sizes(boxes)) / 2, 2)


def _box_evidence(moved: np.ndarray, boxes: np.ndarray, noise: float) -> np.ndarray:
    """[..., n, m]: how much likelier this closeness is for one object than for two."""
    squares = (_residuals(moved[..., None, :], boxes) ** 2).sum(axis=-1)
    chance = np.log(_sizes(boxes).prod(axis=1))  # large boxes often coincide by accident
    return -4 * np.log(noise) - (TAIL + 4) / 2 * np.log1p(squares / (TAIL * noise**2)) - chance / 2


def _moved(boxes: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """All `boxes` after the affine motion that best takes those at `rows` to `targets`.

    Its shear is the parallax of things on a floor. A few boxes can do little more than shift.
    """
    corners = boxes.reshape(-1, 2, 2).T  # [axis, corner, n]
    across = np.broadcast_to(corners.mean(axis=1, keepdims=True)[::-1], corners.shape)
    terms = np.stack([corners, across, np.ones_like(corners)], axis=-1)
    weighted = terms[:, :, rows] / _sizes(targets).T[:, None, :, None] ** 2
    normal = np.einsum("acni,acnj->aij", weighted, terms[:, :, rows]) + np.diag(STIFFNESS)
    gaps = np.einsum("acni,acn->ai", weighted, targets.reshape(-1, 2, 2).T - corners[:, :, rows])
    motion = np.linalg.solve(normal, gaps[..., None])[..., 0]
    return boxes + np.einsum("acni,ai->nca", terms, motion).reshape(-1, 4)


def _relation_evidence(first: View, second: View, matched: np.ndarray) -> np.ndarray:
    """A relation that both views have supports each end, if its other ends are matched."""
    ours, theirs = np.nonzero(first.relations[:, None, 2] == second.relations[None, :, 2])
    subjects, objects = (
        (first.relations[ours, end], second.relations[theirs, end]) for end in (0, 1)
    )
    support = np.zeros(matched.shape)
    np.add.at(support, subjects, matched[objects])
    np.add.at(support, objects, matched[subjects])
    return np.minimum(SHARED_RELATION * support, MOST_FROM_RELATIONS)


def partial_assignment(evidence: np.ndarray) -> np.ndarray:
    rows, columns = evidence.shape
    return hungarian(evidence, unmatch1=np.zeros(rows), unmatch2=np.zeros(columns)) > 0


def match_log_odds(first: View, second: View, guess: np.ndarray) -> np.ndarray:
    """Votes [n, m]. `guess`, a matching by structure alone, shows how the camera moved."""
    fixed = PRIOR + np.where(first.labels[:, None] == second.labels, SAME_LABEL, OTHER_LABEL)
    rows, columns = np.nonzero(guess)
    # The whole guess proposes a motion, and so does each of its matches, as does standing still.
    groups = [np.arange(len(rows)), *np.arange(min(len(rows), 16))[:, None]]
    proposals = (_moved(first.boxes, rows[g], second.boxes[columns[g]]) for g in groups)
    moved, noise = np.stack([first.boxes, *proposals]), FIRST_NOISE
    options = fixed + _box_evidence(moved, second.boxes, FIRST_NOISE)
    gains = options.max(axis=2).clip(min=0).sum(axis=1)
    costs = MOTION_COST * (np.arange(len(moved)) > 0)
    best = (gains - costs).argmax()
    evidence = options[best] + _relation_evidence(first, second, guess)
    evidence -= costs[best] / max(1, partial_assignment(evidence).sum())
    for _ in range(2):
        matched = partial_assignment(evidence)
        rows, columns = np.nonzero(matched)
        if len(rows) < 2:
            break
        moved = _moved(first.boxes, rows, second.boxes[columns])
        misfit = np.abs(_residuals(moved[rows], second.boxes[columns]))
        noise = (len(rows) * 1.5 * np.median(misfit) + FIRST_NOISE) / len(rows)
        noise = np.clip(noise, LEAST_NOISE, MOST_NOISE)
        boxes = _box_evidence(moved, second.boxes, noise) - MOTION_COST / len(rows)
        evidence = fixed + boxes + _relation_evidence(first, second, matched)
    # Views that fit badly, such as far-apart frames, must not outvote a clear match next door.
    return evidence.clip(min=-MOST_DOUBT) * (LEAST_NOISE / noise) ** 2
