"""What `--detector` names."""

from pathlib import Path

import torch

from sgg.checkpoint import Checkpoint
from sgg.checkpoint.weight_files import local_copy
from sgg.core import InputError, Vocabulary
from sgg.modeling import Priors, load_model
from sgg.modeling.baselines import SceneGraphModel
from sgg.modeling.detectors import require_detectron2
from sgg.modeling.detectors.hub_detector import HubDetector


def threshold(min_score: float | None) -> dict[str, float]:
    return {} if min_score is None else {"MODEL.ROI_HEADS.SCORE_THRESH_TEST": float(min_score)}


def load_detector(name: str, min_score: float | None) -> tuple[SceneGraphModel, float]:
    """The detector, and the least score of what it finds."""
    path = Path(name).expanduser()
    is_config = path.suffix.lower() in (".yaml", ".yml")
    if not (is_config or path.is_file() or path.suffix.lower() in (".pth", ".pkl")):
        hub = HubDetector(name, min_score=min_score)
        priors = Priors(Vocabulary(hub.names), torch.zeros(0, 4), [])
        return SceneGraphModel(priors=priors, detector=hub), hub.min_score
    if is_config or (checkpoint := Checkpoint.load_if_ours(path)) is None:
        checkpoint = _from_detectron2(
            name if is_config else _config_beside(path), None if is_config else path
        )
    min_score = 0.5 if min_score is None else min_score
    if "sgdet" not in (model := load_model(checkpoint, threshold(min_score))).tasks:
        raise InputError(f"{name}: holds no detector")
    return model, min_score


def _config_beside(weights: Path) -> str:
    for path in weights.with_suffix(".yaml"), weights.with_name("config.yaml"):
        if path.exists():
            return str(path)
    raise InputError(f"{weights}: put its Detectron2 config beside it, as config.yaml")


def _from_detectron2(config: str, weights: Path | None) -> Checkpoint:
    require_detectron2()
    from sgg.modeling.detectors.pretrained import detectron2_config, trained_detector

    cfg = detectron2_config(config)
    if not (weights or cfg.MODEL.WEIGHTS):
        raise InputError(f"{config}: needs MODEL.WEIGHTS, or give the weights file itself")
    return trained_detector(cfg, weights or local_copy(cfg.MODEL.WEIGHTS), config)
