"""What a model knows of its training split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sgg.checkpoint import Checkpoint
from sgg.core import GraphSet, InputError, Vocabulary
from sgg.core.ragged import row_keys
from sgg.core.sides import mirror_predicates


@dataclass(frozen=True)
class Priors:
    """Every part's `from_config` is given these, and a checkpoint keeps them."""

    vocabulary: Vocabulary  # the names of the classes and predicates
    triplet_counts: Tensor  # [triplets, 4] subject class, object class, predicate, count
    mirrored: list[int]  # each predicate's id in a mirror, or -1 if that has no name

    @classmethod
    def count(cls, graphs: GraphSet, mirrored_names: Sequence[str] = ()) -> "Priors":
        triplets = graphs.label_triplets()
        _, rows, counts = np.unique(row_keys(*triplets.T), return_index=True, return_counts=True)
        table = torch.from_numpy(np.column_stack([triplets[rows], counts]))
        return cls(graphs.vocabulary, table, mirror_predicates(graphs, mirrored_names).tolist())

    @classmethod
    def stored_in(cls, checkpoint: Checkpoint) -> "Priors":
        try:
            stored = checkpoint.metadata
            vocabulary = Vocabulary(tuple(stored["objects"]), tuple(stored["predicates"]))
            return cls(vocabulary, stored["triplet_counts"], stored["mirrored"])
        except (KeyError, TypeError) as error:
            raise InputError(f"{checkpoint.path}: not a scene-graph checkpoint") from error

    def metadata(self) -> dict[str, Any]:
        names = {kind: list(names) for kind, names in vars(self.vocabulary).items()}
        return names | {"triplet_counts": self.triplet_counts, "mirrored": self.mirrored}

    @property
    def predicate_counts(self) -> Tensor:
        """[p]: the training relations of each predicate."""
        _, _, predicates, counts = self.triplet_counts.T
        return torch.zeros(len(self.vocabulary.predicates)).index_add(0, predicates, counts.float())

    @property
    def predicate_prior(self) -> Tensor:
        """[p]: each predicate's share of the training relations, with one more of each."""
        counts = self.predicate_counts + 1
        return counts / counts.sum()

    def named_triplet_counts(self) -> dict[tuple[str, str, str], int]:
        objects, predicates = self.vocabulary.objects, self.vocabulary.predicates
        rows = self.triplet_counts.tolist()
        return {(objects[s], predicates[p], objects[o]): count for s, o, p, count in rows}
