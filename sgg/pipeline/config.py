"""The config keys of the scene-graph models. docs/configuration.md explains each."""

from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from sgg.core import InputError
from sgg.modeling.heads import RELATION_HEADS
from sgg.modeling.repn import OVERLAPS
from sgg.training.checkpoint import Checkpoint
from sgg.training.config import (
    TRAINING_RULES,
    Overrides,
    flatten,
    load_config,
    require,
    training_defaults,
)

BOX_LOSSES = ["smooth_l1", "giou", "diou", "ciou"]
RELATION_SECTIONS = ("MODEL.RELATION.", "MODEL.REPN.", "MODEL.AGCN.")
# Model keys that trained weights do not depend on, so that a test or a later stage may change them.
FREE_KEYS = (
    "MODEL.DEVICE",
    "MODEL.WEIGHTS",
    "MODEL.TRAINING",
    "MODEL.DETECTOR_CONFIG",
    "MODEL.BACKBONE.FREEZE_AT",
    "MODEL.TIMM.PRETRAINED",
    "MODEL.ROI_HEADS.NUM_CLASSES",
    "MODEL.RELATION.CACHE_DIR",
    "MODEL.REPN.TOP_K",
    "MODEL.REPN.NMS_OVERLAP",
)
FREE_ENDINGS = ("_TEST", "_TRAIN", "NMS_THRESH", "BATCH_SIZE_PER_IMAGE", "LOSS_WEIGHT", "DROPOUT")


def add_scene_graph_config(cfg: CfgNode) -> None:
    cfg.DATASETS.VAL = ()
    cfg.MODEL.TRAINING = "joint"
    cfg.MODEL.DETECTOR_CONFIG = ""
    cfg.MODEL.TIMM = CfgNode(
        {"NAME": "resnet18.a1_in1k", "PRETRAINED": True, "OUT_FEATURES": ["res3", "res4", "res5"]}
    )
    cfg.MODEL.RELATION = CfgNode(
        {
            "ALGORITHM": "sg_grcnn",
            "DIM": 256,
            "LABEL_DIM": 64,
            "DROPOUT": 0.1,
            "USE_PIXELS": True,
            "PIXEL_DROPOUT": 0.0,
            "FREQUENCY_BIAS": True,
            "CACHE_DIR": "",
        }
    )
    cfg.MODEL.REPN = CfgNode(
        {"DIM": 64, "GEOMETRY": True, "TOP_K": 256, "NMS_THRESH": 0.7, "NMS_OVERLAP": "ends"}
    )
    cfg.MODEL.AGCN = CfgNode({"ATTENTION": True, "FEATURE_LAYERS": 2, "SCORE_LAYERS": 2})
    cfg.SOLVER.RELATIONS = CfgNode({"STEP_FACTOR": 1.0, "IMS_PER_BATCH": 0, "BASE_LR": 0.0})
    cfg.TEST.DETECTIONS_PER_IMAGE = 64
    cfg.TEST.TRIPLETS_PER_IMAGE = 100
    cfg.TEST.RELATEDNESS_POWER = 0.0
    cfg.TEST.IMS_PER_BATCH = 4


