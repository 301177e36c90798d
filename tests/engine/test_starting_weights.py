"""Runs that start from trained weights: ours, Detectron2's and the hub's."""

import pickle
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from detectron2.config import CfgNode
from detectron2.modeling import GeneralizedRCNN
from helpers import read_lines, refused, succeeds
from tiny_hub import write_detector

from sgg import InputError, Predictor, Vocabulary, read_graphs, write_graphs
from sgg.checkpoint import Checkpoint
from sgg.config import as_config, flatten, load_config
from sgg.config.loading import detectron2_defaults
from sgg.modeling.detectors.pretrained import detectron2_config

STILL = "SOLVER.MAX_ITER", 1, "SOLVER.BASE_LR", 0, "DATASETS.TEST", "()", "OUTPUT_DIR", "out"


def test_every_part_that_fits_is_taken_and_rows_follow_their_names(trained, tiny, scenes):
    old = Checkpoint.load(trained / "model_final.pth")
    start = *tiny, *STILL, "MODEL.WEIGHTS", old.path
    assert "new layers in: none\n" in succeeds(*start)
    new = Checkpoint.load(Path("out/model_final.pth"))
    assert all(new.model[name].equal(x) for name, x in old.model.items() if x.dim() > 1)

    graphs = read_graphs(scenes)
    names = graphs.vocabulary
    renamed = replace(
        graphs, vocabulary=Vocabulary(*(("yak", *own[1:]) for own in vars(names).values()))
    )
    write_graphs("other.jsonl", renamed[::-1])
    log = succeeds(*start, "DATASETS.TRAIN", "other.jsonl")
    assert "new layers in: head.score_layers; new classes or predicates in: " in log
    new = Checkpoint.load(Path("out/model_final.pth"))
    for kind, layer in (
        ("objects", "detector.rcnn.roi_heads.box_predictor.cls_score.weight"),
        ("predicates", "head.predicate_classifier.weight"),
    ):
        then, now = (
            dict(zip([*x.metadata[kind], ""], x.model[layer], strict=True)) for x in (old, new)
        )
        assert list(then) != list(now)
        assert all(then[name].equal(row) for name, row in now.items() if name != "yak")


def test_a_boxes_run_starts_from_a_relation_stage_and_hands_its_own_on(trained, tiny):
    boxes = *tiny, *STILL, "MODEL.TRAINING", "boxes", "MODEL.RELATION.CHIRAL", False
    assert "new layers in: none" in succeeds(*boxes, "MODEL.WEIGHTS", trained / "model_final.pth")
    log = succeeds(*tiny, *STILL[:-1], "joint", "MODEL.WEIGHTS", "out/model_final.pth")
    assert "backbone" in log and "encoder.appearance" in log and "repn" not in log


@pytest.fixture
def theirs(trained):
    """A Detectron2 output folder, with settings that we would refuse to train with."""
    ours = flatten(load_config(trained / "run_config.yaml"))
    settings = {key: ours[key] for key in detectron2_defaults()} | {
        "DATASETS.TRAIN": ["their_train"],
        "INPUT.CROP.ENABLED": True,
        "MODEL.ROI_HEADS.NUM_CLASSES": 6,
        "MODEL.ROI_BOX_HEAD.USE_FED_LOSS": False,
    }
    cfg, checkpoint = CfgNode(as_config(settings)), Checkpoint.load(trained / "model_final.pth")
    checkpoint.restore(model := GeneralizedRCNN(cfg), "detector.rcnn.")
    Path("theirs").mkdir()
    Path("theirs/config.yaml").write_text(cfg.dump())
    torch.save({"model": model.state_dict(), "iteration": 9}, "theirs/model.pth")
    arrays = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    Path("theirs/model.pkl").write_bytes(pickle.dumps({"model": arrays, "__author__": "them"}))
    return f"[{', '.join(checkpoint.metadata['objects'])}]"


