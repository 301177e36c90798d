"""What every relation head is given, and what it returns."""

from typing import TYPE_CHECKING, NamedTuple, Self

from torch import Tensor, nn

if TYPE_CHECKING:
    from detectron2.config import CfgNode


class ProposedGraph(NamedTuple):
    objects: Tensor  # [b, n, dim]
    relations: Tensor  # [b, k, dim]
    pairs: Tensor  # [b, k, 2]
    valid: Tensor  # [b, k] False for padding and suppressed pairs
    possible_pairs: Tensor  # [b, n, n]
    object_logits: Tensor  # [b, n, c + 1] the detector's
    predicate_bias: Tensor  # [b, k, p + 1] the frequency bias, or zeros


class Logits(NamedTuple):
    objects: Tensor  # [b, n, c + 1], background last
    predicates: Tensor  # [b, k, p + 1], "no relation" last


class RelationHead(nn.Module):
    @classmethod
    def from_config(cls, cfg: "CfgNode", classes: int, predicates: int) -> Self:
        raise NotImplementedError

    def forward(self, graph: ProposedGraph) -> Logits:
        raise NotImplementedError