def _rules() -> dict[str, Sequence[Any]]:
    positive = (
        "INPUT.MIN_SIZE_TRAIN INPUT.MAX_SIZE_TRAIN INPUT.MAX_SIZE_TEST MODEL.RELATION.DIM "
        "MODEL.RELATION.LABEL_DIM MODEL.REPN.DIM MODEL.REPN.TOP_K TEST.DETECTIONS_PER_IMAGE "
        "TEST.TRIPLETS_PER_IMAGE TEST.IMS_PER_BATCH MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE"
    )
    not_negative = (
        "INPUT.MIN_SIZE_TEST MODEL.AGCN.FEATURE_LAYERS MODEL.AGCN.SCORE_LAYERS "
        "SOLVER.RELATIONS.STEP_FACTOR SOLVER.RELATIONS.IMS_PER_BATCH SOLVER.RELATIONS.BASE_LR "
        "TEST.RELATEDNESS_POWER"
    )
    fractions = "MODEL.RELATION.DROPOUT MODEL.RELATION.PIXEL_DROPOUT MODEL.REPN.NMS_THRESH"
    return {
        **TRAINING_RULES,
        **dict.fromkeys(positive.split(), (1, inf)),
        **dict.fromkeys(not_negative.split(), (0, inf)),
        **dict.fromkeys(fractions.split(), (0, 1)),
        "MODEL.TRAINING": ["detector", "relations", "stepwise", "joint"],
        "MODEL.RELATION.ALGORITHM": list(RELATION_HEADS),
        "MODEL.REPN.NMS_OVERLAP": list(OVERLAPS),
        "MODEL.RPN.BBOX_REG_LOSS_TYPE": BOX_LOSSES,
        "MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_TYPE": BOX_LOSSES,
        "INPUT.FORMAT": ["RGB", "BGR"],
        "INPUT.RANDOM_FLIP": ["horizontal", "none"],
        "INPUT.MIN_SIZE_TRAIN_SAMPLING": ["choice", "range"],
        # Detectron2 options that this pipeline would otherwise ignore without a word.
        "MODEL.META_ARCHITECTURE": ["GeneralizedRCNN"],
        "DATALOADER.SAMPLER_TRAIN": ["TrainingSampler"],
        "INPUT.CROP.ENABLED": [False],
        "MODEL.KEYPOINT_ON": [False],
        "MODEL.LOAD_PROPOSALS": [False],
        "TEST.AUG.ENABLED": [False],
    }


def scene_graph_config(path: Path, overrides: Overrides = ()) -> CfgNode:
    defaults = training_defaults()
    add_scene_graph_config(defaults)
    cfg = load_config(defaults, path, overrides)
    require(cfg, path, _rules())
    sizes, sampling = cfg.INPUT.MIN_SIZE_TRAIN, cfg.INPUT.MIN_SIZE_TRAIN_SAMPLING
    if not sizes or (sampling == "range" and (len(sizes) != 2 or sizes[0] > sizes[1])):
        raise InputError(f"{path}: INPUT.MIN_SIZE_TRAIN {sizes} is not a {sampling} of sizes")
    return cfg


def stage_config(cfg: CfgNode, training: str) -> CfgNode:
    """The settings of one stage: `detector`, `relations` or `joint`."""
    cfg = cfg.clone()
    cfg.MODEL.TRAINING = training
    if training == "relations":
        solver, own = cfg.SOLVER, cfg.SOLVER.RELATIONS
        solver.MAX_ITER = max(1, round(solver.MAX_ITER * own.STEP_FACTOR))
        solver.STEPS = tuple(round(step * own.STEP_FACTOR) for step in solver.STEPS)
        solver.IMS_PER_BATCH = own.IMS_PER_BATCH or solver.IMS_PER_BATCH
        solver.BASE_LR = own.BASE_LR or solver.BASE_LR
        if cfg.MODEL.RELATION.CACHE_DIR:
            cfg.DATALOADER.NUM_WORKERS = 0  # a miss runs the detector, which lives in this process
    return cfg


def defines_model(key: str) -> bool:
    is_free = key in FREE_KEYS or key.endswith(FREE_ENDINGS)
    return key == "INPUT.FORMAT" or (key.startswith("MODEL.") and not is_free)


def require_same_model(cfg: CfgNode, checkpoint: Checkpoint, detector_only: bool) -> None:
    """Weights of the right shapes still answer wrongly under other anchors or pixel statistics."""
    for key, value in flatten(cfg).items():
        trained = checkpoint.config.get(key, value)
        if detector_only and key.startswith(RELATION_SECTIONS):
            continue
        if defines_model(key) and trained != value:
            raise InputError(
                f"{checkpoint.path}: trained with {key} {trained}, but the config has {value}"
            )
