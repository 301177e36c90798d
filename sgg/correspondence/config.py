"""The config keys of the correspondence models. docs/correspondence.md explains each."""

from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from sgg.core import InputError
from sgg.correspondence.models import ARCHITECTURE, MAX_INPUT_SIZE, MAX_WIDTH, NETWORKS
from sgg.training.config import TRAINING_RULES, Overrides, load_config, require, training_defaults

LOSS_WEIGHTS = {
    "FOUR_CYCLE": 1.0,
    "THREE_CYCLE": 0.0,
    "TWO_CYCLE": 0.0,
    "MATCHABILITY": 100.0,
    "RENDERED": 0.0,
    "RETRIEVED": 0.0,
}
RULES: dict[str, Sequence[Any]] = {
    **TRAINING_RULES,
    **{f"LOSS.{name}": (0, inf) for name in LOSS_WEIGHTS},
    "MODEL.META_ARCHITECTURE": [ARCHITECTURE],
    "MODEL.FLOW.ENCODER": list(NETWORKS),
    "MODEL.FLOW.WIDTH": (8, MAX_WIDTH),
    "MODEL.FLOW.INPUT_SIZE": (32, MAX_INPUT_SIZE),
    "INPUT.RANDOM_FLIP": ["horizontal", "none"],
    "RETRIEVAL.ELEVATIONS": (-89, 89),
    "RETRIEVAL.STRETCHES": (0.25, 4),
    "QUARTETS.MAX_TURN": (0, 180),
    "QUARTETS.MODELS_PER_PAIR": (1, inf),
    "QUARTETS.VARIANTS": (0, 2**31),
    "QUARTETS.CUT_OUT": (0, 1),
    "SOLVER.IMITATION_FACTOR": (0, inf),
    "TEST.RENDERED_PAIRS": (1, inf),
}


def add_correspondence_config(cfg: CfgNode) -> None:
    cfg.DATASETS.VAL = ()
    cfg.DATASETS.MESHES = ()
    cfg.MODEL.FLOW = CfgNode(
        {"ENCODER": "paper", "WIDTH": 256, "PRETRAINED": "facebook/dinov2-small", "INPUT_SIZE": 224}
    )
    cfg.RETRIEVAL = CfgNode(
        {"ELEVATIONS": (2.0, 10.0, 20.0), "STRETCHES": (1.0,), "SAME_SIDE": True}
    )
    cfg.QUARTETS = CfgNode(
        {"MAX_TURN": 120.0, "MODELS_PER_PAIR": 10, "VARIANTS": 0, "CUT_OUT": 0.5}
    )
    cfg.LOSS = CfgNode(LOSS_WEIGHTS)
    cfg.SOLVER.IMITATION_FACTOR = 0.0
    cfg.TEST.RENDERED_PAIRS = 200


def correspondence_config(path: Path, overrides: Overrides = ()) -> CfgNode:
    defaults = training_defaults()
    add_correspondence_config(defaults)
    cfg = load_config(defaults, path, overrides)
    require(cfg, path, RULES)
    for key, values in cfg.RETRIEVAL.items():
        if values == ():
            raise InputError(f"{path}: RETRIEVAL.{key} needs at least one value")
    return cfg
