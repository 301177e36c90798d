"""Detectron2's RPN, without the work on anchors that cannot become proposals."""

from detectron2.modeling import PROPOSAL_GENERATOR_REGISTRY
from detectron2.modeling.proposal_generator import RPN
from detectron2.structures import Boxes, Instances
from torch import Tensor


@PROPOSAL_GENERATOR_REGISTRY.register()
class ShortlistRPN(RPN):
    """Detectron2's RPN would decode and sort every anchor before it takes each level's best."""

    def predict_proposals(
        self,
        anchors: list[Boxes],
        logits: list[Tensor],
        deltas: list[Tensor],
        image_sizes: list[tuple[int, int]],
    ) -> list[Instances]:
        proposals, most = [], self.pre_nms_topk[self.training]
        for image, size in enumerate(image_sizes):
            best = [
                level[image].detach().float().topk(min(most, level.shape[1])) for level in logits
            ]
            proposals += super().predict_proposals(
                [level[top.indices] for level, top in zip(anchors, best, strict=True)],
                [top.values[None] for top in best],
                [level[image, top.indices][None] for level, top in zip(deltas, best, strict=True)],
                [size],
            )
        return proposals
