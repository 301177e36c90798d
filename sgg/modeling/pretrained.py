"""A detector's starting weights: ImageNet's, another detector's, or none."""

import hashlib
import logging
from pathlib import Path

import torch
from detectron2.checkpoint.c2_model_loading import convert_c2_detectron_names
from detectron2.layers import FrozenBatchNorm2d
from detectron2.modeling.backbone.resnet import BasicStem, BottleneckBlock
from detectron2.utils.file_io import Detectron2Handler
from torch import Tensor

from sgg.core import InputError
from sgg.modeling.backbones import TimmBackbone
from sgg.modeling.detector import Detector
from sgg.training.weight_files import load_weight_file

logger = logging.getLogger(__name__)


def initialise(detector: Detector, weights: str, use_hub: bool) -> None:
    if weights:
        advice = 'instead, or pass MODEL.WEIGHTS "" to start from random weights'
        _load_matching(detector, weights, _read_weights(_local_copy(weights, advice)))
        return
    for module in detector.modules():
        if isinstance(module, TimmBackbone) and use_hub:
            module.load_hub_weights()
        # Frozen norms normalise nothing, so a random deep ResNet would overflow without these.
        if isinstance(module, BottleneckBlock) and isinstance(module.conv3.norm, FrozenBatchNorm2d):
            module.conv3.norm.weight.mul_(0.1)
        if isinstance(module, BasicStem) and isinstance(module.conv1.norm, FrozenBatchNorm2d):
            module.conv1.norm.weight.mul_(detector.rcnn.pixel_std.mean() / 57)


def load_trained(detector: Detector, weights: str) -> None:
    """As `initialise`, for a detector that will not be trained: no layer may stay random."""
    stored = _read_weights(_local_copy(weights, "as MODEL.WEIGHTS in a config of your own"))
    for name, layer in detector.rcnn.named_parameters():
        if layer.dim() > 1 and (name not in stored or stored[name].shape != layer.shape):
            raise InputError(f"{weights}: not this detector, trained: no {name} of its shape")
    _load_matching(detector, weights, stored)


def _local_copy(weights: str, advice: str) -> Path:
    url = weights.replace(Detectron2Handler.PREFIX, Detectron2Handler.S3_DETECTRON2_PREFIX)
    if not url.startswith(("http://", "https://")):
        return Path(weights).expanduser()
    name = f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{url.split('?')[0].rpartition('/')[2]}"
    path = Path(torch.hub.get_dir(), "checkpoints", name)
    if not path.exists():
        logger.info("Downloading %s", url)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise InputError(
                f"MODEL.WEIGHTS: cannot download {url} ({error}); fetch it yourself and give its "
                f"path {advice}"
            ) from error
    return path


def _read_weights(path: Path) -> dict[str, Tensor]:
    """Tensors under Detectron2's names, from our checkpoints, Detectron2's or Caffe2's."""
    content = load_weight_file(path)
    is_caffe2 = path.suffix.lower() == ".pkl" and "__author__" not in content
    stored = content.get("model", content.get("blobs", content))
    tensors = {
        str(name).removeprefix("detector.rcnn."): torch.as_tensor(value)
        for name, value in (stored.items() if isinstance(stored, dict) else ())
        if hasattr(value, "shape") and not str(name).endswith("_momentum")
    }
    return convert_c2_detectron_names(tensors)[0] if is_caffe2 else tensors


def _load_matching(detector: Detector, source: str, stored: dict[str, Tensor]) -> None:
    """ImageNet files name `res2.0.conv1.weight` what the model has under a longer prefix."""
    state, fresh = detector.rcnn.state_dict(), []
    for name, tensor in state.items():
        parts = name.split(".")
        suffixes = (".".join(parts[start:]) for start in range(len(parts) - 1))
        found = next((stored[suffix] for suffix in suffixes if suffix in stored), None)
        if found is not None and found.shape == tensor.shape:
            tensor.copy_(found)
        elif tensor.dim() == 4 and name.startswith("backbone.") and ".fpn_" not in name:
            raise InputError(
                f"{source}: does not fit this backbone: no {name} of shape {list(tensor.shape)}"
            )
        elif tensor.dim() > 1:
            fresh.append(".".join(parts[:2]))
    logger.info(
        "Starting from %s; new layers in: %s", source, ", ".join(sorted(set(fresh))) or "none"
    )
