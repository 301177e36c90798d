"""The config keys that Detectron2 lacks or sets otherwise. docs/configuration.md explains each.

A checkpoint that lacks a key gets its default. So no default of a MODEL key may change, and a new
key's default is the behaviour without it.
"""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

from sgg.core import InputError

Rules = Mapping[str, Sequence[Any]]  # for each key, a list of choices or a (least, most) tuple

TRAINING_DEFAULTS: dict[str, Any] = {
    "SEED": 0,
    "OUTPUT_DIR": "",
    "DATASETS.VAL": [],
    "MODEL.DEVICE": "auto",
    "SOLVER.OPTIMIZER": "SGD",
    "SOLVER.ACCUMULATION_STEPS": 1,
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": "norm",
    "SOLVER.LOG_PERIOD": 20,
}
DEFAULTS: dict[str, Any] = {
    **TRAINING_DEFAULTS,
    "DATASETS.IMAGES": "",
    "INPUT.WINDOW": [0, 0],
    "INPUT.ZOOMED_VIEWS": 0,
    "INPUT.COLOR_JITTER": 0.0,
    "INPUT.BOX_JITTER": 0.0,
    "MODEL.ROI_HEADS.SOFT_NMS_TEST": 0.0,
    "MODEL.ROI_HEADS.BOX_VOTING_TEST": 0.0,
    "MODEL.TRAINING": "joint",
    "MODEL.DETECTOR_CONFIG": "",
    "MODEL.DETECTOR.NAME": "",
    "MODEL.DETECTOR.MODEL": "",
    "MODEL.DETECTOR.CLASSES": [],
    "MODEL.DETECTOR.SYNONYMS": [],
    "MODEL.DETECTOR.RESCORER": "",
    "MODEL.DETECTOR.ZOOMS_TEST": 0,
    "MODEL.TIMM.NAME": "resnet18.a1_in1k",
    "MODEL.TIMM.PRETRAINED": True,
    "MODEL.TIMM.OUT_FEATURES": ["res3", "res4", "res5"],
    "MODEL.RELATION.ALGORITHM": "sg_grcnn",
    "MODEL.RELATION.DIM": 256,
    "MODEL.RELATION.LABEL_DIM": 64,
    "MODEL.RELATION.DROPOUT": 0.1,
    "MODEL.RELATION.USE_PIXELS": True,
    "MODEL.RELATION.UNION_CHANNELS": 32,
    "MODEL.RELATION.UNION_CELLS": 2,
    "MODEL.RELATION.TASKS_TRAIN": ["predcls", "sgdet"],
    "MODEL.RELATION.PIXEL_DROPOUT": 0.0,
    "MODEL.RELATION.NODE_DROPOUT": 0.0,
    "MODEL.RELATION.FREQUENCY_BIAS": True,
    "MODEL.RELATION.FREQUENCY_TRUST": 1.0,
    "MODEL.RELATION.FREQUENCY_ONLY": False,
    "MODEL.RELATION.TDE": False,
    "MODEL.RELATION.CHIRAL": False,
    "MODEL.RELATION.MIRRORED": [],
    "MODEL.RELATION.CACHE_DIR": "",
    "MODEL.RELATION.TEXT.ENCODER": "",
    "MODEL.RELATION.TEXT.DIM": 384,
    "MODEL.RELATION.TEXT.NOISE": 0.5,
    "MODEL.RELATION.TEXT.PREDICATES": False,
    "MODEL.RELATION.TEXT.PREDICATE_NOISE": 0.1,
    "MODEL.REPN.ENABLED": True,
    "MODEL.REPN.DIM": 64,
    "MODEL.REPN.GEOMETRY": True,
    "MODEL.REPN.TOP_K": 256,
    "MODEL.REPN.NMS_THRESH": 0.7,
    "MODEL.REPN.NMS_OVERLAP": "ends",
    "MODEL.AGCN.ATTENTION": True,
    "MODEL.AGCN.FEATURE_LAYERS": 2,
    "MODEL.AGCN.SCORE_LAYERS": 2,
    "MODEL.CRITERION.NAME": "cross_entropy",
    "MODEL.CRITERION.REWEIGHTING_POWER": 0.5,
    "MODEL.CRITERION.OBJECT_LOSS_WEIGHT": 1.0,
    "MODEL.CRITERION.PREDICATE_LOSS_WEIGHT": 1.0,
    "MODEL.CRITERION.REPN_LOSS_WEIGHT": 1.0,
    "SOLVER.TRAINABLE": [],
    "SOLVER.RELATIONS.STEP_FACTOR": 1.0,
    "SOLVER.RELATIONS.IMS_PER_BATCH": 0,
    "SOLVER.RELATIONS.BASE_LR": 0.0,
    "SOLVER.RELATIONS.WEIGHT_DECAY": 0.0,
    "TEST.DETECTIONS_PER_IMAGE": 64,
    "TEST.TRIPLETS_PER_IMAGE": 100,
    "TEST.RELATEDNESS_POWER": 0.0,
    "TEST.LOGIT_ADJUSTMENT": 0.0,
    "TEST.PRIOR_CAP": 1.0,
    "TEST.TDE_WEIGHT": 1.0,
    "TEST.PROTOCOL": "motifs",
    "TEST.PER_PAIR": [],
    "TEST.IMS_PER_BATCH": 4,
    "TEST.MIXED_PRECISION": True,
}


