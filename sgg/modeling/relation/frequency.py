"""How often each predicate joins two classes in the training split."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.modeling.layers import gather_rows
from sgg.modeling.priors import Priors

SMOOTHING = 5.0  # each pair of classes is credited with this many relations of the overall mix


class FrequencyBias(nn.Module):
    """log P(predicate | subject class, object class), stored only for the pairs that occur.

    Args:
        priors: the training split's counts.
        trust: below 1, it moves the result towards log P(predicate).
    """

    keys: Tensor
    counts: Tensor
    prior: Tensor

    def __init__(self, priors: Priors, trust: float = 1.0) -> None:
        super().__init__()
        self.classes, self.trust = len(priors.vocabulary.objects), trust
        subjects, objects, predicates, counts = priors.triplet_counts.T
        keys, rows = (subjects * self.classes + objects).unique(return_inverse=True)
        table = torch.zeros(len(keys) + 1, len(priors.mirrored))  # the last row is for unseen pairs
        table.index_put_((rows, predicates), counts.float(), accumulate=True)
        self.register_buffer("keys", F.pad(keys, (0, 1), value=self.classes**2), persistent=False)
        self.register_buffer("counts", table, persistent=False)
        self.register_buffer("prior", priors.predicate_prior, persistent=False)

    def forward(self, labels: Tensor, pairs: Tensor, leave_out: Tensor | None = None) -> Tensor:
        """Labels [b, n] and pairs [b, k, 2] give [b, k, p + 1]; "no relation" gets 0.

        `leave_out` [b, t, 3] is a training image's own triplets, as they were counted. They would
        give the answer away for rare pairs of classes, and the table would be trusted too much.
        """
        subjects, objects = gather_rows(labels, pairs).unbind(dim=-1)
        keys = subjects * self.classes + objects
        rows = torch.searchsorted(self.keys, keys)
        seen = (self.keys[rows] == keys) & (subjects >= 0) & (objects >= 0)
        counts = self.counts[rows.masked_fill(~seen, -1)]
        if leave_out is not None:
            own_keys = leave_out[..., 0] * self.classes + leave_out[..., 1]
            one_hot = leave_out[..., 2:] == torch.arange(len(self.prior), device=keys.device)
            own = (keys[:, :, None] == own_keys[:, None, :]).float() @ one_hot.float()
            counts = (counts - own).clamp(min=0)
        counts = counts + SMOOTHING * self.prior
        given_classes = (counts / counts.sum(dim=-1, keepdim=True)).log()
        return F.pad(self.prior.log().lerp(given_classes, self.trust), (0, 1))