@pytest.mark.parametrize("weights", ["theirs/model.pth", "theirs/model.pkl"])
def test_a_detectron2_detector_is_frozen_or_predicts(theirs, trained, scenes, weights):
    frozen = "--config-file", "configs/sgg_res101_step.yaml", "MODEL.WEIGHTS", weights
    frozen += "MODEL.DETECTOR_CONFIG", "theirs/config.yaml", "SOLVER.MAX_ITER", 1
    frozen += "DATASETS.TRAIN", scenes, "DATASETS.TEST", scenes, "DATALOADER.NUM_WORKERS", 0
    frozen += "TEST.DETECTIONS_PER_IMAGE", 6, "--batchsize", 2, "--instance", 1, "OUTPUT_DIR", "out"
    assert "MODEL.DETECTOR.CLASSES" in refused(*frozen)
    assert "trained on 2 classes" in refused(*frozen, "MODEL.DETECTOR.CLASSES", "[a, b]")
    succeeds(*frozen, "MODEL.DETECTOR.CLASSES", theirs)
    found, expected = (read_graphs(f"{run}/predictions.jsonl")[0] for run in ("out", trained))
    assert (found.boxes == expected.boxes).all() and len(found.relations) > 0

    with Path("theirs/config.yaml").open("a") as config:
        config.write(f"MODEL.DETECTOR.CLASSES: {theirs}")
    predict = Predictor.load("out/model_final.pth", detector=weights, min_object_score=0.001)
    assert (predict(found.photo_path).boxes[:6] == expected.boxes).all()


def test_their_photo_size_holds_where_their_model_is_the_configs_own(theirs, scenes):
    frozen = "MODEL.TRAINING", "relations", "MODEL.WEIGHTS", "theirs/model.pth"
    frozen += "MODEL.DETECTOR_CONFIG", "theirs/config.yaml", "MODEL.DETECTOR.CLASSES", theirs
    succeeds("--config-file", "configs/demo.yaml", *frozen, *STILL, "DATASETS.TRAIN", scenes)
    final = Checkpoint.load(Path("out/model_final.pth"))
    assert final.config["INPUT.MIN_SIZE_TEST"] == final.overrides["INPUT.MIN_SIZE_TEST"] == 64


def test_a_later_detectron2s_switch_is_not_ignored(theirs):
    path = Path("theirs/config.yaml")
    path.write_text(path.read_text().replace("USE_FED_LOSS: false", "USE_SIGMOID_CE: true"))
    with pytest.raises(InputError, match="USE_SIGMOID_CE"):
        detectron2_config(str(path))


def test_the_zoo_needs_no_pkg_resources(monkeypatch):
    monkeypatch.setitem(sys.modules, "pkg_resources", None)
    for name in "detectron2.model_zoo", "detectron2.model_zoo.model_zoo":
        monkeypatch.delitem(sys.modules, name, raising=False)
    cfg = detectron2_config("COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml")
    assert cfg.MODEL.WEIGHTS.endswith("137849458/model_final_280758.pkl")


@pytest.mark.parametrize("training", ["boxes", "relations"])
def test_a_hub_detector_serves_under_the_relation_stage(tiny, scenes, training):
    graphs = read_graphs(scenes)
    names = Vocabulary(("Horse", "dining_table", "person", *"abc"), graphs.vocabulary.predicates)
    write_graphs("named.jsonl", replace(graphs, vocabulary=names))
    hub = "MODEL.DETECTOR.NAME", "hub", "MODEL.DETECTOR.MODEL", write_detector(Path("d"))
    data = "DATASETS.TRAIN", "named.jsonl", "DATASETS.TEST", "named.jsonl", "SOLVER.MAX_ITER", 1
    succeeds(*tiny, *hub, *data, "MODEL.TRAINING", training, "OUTPUT_DIR", "out")
    line = read_lines("out/predictions.jsonl")[0]
    again = Predictor.load("out/model_final.pth")(graphs[0].photo_path)
    assert again.label_names() == [item["label"] for item in line["objects"]]
    assert {*again.label_names()} <= {*names.objects[:3]} and len(again.relations) > 0
