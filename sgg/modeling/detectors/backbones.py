"""timm's convolutional networks as Detectron2 backbones."""

import logging
import math
from typing import Any, Self

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, FPN, Backbone
from detectron2.modeling.backbone.fpn import LastLevelMaxPool
from torch import Tensor, nn

from sgg.core import InputError
from sgg.core.optional import import_optional


def _create(name: str, strides: list[int], pretrained: bool) -> Any:
    timm = import_optional("timm", "a timm backbone", extra="timm")
    name = name.removeprefix("timm/")
    if not timm.is_model(name):
        raise InputError(f"MODEL.TIMM.NAME: timm has no model {name!r}")
    available: Any = timm.create_model(name, features_only=True).feature_info
    stages = {stride: index for index, stride in enumerate(available.reduction())}
    if not set(strides) <= set(stages):
        raise InputError(f"MODEL.TIMM.OUT_FEATURES: {name} has only the strides {list(stages)}")
    indices = [available.out_indices[stages[stride]] for stride in strides]
    return timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=indices)


class TimmBackbone(Backbone):
    """timm's model `name`, frozen up to the stage `freeze_at`, giving `out_features`.

    Those are named as in Detectron2's ResNet: `res3` has stride 8, `res5` stride 32.
    """

    def __init__(self, name: str, out_features: list[str], freeze_at: int = 0) -> None:
        super().__init__()
        self.name, self._out_features = name, sorted(out_features)
        self.strides = [2 ** int(feature.removeprefix("res")) for feature in self._out_features]
        self.network = _create(name, self.strides, pretrained=False)
        stages = self.network.feature_info
        self._out_feature_strides = dict(zip(self._out_features, self.strides, strict=True))
        self._out_feature_channels = dict(zip(self._out_features, stages.channels(), strict=True))
        frozen = [stage for stage in stages.info if math.log2(stage["reduction"]) <= freeze_at]
        if frozen:
            self._freeze_through(frozen[-1]["module"])

    def _freeze_through(self, last_module: str) -> None:
        parameters = list(self.network.named_parameters())
        modules = [name.replace("_", ".") for name, _ in self.network.named_modules()]
        inside = f"{last_module.replace('_', '.')}."
        end = max((i for i, name in enumerate(modules) if f"{name}.".startswith(inside)), default=0)
        early = set(modules[: end + 1])
        for name, parameter in parameters:
            parameter.requires_grad_(name.rpartition(".")[0].replace("_", ".") not in early)

    def load_hub_weights(self) -> None:
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        try:
            pretrained = _create(self.name, self.strides, pretrained=True)
        except Exception as error:  # the hub's client raises many kinds
            raise InputError(
                f"MODEL.TIMM.NAME: cannot get {self.name} from huggingface.co "
                f"({str(error).splitlines()[0]}); MODEL.TIMM.PRETRAINED False trains without it"
            ) from error
        self.network.load_state_dict(pretrained.state_dict())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()  # detection batches are too small for batch statistics
        return self

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._out_features, self.network(images), strict=True))


@BACKBONE_REGISTRY.register()
def build_timm_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> TimmBackbone:
    own = cfg.MODEL.TIMM
    return TimmBackbone(own.NAME, own.OUT_FEATURES, cfg.MODEL.BACKBONE.FREEZE_AT)


@BACKBONE_REGISTRY.register()
def build_timm_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> FPN:
    own = cfg.MODEL.FPN
    top = LastLevelMaxPool() if "p6" in cfg.MODEL.RPN.IN_FEATURES else None
    bottom_up = build_timm_backbone(cfg, input_shape)
    return FPN(bottom_up, own.IN_FEATURES, own.OUT_CHANNELS, own.NORM, top, own.FUSE_TYPE)
