import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from detectron2.modeling.proposal_generator import RPN
from helpers import NAMES, ROOT, random_boxes
from small_models import SMALL
from torchvision.ops import box_iou

from sgg import GraphSet, SceneGraph, read_graphs
from sgg.config import load_config
from sgg.core.images import load_photo
from sgg.data.augmentation import fitting_window, window_of
from sgg.data.samples import placed, sample_of
from sgg.deploy.devices import mixed_precision
from sgg.deploy.speed import FastModel
from sgg.modeling import Batch, Priors, Sample, build_model
from sgg.modeling.detectors.suppression import Suppression


def model_and_sample(name, scenes, settings=None):
    cfg, graphs = (
        load_config(ROOT / "configs" / name, SMALL | (settings or {})),
        read_graphs(scenes),
    )
    torch.manual_seed(0)
    model = build_model(cfg, Priors.count(graphs)).eval()
    model.detector.initialise(cfg, graphs)
    return model, placed(sample_of(graphs[0]), load_photo(graphs[0]), model.detector.resize)


@torch.no_grad()
def test_images_of_one_size_share_a_pass_and_sgdet_reads_no_truth(scenes):
    model, sample = model_and_sample("sgg_fast.yaml", scenes)
    narrow = replace(sample, image=sample.image[..., :70], size=(70, 96))
    batch, passes = Batch.of([sample, narrow, replace(sample, image=sample.image.flip(2))]), []
    model.detector.rcnn.backbone.register_forward_pre_hook(lambda _, x: passes.append(len(x[0])))
    together = model(batch._replace(boxes=None, labels=None, relations=None)).per_image()
    assert passes == [2, 1]
    torch.testing.assert_close(together[1], model(Batch.of([narrow])).per_image()[0])


@pytest.mark.parametrize("seed", range(5))
def test_voting_and_soft_nms_equal_their_definitions(seed):
    random = np.random.default_rng(seed)
    boxes = torch.tensor(random_boxes(random, 4).repeat(6, 0) + random.uniform(-3, 3, (24, 4)))
    scores, labels = torch.tensor(random.random(24)), torch.tensor(random.integers(2, size=24))
    kept = Suppression(0.7)(boxes, scores, labels).indices.tolist()
    votes = (box_iou(boxes, boxes) >= 0.6) * (labels[:, None] == labels) * scores
    voted = votes @ boxes / votes.sum(dim=1, keepdim=True)
    overlap = box_iou(voted, voted) * (labels[:, None] == labels)

    def betters(row):
        return kept[: kept.index(row)]

    def decay(row):
        worst = {other: max([0, *overlap[betters(other), other]]) for other in betters(row)}
        return min([1, *(math.exp((x**2 - overlap[k, row] ** 2) / 0.3) for k, x in worst.items())])

    found = Suppression(0.7, soft_sigma=0.3, vote_threshold=0.6)(boxes, scores, labels)
    assert found.indices.tolist() == sorted(kept, key=lambda row: -scores[row] * decay(row))
    assert found.decay.tolist() == pytest.approx([decay(row) for row in found.indices.tolist()])
    torch.testing.assert_close(found.boxes, voted[found.indices])
    assert found.decay.min() < 0.9


@torch.no_grad()
def test_the_shortlist_gives_detectron2s_proposals(scenes):
    model, sample = model_and_sample("sgg_fast.yaml", scenes, {"MODEL.RPN.POST_NMS_TOPK_TEST": 50})
    images = Batch.of([sample, replace(sample, image=sample.image.flip(2))])
    ours = model.detector.encode(images)
    model.detector.rcnn.proposal_generator.__class__ = RPN
    for one, other in zip(ours, model.detector.encode(images), strict=True):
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

    def features(of, mixed=False):
        with mixed_precision(of.device, mixed):
            return of.detector(Batch.of([sample]), ["sgcls"])["sgcls"].features

    before = features(model)
    for mixed, tolerance in (False, 1e-4), (True, 0.05):
        after = features(FastModel(deepcopy(model), mixed).model, mixed)
        assert (after - before).norm() < tolerance * before.norm()
    assert features(model).equal(before)


def test_the_faster_copy_of_a_c4_model_gives_masks(scenes):
    narrow = {"MODEL.RESNETS.DEPTH": 50, "MODEL.RESNETS.WIDTH_PER_GROUP": 4, "MODEL.MASK_ON": True}
    model, sample = model_and_sample("sgg_res101_step.yaml", scenes, narrow)
    (found,) = FastModel(model, mixed=True)([sample], ["sgdet"])["sgdet"]
    assert found.masks.dtype == torch.float32 and len(found.masks) == len(found.boxes) > 0


def test_the_window_grows_to_fit_large_objects():
    graphs = GraphSet.of([SceneGraph(NAMES, [[0, 0, 20, 80]], [0], [], width=200, height=100)])
    assert fitting_window((256, 384), graphs, shorter_side=600) == (480, 384)


def test_a_windows_boxes_and_masks_still_fit_its_pixels():
    boxes = torch.tensor([[5, 5, 25, 15], [60, 40, 90, 70], [30, 20, 36, 75]])
    masks = torch.zeros(3, 80, 100, dtype=torch.bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    objects, shown = (boxes.float(), torch.arange(3), torch.ones(3)), 0
    sample = Sample((100, 80), *objects, boxes[:, :3], boxes[:, :3], masks.byte(), masks)
    for seed in range(40):
        window = window_of(sample, 32, 200 if seed % 2 else 48, random=np.random.default_rng(seed))
        assert window.image.shape[1:] == (32, 100 if seed % 2 else 48)
        for box, label, mask in zip(window.boxes, window.labels, window.masks, strict=True):
            ys, xs = window.image[label].nonzero().T
            assert box.tolist() == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
            assert mask.equal(window.image[label].bool())
        shown += len(window.boxes) > 0
    assert shown > 30
