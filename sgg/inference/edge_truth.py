"""The chance that a predicted edge is true.

The relation stage tells how likely an annotator is to list an edge, and annotators list few of the
true ones. A logistic regression, fitted to verdicts on the model's own edges, tells the rest.
"""

import torch
from torch import Tensor

from sgg.core.boxes import area, intersection, iou
from sgg.modeling.structures import Prediction

TINY = 1e-6
Vectors = tuple[Tensor, Tensor]  # the text vectors of a vocabulary's names and predicates
Seen = tuple[Tensor, Tensor, Tensor]  # those of the training data, and its `Priors.triplet_counts`


def listing_chances(found: Prediction) -> Tensor:
    """[r]: each relation's score, had both of its ends been certain."""
    ends = found.scores[found.relations[:, :2]].prod(dim=1)
    return (found.relation_scores / ends.clamp(min=TINY)).clamp(TINY, 1)


def training_counts(found: Prediction, vectors: Vectors, seen: Seen) -> Tensor:
    """[2, r]: how often each edge's words were trained on, and its two names with any predicate.

    A word that was not trained on counts as the nearest that was.
    """
    (names, predicates), (known_names, known_predicates, table) = vectors, seen
    labels = (names[found.labels] @ known_names.T).argmax(dim=1)
    numbers = (predicates[found.relations[:, 2]] @ known_predicates.T).argmax(dim=1)
    same_names = (labels[found.relations[:, :2]][:, None] == table[:, :2]).all(dim=2)
    same_words = same_names & (numbers[:, None] == table[:, 2])
    return torch.stack([same_words, same_names]).float() @ table[:, 3].float()


def edge_evidence(
    found: Prediction, size: tuple[float, float], vectors: Vectors, seen: Seen
) -> Tensor:
    """[r, features] for one image."""
    names, predicates = vectors
    subjects, targets, numbers = found.relations.T
    first, second = found.boxes[subjects], found.boxes[targets]
    chances, labels = listing_chances(found), found.labels

    def share(*columns: Tensor) -> Tensor:
        """Of the score of all edges that agree in `columns`: two people seldom wear one hat."""
        groups = torch.stack(columns, dim=1).unique(dim=0, return_inverse=True)[1]
        scores = found.relation_scores.clamp(min=TINY**2)
        return scores / torch.zeros_like(scores).index_add(0, groups, scores)[groups]

    areas = [area(box).clamp(min=TINY) for box in (first, second)]
    sureness = found.scores[found.relations[:, :2]].logit(eps=0.02) / 2
    # How far each object lies within another of its name, or around one: [2, n].
    boxes, others = found.boxes, (labels[:, None] == labels).fill_diagonal_(False) * found.scores
    inside = intersection(boxes[:, None], boxes) / area(boxes)[:, None].clamp(min=TINY)
    nesting = (torch.stack([inside, inside.T]) * others).amax(dim=2)
    measures = [
        torch.ones_like(chances),
        chances.log(),
        *(found.scores[end].clamp(min=TINY).log() for end in (subjects, targets)),
        *sureness.T,
        sureness.amin(dim=1),
        *nesting[:, subjects],
        *nesting[:, targets],
        *training_counts(found, vectors, seen).log1p() / 2,
        share(subjects, targets),
        share(targets, numbers),
        share(subjects, numbers),
        share(subjects, numbers, labels[targets]),
        share(targets, numbers, labels[subjects]),
        *(intersection(first, second) / own for own in areas),
        iou(first, second),
        *((own / (size[0] * size[1])).clamp(1e-4, 1).log() / 3 for own in areas),
        (labels[subjects] == labels[targets]).float(),
    ]
    words = predicates[numbers], names[labels[subjects]], names[labels[targets]]
    return torch.cat([torch.stack(measures, dim=1), *words], dim=1).float()
