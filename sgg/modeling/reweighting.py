"""Loss reweighting: a mistake on a rare predicate costs more."""

from collections.abc import Mapping
from typing import Any, Self

from torch import Tensor
from torch.nn import functional as F

from sgg.config import CfgNode
from sgg.modeling.criterion import CRITERIA, Criterion
from sgg.modeling.priors import Priors


@CRITERIA.register("reweighted")
class ReweightedCriterion(Criterion):
    """Takes `Criterion`'s arguments, and these.

    Args:
        prior: [p], each predicate's share of the training relations.
        power: a predicate's weight is the inverse of its share, to this power.
    """

    weights: Tensor

    def __init__(
        self, *, weight_dict: Mapping[str, float], pairs: int, prior: Tensor, power: float
    ) -> None:
        super().__init__(weight_dict=weight_dict, pairs=pairs)
        # The average relation keeps a weight of 1, and so its balance with "no relation".
        weights = prior**-power / (prior ** (1 - power)).sum()
        self.register_buffer("weights", F.pad(weights, (0, 1), value=1), persistent=False)

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors, **arguments: Any) -> Self:
        own = {"prior": priors.predicate_prior, "power": cfg.MODEL.CRITERION.REWEIGHTING_POWER}
        return super().from_config(cfg, priors, **own, **arguments)

    def predicate_loss(self, logits: Tensor, answers: Tensor) -> Tensor:
        return super().predicate_loss(logits, answers * self.weights)
