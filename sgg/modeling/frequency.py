"""How often each predicate joins two classes in the training split."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.core import Vocabulary
from sgg.modeling.nodes import Example, Nodes, Prediction, Truth, gather_rows
from sgg.modeling.ranking import Ranking

if TYPE_CHECKING:
    from detectron2.config import CfgNode

SMOOTHING = 5.0  # each pair of classes is credited with this many relations of the overall mix


def predicate_prior(triplet_counts: Tensor, predicates: int) -> Tensor:
    """[p]: each predicate's share of the training relations, with one more of each."""
    counts = torch.ones(predicates).index_add(0, triplet_counts[:, 2], triplet_counts[:, 3].float())
    return counts / counts.sum()


class FrequencyBias(nn.Module):
    """log P(predicate | subject class, object class), stored only for the pairs that occur."""

    keys: Tensor
    counts: Tensor
    credit: Tensor

    def __init__(
        self, triplet_counts: Tensor, classes: int, predicates: int, trust: float = 1.0
    ) -> None:
        """`triplet_counts` is [triplets, 4]: subject class, object class, predicate, count.

        A `trust` below 1 moves the result towards log P(predicate).
        """
        super().__init__()
        self.classes, self.trust = classes, trust
        subjects, objects, predicate_ids, counts = triplet_counts.T
        keys, rows = (subjects * classes + objects).unique(return_inverse=True)
        table = torch.zeros(len(keys) + 1, predicates)  # the last row serves unseen pairs
        table.index_put_((rows, predicate_ids), counts.float(), accumulate=True)
        credit = SMOOTHING * predicate_prior(triplet_counts, predicates)
        self.register_buffer("keys", F.pad(keys, (0, 1), value=classes**2), persistent=False)
        self.register_buffer("counts", table, persistent=False)
        self.register_buffer("credit", credit, persistent=False)

    def forward(self, subjects: Tensor, objects: Tensor, own: Truth | None = None) -> Tensor:
        """Labels [b, k], where -1 is unknown, give [b, k, p + 1]; "no relation" gets 0.

        A training image's `own` relations are not counted. They would give the answer away for
        rare pairs of classes, and the model would learn to trust the table more than it deserves.
        """
        keys = subjects * self.classes + objects
        rows = torch.searchsorted(self.keys, keys)
        seen = (self.keys[rows] == keys) & (subjects >= 0) & (objects >= 0)
        counts = self.counts[rows.masked_fill(~seen, -1)]
        if own is not None:
            ends = gather_rows(own.labels, own.relations[..., :2].clamp(min=0))
            alike = keys[:, :, None] == (ends[..., 0] * self.classes + ends[..., 1])[:, None, :]
            counts = (counts - alike.float() @ own.one_hot(len(self.credit))).clamp(min=0)
        counts = counts + self.credit
        given_classes = (counts / counts.sum(dim=-1, keepdim=True)).log()
        return F.pad((self.credit / SMOOTHING).log().lerp(given_classes, self.trust), (0, 1))


class FrequencyStage(nn.Module):
    """In place of a relation stage: the table alone scores every pair, and nothing is learnt."""

    def __init__(self, table: FrequencyBias, ranking: Ranking) -> None:
        super().__init__()
        self.table, self.ranking = table, ranking

    @classmethod
    def from_config(
        cls, cfg: "CfgNode", vocabulary: Vocabulary, triplet_counts: Tensor
    ) -> "FrequencyStage":
        classes, predicates = len(vocabulary.objects), len(vocabulary.predicates)
        ranking = Ranking.from_config(cfg, predicate_prior(triplet_counts, predicates))
        return cls(FrequencyBias(triplet_counts, classes, predicates), ranking)

    def forward(self, examples: list[Example]) -> dict[str, Tensor]:
        return {}

    def predict(self, nodes: Nodes) -> Prediction:
        (labels, scores), (pairs, valid) = nodes.best_labels(), nodes.all_pairs()
        probabilities = self.table(*gather_rows(labels, pairs).unbind(dim=-1))[..., :-1].exp()
        pair_scores = gather_rows(scores, pairs).prod(dim=-1)
        return Prediction(labels, scores, *self.ranking(probabilities, pair_scores, pairs, valid))