def within(least: float, most: float, keys: str) -> Rules:
    return dict.fromkeys(keys.split(), (least, most))


TRAINING_RULES: Rules = {
    "DATALOADER.SAMPLER_TRAIN": ["TrainingSampler"],
    "DATALOADER.REPEAT_THRESHOLD": [0],
    "SEED": (0, 2**32 - 1),
    "SOLVER.OPTIMIZER": ["SGD", "AdamW"],
    "SOLVER.LR_SCHEDULER_NAME": ["WarmupMultiStepLR", "WarmupCosineLR"],
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": ["norm"],
    "SOLVER.WARMUP_METHOD": ["linear", "constant"],
    "INPUT.RANDOM_FLIP": ["horizontal", "none"],
    **within(0, 1, "SOLVER.MOMENTUM"),
    **within(0, inf, "SOLVER.BASE_LR SOLVER.WEIGHT_DECAY SOLVER.WARMUP_ITERS TEST.EVAL_PERIOD"),
    **within(0, inf, "DATALOADER.NUM_WORKERS SOLVER.WEIGHT_DECAY_NORM SOLVER.GAMMA"),
    **within(0, inf, "SOLVER.WARMUP_FACTOR SOLVER.CLIP_GRADIENTS.CLIP_VALUE"),
    **within(1, inf, "SOLVER.MAX_ITER SOLVER.IMS_PER_BATCH SOLVER.ACCUMULATION_STEPS"),
    **within(1, inf, "SOLVER.CHECKPOINT_PERIOD SOLVER.LOG_PERIOD"),
}
RULES: Rules = {
    **TRAINING_RULES,
    **within(1, inf, "INPUT.MIN_SIZE_TRAIN INPUT.MAX_SIZE_TRAIN INPUT.MAX_SIZE_TEST"),
    **within(1, inf, "MODEL.RELATION.DIM MODEL.RELATION.LABEL_DIM MODEL.RELATION.TEXT.DIM"),
    **within(1, inf, "MODEL.REPN.DIM MODEL.REPN.TOP_K MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE"),
    **within(1, inf, "TEST.DETECTIONS_PER_IMAGE TEST.TRIPLETS_PER_IMAGE TEST.IMS_PER_BATCH"),
    **within(1, inf, "MODEL.RELATION.UNION_CHANNELS MODEL.RELATION.UNION_CELLS"),
    **within(0, inf, "INPUT.MIN_SIZE_TEST INPUT.WINDOW"),
    **within(0, 1, "MODEL.RELATION.DROPOUT MODEL.RELATION.PIXEL_DROPOUT MODEL.REPN.NMS_THRESH"),
    **within(0, 1, "MODEL.RELATION.NODE_DROPOUT MODEL.RELATION.FREQUENCY_TRUST INPUT.COLOR_JITTER"),
    "INPUT.BOX_JITTER": (0, 0.4),
    "MODEL.ROI_HEADS.BOX_VOTING_TEST": (0, 0.99),
    **within(0, 2, "TEST.LOGIT_ADJUSTMENT TEST.TDE_WEIGHT MODEL.CRITERION.REWEIGHTING_POWER"),
    "DATALOADER.REPEAT_THRESHOLD": (0, 1),
    "DATALOADER.SAMPLER_TRAIN": ["TrainingSampler", "RepeatFactorTrainingSampler"],
    "TEST.PRIOR_CAP": (1e-6, 1),
    "MODEL.TRAINING": ["detector", "relations", "stepwise", "joint", "boxes", "auto"],
    "MODEL.RELATION.TASKS_TRAIN": ["predcls", "sgcls", "sgdet"],
    "MODEL.REPN.NMS_OVERLAP": ["ends", "paper"],
    "MODEL.RPN.BBOX_REG_LOSS_TYPE": ["smooth_l1", "giou", "diou", "ciou"],
    "MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_TYPE": ["smooth_l1", "giou", "diou", "ciou"],
    "MODEL.META_ARCHITECTURE": ["GeneralizedRCNN"],
    "INPUT.FORMAT": ["RGB", "BGR"],
    "INPUT.MIN_SIZE_TRAIN_SAMPLING": ["choice", "range"],
}
RULES = {key: (0, inf) for key, x in DEFAULTS.items() if type(x) in (int, float)} | dict(RULES)
# Parts that are indexed by class could not serve a new name.
TEXT_ENCODER_RULES: Rules = {
    "MODEL.DETECTOR.NAME": ["given", "open_vocabulary", "everyday", "tuned"],
    "MODEL.RELATION.FREQUENCY_BIAS": [False],
    "MODEL.AGCN.SCORE_LAYERS": [0],
}
# Nothing here reads Detectron2's keys that start so, and changing one is refused.
UNSUPPORTED = (
    *("DATALOADER.REPEAT_SQRT", "DATASETS.PROPOSAL_", "VIS_PERIOD"),
    *("INPUT.CROP.ENABLED", "MODEL.KEYPOINT_ON", "MODEL.LOAD_PROPOSALS", "TEST.EXPECTED_RESULTS"),
    *("SOLVER.BIAS_LR_FACTOR", "SOLVER.WEIGHT_DECAY_BIAS", "SOLVER.REFERENCE_WORLD_SIZE"),
    *("TEST.AUG.ENABLED", "TEST.PRECISE_BN.ENABLED"),
)

