"""A scene-graph config: reading it, checking it, and matching it to a checkpoint."""

from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from sgg.core import InputError
from sgg.modeling.heads import RELATION_HEADS
from sgg.modeling.repn import OVERLAPS
from sgg.pipeline.defaults import DEFAULTS, UNSTATED_IN_VERSION_1, fill
from sgg.training.checkpoint import VERSION, Checkpoint
from sgg.training.config import (
    TRAINING_RULES,
    Overrides,
    assign,
    flatten,
    load_config,
    require,
    training_defaults,
)

BOX_LOSSES = ["smooth_l1", "giou", "diou", "ciou"]
RELATION_SECTIONS = ("MODEL.RELATION.", "MODEL.REPN.", "MODEL.AGCN.")
RUN_KEYS = ("MODEL.DEVICE", "MODEL.WEIGHTS", "MODEL.TRAINING", "MODEL.DETECTOR_CONFIG")
# Model keys that trained weights do not depend on, so that a test or a later stage may change them.
FREE_KEYS = (
    *RUN_KEYS,
    "MODEL.BACKBONE.FREEZE_AT",
    "MODEL.TIMM.PRETRAINED",
    "MODEL.ROI_HEADS.NUM_CLASSES",
    "MODEL.RELATION.CACHE_DIR",
    "MODEL.RELATION.TEXT.NOISE",
    "MODEL.REPN.TOP_K",
    "MODEL.REPN.NMS_OVERLAP",
)
# Parts that are indexed by class could not serve a new name.
OPEN_VOCABULARY_RULES: dict[str, Sequence[Any]] = {
    "MODEL.TRAINING": ["boxes"],
    "MODEL.RELATION.ALGORITHM": [name for name in RELATION_HEADS if name != "sg_motifs"],
    "MODEL.RELATION.FREQUENCY_BIAS": [False],
    "MODEL.AGCN.SCORE_LAYERS": [0],
}
FREE_ENDINGS = ("_TEST", "_TRAIN", "NMS_THRESH", "BATCH_SIZE_PER_IMAGE", "LOSS_WEIGHT", "DROPOUT")


def add_scene_graph_config(cfg: CfgNode) -> None:
    fill(cfg, DEFAULTS, CfgNode)


