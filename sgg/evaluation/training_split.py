"""What metrics need of the training split: its triplets, and how common each predicate is."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sgg.core import GraphSet, InputError, SceneGraph, Vocabulary
from sgg.core.validation import refuse_any, scored_relations, validate
from sgg.core.vocabulary import lookup
from sgg.evaluation.matches import shared_keys

Triplet = tuple[str, str, str]
Training = Iterable[SceneGraph] | Iterable[Triplet] | Mapping[Triplet, int]

# Li et al. (2021) bound the body at 500 and 10,000 relations; VG150 trains on about 400,000.
BODY_SHARES = 500 / 400_000, 10_000 / 400_000


class TrainingSplit(NamedTuple):
    """Each part is empty if it is not known."""

    triplets: np.ndarray | None  # [triplets, 3] subject label, object label, predicate
    groups: dict[str, np.ndarray]  # for head, body and tail, a [predicates] mask

    @classmethod
    def of(cls, train: Training | None, vocabulary: Vocabulary) -> "TrainingSplit":
        if train is None:
            return cls(None, {})
        items: Any = train if isinstance(train, GraphSet) else list(train)
        if len(items) == 0:
            raise InputError(f"{getattr(items, 'source', 'train')}: holds no graph")
        if isinstance(items[0], SceneGraph):
            graphs = validate(GraphSet.of(items, "train"))
            refuse_any(scored_relations(graphs))
            labels = lookup(graphs.vocabulary.objects, vocabulary.objects)
            if (labels < 0).all():
                raise InputError(f"{graphs.source}: shares no object label with the truth")
            ends = labels[graphs.labels[graphs.end_rows().T]]
            known = lookup(graphs.vocabulary.predicates, vocabulary.predicates)
            predicates = known[graphs.relations[:, 2]]
            counts = np.ones(len(predicates))
        else:
            subjects, names, objects = zip(*items, strict=True)
            ends = np.array([lookup(side, vocabulary.objects) for side in (subjects, objects)])
            predicates = lookup(names, vocabulary.predicates)
            counts = np.array(list(train.values()) if isinstance(train, Mapping) else [])
        triplets = np.column_stack([*ends, predicates])
        groups = _groups(predicates, counts, len(vocabulary.predicates)) if counts.any() else {}
        return cls(triplets[(triplets >= 0).all(axis=1)], groups)

    def lacks(self, triplets: np.ndarray) -> np.ndarray:
        if self.triplets is None:
            return np.zeros(len(triplets), dtype=bool)
        keys, seen = shared_keys(list(triplets.T), list(self.triplets.T))
        return ~np.isin(keys, seen)


def _groups(predicates: np.ndarray, counts: np.ndarray, size: int) -> dict[str, np.ndarray]:
    shares = np.bincount(predicates + 1, counts, minlength=size + 1)[1:] / counts.sum()
    head, tail = shares > BODY_SHARES[1], shares < BODY_SHARES[0]
    return {"head": head, "body": ~head & ~tail, "tail": tail}
