import contextlib
import io

import numpy as np
import pytest
from helpers import random_boxes, random_case
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from sgg.evaluation import detection_report


def annotations(graphs):
    rows = [(g, row) for g in graphs for row in range(len(g.boxes))]
    return [
        {
            "id": number,
            "image_id": int(g.id),
            "category_id": int(g.labels[row]),
            "bbox": [*g.boxes[row, :2], *(g.boxes[row, 2:] - g.boxes[row, :2])],
            "score": g.scores[row],
            "area": 1,
            "iscrowd": g.extras.objects.get(row, {}).get("iscrowd", 0),
        }
        for number, (g, row) in enumerate(rows, 1)
    ]


@pytest.mark.parametrize("crowded", [0, 0.3])
def test_detection_ap_equals_pycocotools(crowded):
    truths, guesses = random_case(5, images=60)
    random = np.random.default_rng(0)
    for truth, guess in zip(truths, guesses, strict=True):
        guess.scores = random.random(len(guess.boxes))
        guess.boxes[0] = random_boxes(random, 1)
        for row in np.flatnonzero(random.random(len(truth.boxes)) < crowded).tolist():
            truth.extras.objects[row] = {"iscrowd": 1}
            truth.boxes[row, 2:] += random.uniform(0, 30)

    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {
            "info": {},
            "images": [{"id": int(g.id)} for g in truths],
            "categories": [{"id": i} for i in range(3)],
            "annotations": annotations(truths),
        }
        coco.createIndex()
        peer = COCOeval(coco, coco.loadRes(annotations(guesses[4:])), "bbox")
        peer.evaluate(), peer.accumulate(), peer.summarize()
    ours = detection_report(truths, guesses[4:]).metrics
    assert list(ours.values()) == pytest.approx(100 * peer.stats[:3], abs=1e-6)