RELATION_KEYS = ("MODEL.RELATION.", "MODEL.REPN.", "MODEL.AGCN.", "MODEL.CRITERION.")
RUN_KEYS = ("MODEL.DEVICE", "MODEL.WEIGHTS", "MODEL.TRAINING", "MODEL.DETECTOR_CONFIG")
# Model keys that trained weights do not depend on, so that a test or a later stage may change them.
FREE_KEYS = (
    *RUN_KEYS,
    *("MODEL.BACKBONE.FREEZE_AT", "MODEL.TIMM.PRETRAINED", "MODEL.ROI_HEADS.NUM_CLASSES"),
    *("MODEL.RELATION.CACHE_DIR", "MODEL.RELATION.FREQUENCY_ONLY"),
    *("MODEL.REPN.TOP_K", "MODEL.REPN.NMS_OVERLAP", "MODEL.CRITERION.", "MODEL.DETECTOR.CLASSES"),
    "MODEL.DETECTOR.RESCORER",
)
FREE_ENDINGS = (
    *("_TEST", "_TRAIN", "NMS_THRESH", "BATCH_SIZE_PER_IMAGE"),
    *("LOSS_WEIGHT", "DROPOUT", "NOISE"),
)


def defines_model(key: str) -> bool:
    is_free = key.startswith(FREE_KEYS) or key.endswith(FREE_ENDINGS)
    return key == "INPUT.FORMAT" or (key.startswith("MODEL.") and not is_free)


def configures_detector(key: str) -> bool:
    """Whether the key bears on what a trained detector finds."""
    starts = "MODEL.", "INPUT.FORMAT", "INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST"
    return key.startswith(starts) and not key.startswith(RELATION_KEYS + RUN_KEYS)


def add_config_keys(defaults: Mapping[str, Any]) -> None:
    """A project's own keys with their defaults, such as `{"MODEL.MY_HEAD.DEPTH": 2}`."""
    for key, value in defaults.items():
        if DEFAULTS.setdefault(key.upper(), value) != value:
            raise InputError(f"the config key {key} exists already")
