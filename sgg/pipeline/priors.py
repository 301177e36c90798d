"""The vocabulary and counts that a checkpoint keeps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sgg.core import GraphSet, InputError, Vocabulary
from sgg.core.ragged import row_keys
from sgg.training.checkpoint import Checkpoint


@dataclass(frozen=True)
class Priors:
    """What a model knows of its training split."""

    vocabulary: Vocabulary
    triplet_counts: torch.Tensor  # [triplets, 4] subject class, object class, predicate, count

    @classmethod
    def count(cls, graphs: GraphSet) -> "Priors":
        triplets = graphs.label_triplets()
        _, rows, counts = np.unique(row_keys(*triplets.T), return_index=True, return_counts=True)
        return cls(graphs.vocabulary, torch.from_numpy(np.column_stack([triplets[rows], counts])))

    @classmethod
    def stored_in(cls, checkpoint: Checkpoint) -> "Priors":
        try:
            stored = checkpoint.metadata
            vocabulary = Vocabulary(tuple(stored["objects"]), tuple(stored["predicates"]))
            return cls(vocabulary, stored["triplet_counts"])
        except (KeyError, TypeError) as error:
            raise InputError(f"{checkpoint.path}: not a scene-graph checkpoint") from error

    def metadata(self) -> dict[str, Any]:
        return {
            "objects": list(self.vocabulary.objects),
            "predicates": list(self.vocabulary.predicates),
            "triplet_counts": self.triplet_counts,
        }

    def seen_triplets(self) -> list[tuple[str, str, str]]:
        objects, predicates = self.vocabulary.objects, self.vocabulary.predicates
        return [
            (objects[s], predicates[p], objects[o]) for s, o, p, _ in self.triplet_counts.tolist()
        ]
