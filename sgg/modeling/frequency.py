"""How often each predicate joins two classes in the training split."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SMOOTHING = 5.0  # each pair of classes is credited with this many relations of the overall mix


class FrequencyBias(nn.Module):
    """log P(predicate | subject class, object class), stored only for the pairs that occur."""

    keys: Tensor
    table: Tensor

    def __init__(self, triplet_counts: Tensor, classes: int, predicates: int) -> None:
        """`triplet_counts` is [triplets, 4]: subject class, object class, predicate, count."""
        super().__init__()
        self.classes = classes
        subjects, objects, predicate_ids, counts = triplet_counts.T
        keys, rows = (subjects * classes + objects).unique(return_inverse=True)
        table = torch.zeros(len(keys) + 1, predicates)  # the last row serves unseen pairs
        table.index_put_((rows, predicate_ids), counts.float(), accumulate=True)
        overall = table.sum(dim=0) + 1
        table += SMOOTHING * overall / overall.sum()
        log_table = F.pad((table / table.sum(dim=1, keepdim=True)).log(), (0, 1))
        self.register_buffer("keys", F.pad(keys, (0, 1), value=classes**2), persistent=False)
        self.register_buffer("table", log_table, persistent=False)

    def forward(self, subjects: Tensor, objects: Tensor) -> Tensor:
        """Labels [b, k], where -1 is unknown, give [b, k, p + 1]; "no relation" gets 0."""
        keys = subjects * self.classes + objects
        rows = torch.searchsorted(self.keys, keys)
        seen = (self.keys[rows] == keys) & (subjects >= 0) & (objects >= 0)
        return self.table[rows.masked_fill(~seen, -1)]
