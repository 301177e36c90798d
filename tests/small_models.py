"""Small random models and their inputs."""

from dataclasses import replace

import numpy as np
import torch
from helpers import NAMES, ROOT, random_boxes

from sgg.config import load_config
from sgg.engine.objective import Objective
from sgg.modeling import DETECTORS, Detector, Nodes, Priors, Sample, build_model

PRIORS = Priors(NAMES, torch.tensor([[0, 2, 1, 9], [0, 2, 0, 1], [1, 1, 2, 3]]), [0, 2, 1])
SMALL = {
    "INPUT.MIN_SIZE_TRAIN": 96,
    "INPUT.MIN_SIZE_TEST": 96,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 4,
    "MODEL.RPN.POST_NMS_TOPK_TEST": 4,
    "MODEL.TIMM.PRETRAINED": False,
}


@DETECTORS.register("cached")
class Cached(Detector):
    """Stands for a detector whose nodes the tests make themselves."""

    tasks, feature_dim, context_dim = ("sgdet",), 8, 4


def config(settings=None):
    own = {"MODEL.DETECTOR.NAME": "cached", "MODEL.TRAINING": "relations"}
    return load_config(ROOT / "configs/demo.yaml", own | (settings or {}))


def build(settings=None, priors=PRIORS, scrambled=True):
    torch.manual_seed(0)
    model = build_model(config(settings), priors)
    for parameter in model.parameters() if scrambled else ():
        parameter.data += 0.05 * torch.randn_like(parameter)  # some layers start at zero
    return model


def objective(settings=None, **options):
    return Objective(config(settings), build(settings, **options)).train()


def labelled(boxes, labels):
    nodes = Nodes.from_boxes(torch.as_tensor(boxes).float()[None], torch.tensor([[100.0] * 2]), 3)
    return nodes.with_labels(torch.as_tensor(labels)[None])


def given(count, seed=0):
    random = np.random.default_rng(seed)
    return labelled(random_boxes(random, count), random.integers(3, size=count))


def detected(count, seed=0):
    torch.manual_seed(seed)
    return replace(
        given(count, seed),
        probabilities=torch.randn(1, count, 4).softmax(-1),
        candidates=torch.ones(1, count, 3, dtype=torch.bool),
        features=torch.randn(1, count, 8),
        context=torch.randn(1, 4, 6, 6),
        labelled=False,
    )


def sample(true, relations, found=None):
    """A training sample whose truth is the nodes `true`, and whose detections are `found`."""
    rows, labels = torch.tensor(relations).long().reshape(-1, 3), true.best_labels()[0][0]
    counted = torch.cat([labels[rows[:, :2]], rows[:, 2:]], dim=1)
    objects = true.boxes[0], labels, true.confidence[0]
    return Sample((100, 100), *objects, rows, counted, nodes={"sgdet": found or true})


def triplets(prediction, image=0):
    relations, scores = prediction.relations[image], prediction.relation_scores[image]
    rows = zip(relations.tolist(), scores.tolist(), strict=True)
    return {tuple(triplet): score for triplet, score in rows if score >= 0}
