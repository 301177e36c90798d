"""A relation head and a loss, added from outside the package. README.md says how to run them."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from sgg.config import CfgNode, add_config_keys
from sgg.modeling import CRITERIA, Criterion, Priors
from sgg.modeling.heads import RELATION_HEADS, Logits, ProposedGraph, RelationHead
from sgg.modeling.layers import gather_rows, mlp

add_config_keys({"MODEL.GATED_HEAD.HIDDEN_DIM": 64, "MODEL.CRITERION.FOCAL_GAMMA": 1.0})


@RELATION_HEADS.register("gated")
class GatedHead(RelationHead):
    """A pair's two objects decide which of its features count.

    Args:
        hidden_dim: the width of the gate.
        predicate_counts: [p], so that the classifier can start from the training frequencies.
        arguments: `RelationHead`'s.
    """

    def __init__(self, *, hidden_dim: int, predicate_counts: Tensor, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.gate: nn.Module = mlp(2 * arguments["dim"], hidden_dim, arguments["dim"])
        shares = (predicate_counts + 1) / (predicate_counts + 1).sum()
        with torch.no_grad():
            self.predicate_classifier.get_parameter("bias")[:-1] = shares.log()

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors, **arguments: Any) -> Self:
        width, counts = cfg.MODEL.GATED_HEAD.HIDDEN_DIM, priors.predicate_counts
        return super().from_config(cfg, priors, hidden_dim=width, predicate_counts=counts)

    def forward(self, graph: ProposedGraph) -> Logits:
        ends = gather_rows(graph.objects, graph.pairs).flatten(2)  # [b, k, 2 * dim]
        return self.classify(graph, graph.objects, graph.relations * self.gate(ends).sigmoid())


@CRITERIA.register("focal")
class FocalCriterion(Criterion):
    """Focal loss (Lin et al. 2017): the larger `gamma`, the less an easy pair counts."""

    def __init__(self, *, gamma: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.gamma = gamma

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors, **arguments: Any) -> Self:
        return super().from_config(cfg, priors, gamma=cfg.MODEL.CRITERION.FOCAL_GAMMA)

    def predicate_loss(self, logits: Tensor, answers: Tensor) -> Tensor:
        hardness = (1 - logits.softmax(dim=-1)).clamp(min=1e-6) ** self.gamma
        return super().predicate_loss(logits, answers * hardness)
