import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import NAMES, SHARED, needs_real_data, random_boxes, refused
from PIL import Image

from sgg import GraphSet, InputError, SceneGraph, evaluate, read_graphs, write_graphs
from sgg.core.validation import box_format_problems

FRAME = np.array([640, 400, 640, 400])
CONVENTIONS = {
    "0 (and|to) 1": lambda boxes: boxes / FRAME,
    "0 to 100": lambda boxes: boxes / FRAME * 100,
    "0 to 1000": lambda boxes: boxes / FRAME * 1000,
    "y1, x1, y2, x2": lambda boxes: boxes[:, [1, 0, 3, 2]],
    "x, y, width, height": lambda boxes: np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]),
}


def scenes(seed=0, images=30):
    random = np.random.default_rng(seed)
    return GraphSet.of(
        SceneGraph(
            NAMES,
            random_boxes(random, 6, side=1) * FRAME,
            random.integers(3, size=6),
            [[0, 1, 0]],
            id=str(index),
            width=640,
            height=400,
        )
        for index in range(images)
    )


@pytest.mark.parametrize("name", CONVENTIONS)
def test_another_convention_is_named_from_the_sizes_or_the_photos(tmp_path, name):
    graphs = replace(scenes(), boxes=CONVENTIONS[name](scenes().boxes))
    graphs.boxes[0] = [0, 0, 30, 30]  # one plausible box must not hide the rest
    Image.new("RGB", (640, 400)).save("a.png")
    write_graphs("sized.jsonl", graphs)
    write_graphs("unsized.jsonl", [replace(g, width=0, height=0, image="a.png") for g in graphs])
    for command in ["check", "unsized.jsonl"], ["align", "sized.jsonl", "--out", "out.jsonl"]:
        assert re.search(name, refused(*command))


@pytest.mark.parametrize("every", [1, 4])
@pytest.mark.parametrize("name", CONVENTIONS)
def test_the_truth_shows_up_predictions_that_state_no_size(name, every):
    truth = scenes()
    changed = (np.arange(len(truth)) % every == 0).repeat(6)[:, None]
    boxes = np.where(changed, CONVENTIONS[name](truth.boxes), truth.boxes)
    with pytest.raises(InputError, match=name):
        evaluate(truth, replace(truth, boxes=boxes, sizes=truth.sizes * 0), resamples=0)


def test_predictions_in_a_resized_photo_are_refused():
    truth = scenes()
    with pytest.raises(InputError, match="in a resized photo"):
        evaluate(truth, replace(truth, boxes=truth.boxes * 2, sizes=truth.sizes * 2))


@pytest.mark.parametrize("seed", range(12))
def test_an_honest_weak_model_is_scored(seed):
    truth = scenes(seed, images=1 + 4 * seed)
    corners = np.random.default_rng(seed).random((len(truth.boxes), 2, 2))
    for boxes in np.sort(corners, axis=1).reshape(-1, 4) * FRAME, scenes(99, len(truth)).boxes:
        assert evaluate(truth, replace(truth, boxes=boxes), resamples=0).metrics["R@50"] < 50


@needs_real_data
@pytest.mark.parametrize(
    "source", ["robot", "genome:val", "vrd", "gqa", "vcoco:test", "vcoco_small"]
)
def test_real_sets_raise_no_alarm(source):
    assert not list(box_format_problems(read_graphs(SHARED / source)))
