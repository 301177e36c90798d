"""The config keys that Detectron2 lacks or sets otherwise. docs/configuration.md explains each."""

from collections.abc import Callable, Mapping
from typing import Any

DEFAULTS: dict[str, Any] = {
    "DATASETS.VAL": (),
    "INPUT.WINDOW": (0, 0),
    "INPUT.COLOR_JITTER": 0.0,
    "INPUT.BOX_JITTER": 0.0,
    "MODEL.ROI_HEADS.SOFT_NMS_TEST": 0.0,
    "MODEL.ROI_HEADS.BOX_VOTING_TEST": 0.0,
    "MODEL.TRAINING": "joint",
    "MODEL.DETECTOR_CONFIG": "",
    "MODEL.TIMM.NAME": "resnet18.a1_in1k",
    "MODEL.TIMM.PRETRAINED": True,
    "MODEL.TIMM.OUT_FEATURES": ["res3", "res4", "res5"],
    "MODEL.RELATION.ALGORITHM": "sg_grcnn",
    "MODEL.RELATION.DIM": 256,
    "MODEL.RELATION.LABEL_DIM": 64,
    "MODEL.RELATION.DROPOUT": 0.1,
    "MODEL.RELATION.USE_PIXELS": True,
    "MODEL.RELATION.PIXEL_DROPOUT": 0.0,
    "MODEL.RELATION.NODE_DROPOUT": 0.0,
    "MODEL.RELATION.FREQUENCY_BIAS": True,
    "MODEL.RELATION.FREQUENCY_TRUST": 1.0,
    "MODEL.RELATION.FREQUENCY_ONLY": False,
    "MODEL.RELATION.CHIRAL": False,
    "MODEL.RELATION.MIRRORED": (),
    "MODEL.RELATION.CACHE_DIR": "",
    "MODEL.RELATION.TEXT.ENCODER": "",
    "MODEL.RELATION.TEXT.DIM": 384,
    "MODEL.RELATION.TEXT.NOISE": 0.5,
    "MODEL.REPN.ENABLED": True,
    "MODEL.REPN.DIM": 64,
    "MODEL.REPN.GEOMETRY": True,
    "MODEL.REPN.TOP_K": 256,
    "MODEL.REPN.NMS_THRESH": 0.7,
    "MODEL.REPN.NMS_OVERLAP": "ends",
    "MODEL.AGCN.ATTENTION": True,
    "MODEL.AGCN.FEATURE_LAYERS": 2,
    "MODEL.AGCN.SCORE_LAYERS": 2,
    "SOLVER.RELATIONS.STEP_FACTOR": 1.0,
    "SOLVER.RELATIONS.IMS_PER_BATCH": 0,
    "SOLVER.RELATIONS.BASE_LR": 0.0,
    "SOLVER.RELATIONS.WEIGHT_DECAY": 0.0,
    "TEST.DETECTIONS_PER_IMAGE": 64,
    "TEST.TRIPLETS_PER_IMAGE": 100,
    "TEST.RELATEDNESS_POWER": 0.0,
    "TEST.LOGIT_ADJUSTMENT": 0.0,
    "TEST.PRIOR_CAP": 1.0,
    "TEST.IMS_PER_BATCH": 4,
    "TEST.MIXED_PRECISION": True,
}
# What checkpoints of format version 1 were trained with, though they do not say so.
UNSTATED_IN_VERSION_1 = {
    "INPUT.COLOR_JITTER": 0.0,
    "INPUT.WINDOW": [0, 0],
    "MODEL.RELATION.CHIRAL": False,
    "MODEL.RELATION.FREQUENCY_ONLY": False,
    "MODEL.RELATION.FREQUENCY_TRUST": 1.0,
    "MODEL.RELATION.MIRRORED": [],
    "MODEL.RELATION.TEXT.ENCODER": "",
    "MODEL.REPN.ENABLED": True,
    "MODEL.ROI_HEADS.BOX_VOTING_TEST": 0.0,
    "MODEL.ROI_HEADS.SOFT_NMS_TEST": 0.0,
}


def fill(root: Any, settings: Mapping[str, Any], section: Callable[[], Any]) -> Any:
    """Set dotted keys as attributes, making each missing `section` on the way."""
    for key, value in settings.items():
        *names, leaf = key.split(".")
        node = root
        for name in names:
            if not hasattr(node, name):
                setattr(node, name, section())
            node = getattr(node, name)
        setattr(node, leaf, value)
    return root
