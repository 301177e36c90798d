import math

import numpy as np
import pytest
import torch
from detectron2.modeling.proposal_generator import RPN
from helpers import NAMES, ROOT, random_boxes
from test_configs import SMALL
from torchvision.ops import box_iou

from sgg import GraphSet, SceneGraph, read_graphs
from sgg.modeling.meta_arch import Sample
from sgg.modeling.pretrained import initialise
from sgg.modeling.suppression import Suppression
from sgg.pipeline.augmentation import fitting_window, window_of
from sgg.pipeline.config import scene_graph_config
from sgg.pipeline.models import build_model
from sgg.pipeline.priors import Priors
from sgg.pipeline.samples import TestSamples as Samples


def model_and_sample(name, scenes, settings=None):
    cfg = scene_graph_config(ROOT / "configs" / name, list((SMALL | (settings or {})).items()))
    graphs = read_graphs(scenes)
    model = build_model(cfg, Priors.count(graphs)).eval()
    initialise(model.detector, "", use_hub=False)
    return model, Samples(cfg, graphs, graphs.vocabulary)[0][0]


@pytest.mark.parametrize("seed", range(5))
def test_voting_and_soft_nms_equal_their_definitions(seed):
    random = np.random.default_rng(seed)
    boxes = torch.tensor(random_boxes(random, 4).repeat(6, 0) + random.uniform(-3, 3, (24, 4)))
    scores, labels = torch.tensor(random.random(24)), torch.tensor(random.integers(2, size=24))
    kept = Suppression(0.7)(boxes, scores, labels).answers.tolist()
    votes = (box_iou(boxes, boxes) >= 0.6) * (labels[:, None] == labels) * scores
    voted = votes @ boxes / votes.sum(dim=1, keepdim=True)
    overlap = box_iou(voted, voted) * (labels[:, None] == labels)

    def betters(row):
        return kept[: kept.index(row)]

    def decay(row):
        worst = {other: max([0, *overlap[betters(other), other]]) for other in betters(row)}
        return min([1, *(math.exp((x**2 - overlap[k, row] ** 2) / 0.3) for k, x in worst.items())])

    found = Suppression(0.7, soft_sigma=0.3, vote_threshold=0.6)(boxes, scores, labels)
    assert found.answers.tolist() == sorted(kept, key=lambda row: -scores[row] * decay(row))
    assert found.decay.tolist() == pytest.approx([decay(row) for row in found.answers.tolist()])
    torch.testing.assert_close(found.boxes, voted[found.answers])
    assert found.decay.min() < 0.9


@torch.no_grad()
def test_the_shortlist_gives_detectron2s_proposals(scenes):
    model, sample = model_and_sample("sgg_fast.yaml", scenes, {"MODEL.RPN.POST_NMS_TOPK_TEST": 50})
    images = [sample.image, sample.image[:, :70].flip(2)]
    ours = model.detector(images)[0]
    model.detector.rcnn.proposal_generator.__class__ = RPN
    for one, other in zip(ours, model.detector(images)[0], strict=True):
        assert one.proposals.proposal_boxes.tensor.equal(other.proposals.proposal_boxes.tensor)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("demo.yaml", {}),
        ("sgg_fast.yaml", {}),
        ("sgg_fast.yaml", {"MODEL.TIMM.NAME": "resnet18d"}),
        ("sgg_res101_step.yaml", {"MODEL.RESNETS.DEPTH": 50, "MODEL.RESNETS.WIDTH_PER_GROUP": 4}),
    ],
)
@torch.no_grad()
def test_the_faster_copy_gives_the_same_features(name, settings, scenes):
    model, sample = model_and_sample(name, scenes, settings)
    for key, buffer in model.named_buffers():
        if "running" in key:
            buffer += 0.1 * torch.rand_like(buffer)

    def features(of):
        return of.nodes([sample], ["sgcls"])[1]["sgcls"][0].features

    before = features(model)
    assert (features(model.for_inference(mixed=False)) - before).norm() < 1e-4 * before.norm()
    assert (features(model.for_inference(mixed=True)) - before).norm() < 0.05 * before.norm()
    assert features(model).equal(before)


def test_the_faster_copy_of_a_c4_model_gives_masks(scenes):
    narrow = {"MODEL.RESNETS.DEPTH": 50, "MODEL.RESNETS.WIDTH_PER_GROUP": 4, "MODEL.MASK_ON": True}
    model, sample = model_and_sample("sgg_res101_step.yaml", scenes, narrow)
    (found,) = model.for_inference(mixed=True).predict([sample], ["sgdet"])["sgdet"]
    assert found.masks.dtype == torch.float32 and len(found.masks) == len(found.boxes) > 0


def test_the_window_grows_to_fit_large_objects():
    graphs = GraphSet.of([SceneGraph(NAMES, [[0, 0, 20, 80]], [0], [], width=200, height=100)])
    assert fitting_window((256, 384), graphs, shorter_side=600) == (480, 384)


def test_a_windows_boxes_and_masks_still_fit_its_pixels():
    boxes = torch.tensor([[5, 5, 25, 15], [60, 40, 90, 70], [30, 20, 36, 75]])
    masks = torch.zeros(3, 80, 100, dtype=torch.bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    sample, shown = Sample(masks.byte(), boxes.float(), torch.arange(3), boxes[:, :3], masks), 0
    for seed in range(40):
        window = window_of(sample, 32, 200 if seed % 2 else 48, random=np.random.default_rng(seed))
        assert window.image.shape[1:] == (32, 100 if seed % 2 else 48)
        for box, label, mask in zip(window.boxes, window.labels, window.masks, strict=True):
            ys, xs = window.image[label].nonzero().T
            assert box.tolist() == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
            assert mask.equal(window.image[label].bool())
        shown += len(window.boxes) > 0
    assert shown > 30
