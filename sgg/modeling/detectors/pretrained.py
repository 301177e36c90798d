"""Detectron2's own files: ImageNet backbones, and other people's trained detectors."""

import logging
import sys
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from types import ModuleType

import torch
from detectron2.checkpoint.c2_model_loading import align_and_update_state_dicts
from detectron2.data import MetadataCatalog
from torch import Tensor, nn

from sgg.checkpoint import Checkpoint
from sgg.checkpoint.weight_files import load_weight_file
from sgg.config import CfgNode, as_config, flatten
from sgg.config.keys import DEFAULTS, configures_detector
from sgg.config.loading import detectron2_defaults, file_entries, merged_settings
from sgg.core import InputError, Vocabulary
from sgg.modeling.detectors.rcnn import RCNNDetector
from sgg.modeling.priors import Priors

logging.getLogger("detectron2.checkpoint").setLevel(logging.CRITICAL)  # we report what fitted


def detectron2_weights(path: Path, detector: nn.Module) -> dict[str, Tensor]:
    """The file's tensors that fit `detector`, under the names that a checkpoint gives them."""
    content = load_weight_file(path)
    stored = content.get("model", content.get("blobs", content))
    tensors = {
        str(name): torch.as_tensor(value)
        for name, value in (stored.items() if isinstance(stored, dict) else ())
        if hasattr(value, "shape") and not str(name).endswith("_momentum")
    }
    own = detector.state_dict(prefix="detector.")
    is_caffe2 = path.suffix.lower() == ".pkl" and "__author__" not in content
    try:
        aligned = align_and_update_state_dicts(own, tensors, is_caffe2) if tensors else {}
    except (ValueError, AssertionError) as error:
        raise InputError(f"{path}: its names do not fit this detector: {error}") from error
    return {name: tensor for name, tensor in aligned.items() if name in own}


def trained_detector(cfg: CfgNode, path: Path, config_name: object) -> Checkpoint:
    """Detectron2's weights at `path`, with their config, as a checkpoint of a detector alone."""
    names = _class_names(cfg, config_name)
    priors = Priors(Vocabulary(tuple(names)), torch.zeros(0, 4).long(), [])
    detector = RCNNDetector.from_config(cfg, priors)
    weights = detectron2_weights(path, detector)
    for name, layer in detector.named_parameters("detector"):
        if layer.dim() > 1 and name not in weights:
            raise InputError(
                f"{path}: not this detector, trained on {len(names)} classes: "
                f"no {name.removeprefix('detector.rcnn.')} of its shape"
            )
    config = flatten(cfg) | {"MODEL.TRAINING": "detector", "MODEL.DETECTOR.NAME": "rcnn"}
    weights = detector.state_dict(prefix="detector.") | weights
    return Checkpoint(config, {}, priors.metadata() | {"from_detectron2": True}, weights, path=path)


def detectron2_config(name: str) -> CfgNode:
    """The model of a Detectron2 config, a file or a name in the model zoo, however it trained."""
    path, overrides = Path(name).expanduser(), {}
    if not path.exists():
        path = Path(str(files("detectron2")), "model_zoo/configs", name)
        overrides = {"MODEL.WEIGHTS": _zoo_weights(name)}
    known = detectron2_defaults() | DEFAULTS

    def is_read(key: str, value: object) -> bool:
        # A later Detectron2 has further keys, which matter only if they switch something on.
        is_wanted = configures_detector(key) or key in ("MODEL.WEIGHTS", "DATASETS.TRAIN")
        return is_wanted and (key in known or value is True)

    entries = [entry for entry in file_entries(path) if is_read(entry[0].upper(), entry[1])]
    return as_config(merged_settings(entries, overrides, DEFAULTS))


def _class_names(cfg: CfgNode, config_name: object) -> list[str]:
    if cfg.MODEL.DETECTOR.CLASSES:
        return cfg.MODEL.DETECTOR.CLASSES
    for dataset in *cfg.DATASETS.TRAIN, "coco_2017_train":
        names = MetadataCatalog.get(dataset).get("thing_classes", [])
        if len(names) == cfg.MODEL.ROI_HEADS.NUM_CLASSES:
            return list(names)
    raise InputError(
        f"{config_name}: Detectron2's files do not name their classes; "
        "list them, in the detector's order, as MODEL.DETECTOR.CLASSES"
    )


def _zoo_weights(name: str) -> str:
    # The zoo imports pkg_resources, which setuptools has dropped, though its addresses need none.
    stand_in = ModuleType("pkg_resources")
    sys.modules["pkg_resources"] = sys.modules.get("pkg_resources") or stand_in
    try:
        return import_module("detectron2.model_zoo").get_checkpoint_url(name)
    except RuntimeError as error:
        raise InputError(
            f"{name}: no such file, nor a model of Detectron2's zoo "
            "such as COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml"
        ) from error
    finally:
        if sys.modules["pkg_resources"] is stand_in:
            del sys.modules["pkg_resources"]