def _rules() -> dict[str, Sequence[Any]]:
    positive = (
        "INPUT.MIN_SIZE_TRAIN INPUT.MAX_SIZE_TRAIN INPUT.MAX_SIZE_TEST MODEL.RELATION.DIM "
        "MODEL.RELATION.LABEL_DIM MODEL.REPN.DIM MODEL.REPN.TOP_K TEST.DETECTIONS_PER_IMAGE "
        "TEST.TRIPLETS_PER_IMAGE TEST.IMS_PER_BATCH MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE"
    )
    not_negative = (
        "INPUT.MIN_SIZE_TEST MODEL.AGCN.FEATURE_LAYERS MODEL.AGCN.SCORE_LAYERS "
        "SOLVER.RELATIONS.STEP_FACTOR SOLVER.RELATIONS.IMS_PER_BATCH SOLVER.RELATIONS.BASE_LR "
        "TEST.RELATEDNESS_POWER INPUT.WINDOW MODEL.ROI_HEADS.SOFT_NMS_TEST "
        "SOLVER.RELATIONS.WEIGHT_DECAY"
    )
    fractions = (
        "MODEL.RELATION.DROPOUT MODEL.RELATION.PIXEL_DROPOUT MODEL.REPN.NMS_THRESH "
        "INPUT.COLOR_JITTER MODEL.RELATION.FREQUENCY_TRUST MODEL.RELATION.NODE_DROPOUT"
    )
    return {
        **TRAINING_RULES,
        **dict.fromkeys(positive.split(), (1, inf)),
        **dict.fromkeys(not_negative.split(), (0, inf)),
        **dict.fromkeys(fractions.split(), (0, 1)),
        "INPUT.BOX_JITTER": (0, 0.4),
        "MODEL.RELATION.TEXT.DIM": (1, inf),
        "MODEL.RELATION.TEXT.NOISE": (0, inf),
        "MODEL.ROI_HEADS.BOX_VOTING_TEST": (0, 0.99),
        "TEST.LOGIT_ADJUSTMENT": (0, 2),
        "TEST.PRIOR_CAP": (1e-6, 1),
        "MODEL.TRAINING": ["detector", "relations", "stepwise", "joint", "boxes"],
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
    if cfg.MODEL.TRAINING == "boxes" and cfg.INPUT.RANDOM_FLIP != "none":
        # Not set in the config file, because forbidding flips says that a mirror changes the truth.
        defaults.MODEL.RELATION.CHIRAL = True
        cfg = load_config(defaults, path, overrides)
    require(cfg, path, _rules())
    if cfg.MODEL.RELATION.TEXT.ENCODER:
        require(cfg, Path(f"{path}, with MODEL.RELATION.TEXT.ENCODER"), OPEN_VOCABULARY_RULES)
    sizes, sampling = cfg.INPUT.MIN_SIZE_TRAIN, cfg.INPUT.MIN_SIZE_TRAIN_SAMPLING
    if not sizes or (sampling == "range" and (len(sizes) != 2 or sizes[0] > sizes[1])):
        raise InputError(f"{path}: INPUT.MIN_SIZE_TRAIN {sizes} is not a {sampling} of sizes")
    if cfg.MODEL.RELATION.FREQUENCY_ONLY and cfg.MODEL.TRAINING == "detector":
        raise InputError(f"{path}: is for a detector alone; --use_freq_prior needs an sgg config")
    if len(cfg.INPUT.WINDOW) != 2:
        raise InputError(f"{path}: INPUT.WINDOW is a height and a width, not {cfg.INPUT.WINDOW}")
    if len(names := cfg.MODEL.RELATION.MIRRORED) != 2 * (len(set(names)) // 2):
        raise InputError(f"{path}: MODEL.RELATION.MIRRORED lists different predicates two by two")
    return cfg


def stored_config(checkpoint: Checkpoint) -> CfgNode:
    """The settings that a checkpoint was trained with, on whatever device is here."""
    cfg = training_defaults()
    add_scene_graph_config(cfg)
    known = flatten(cfg)  # other releases of Detectron2 have further keys
    for key, value in (UNSTATED_IN_VERSION_1 | checkpoint.config).items():
        if key in known and value != known[key] and key != "MODEL.DEVICE":
            assign(cfg, key, value, str(checkpoint.path))
    return cfg


def stage_config(cfg: CfgNode, training: str) -> CfgNode:
    """The settings of one stage: `detector`, `relations`, `joint` or `boxes`."""
    cfg = cfg.clone()
    cfg.MODEL.TRAINING = training
    if training == "relations":
        solver, own = cfg.SOLVER, cfg.SOLVER.RELATIONS
        solver.MAX_ITER = max(1, round(solver.MAX_ITER * own.STEP_FACTOR))
        solver.STEPS = tuple(round(step * own.STEP_FACTOR) for step in solver.STEPS)
        for key in "IMS_PER_BATCH", "BASE_LR", "WEIGHT_DECAY":
            solver[key] = own[key] or solver[key]
        if cfg.MODEL.RELATION.CACHE_DIR:
            cfg.DATALOADER.NUM_WORKERS = 0  # a miss runs the detector, which lives in this process
    return cfg


def defines_model(key: str) -> bool:
    is_free = key in FREE_KEYS or key.endswith(FREE_ENDINGS)
    return key == "INPUT.FORMAT" or (key.startswith("MODEL.") and not is_free)


def _differences(cfg: CfgNode, checkpoint: Checkpoint, detector_only: bool) -> dict[str, Any]:
    """The settings that the checkpoint was trained with, where they are not the config's."""
    trained, skipped = UNSTATED_IN_VERSION_1 | checkpoint.config, RELATION_SECTIONS * detector_only
    return {
        key: trained[key]
        for key, value in flatten(cfg).items()
        if trained.get(key, value) != value and not key.startswith(skipped)
    }


def require_same_model(cfg: CfgNode, checkpoint: Checkpoint, detector_only: bool) -> None:
    """Weights of the right shapes still answer wrongly under other anchors or pixel statistics."""
    for key, trained in _differences(cfg, checkpoint, detector_only).items():
        if defines_model(key):
            raise InputError(
                f"{checkpoint.path}: trained with {key} {trained}, "
                f"but the config has {flatten(cfg)[key]}"
            )


def earlier_settings(cfg: CfgNode, checkpoint: Checkpoint, detector_only: bool) -> dict[str, Any]:
    """What makes the config describe an earlier format's model, which shipped configs may not."""
    changed = _differences(cfg, checkpoint, detector_only)
    if checkpoint.version == VERSION or not any(map(defines_model, changed)):
        return {}
    if not any(defines_model(key) and key in checkpoint.config for key in changed):
        return {key: value for key, value in changed.items() if defines_model(key)}
    sections = ("MODEL.", "INPUT.", "TEST.")
    return {k: x for k, x in changed.items() if k.startswith(sections) and k not in RUN_KEYS}
