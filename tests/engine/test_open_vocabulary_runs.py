import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import ROOT, read_lines, record, refused, succeeds, write_lines
from tiny_hub import write_grounding_dino, write_owl

from sgg import Predictor, read_graphs
from sgg.checkpoint import Checkpoint
from sgg.config import load_config
from sgg.evaluation import evaluate
from sgg.modeling.detectors.open_vocabulary import SHIPPED_RESCORER
from sgg.modeling.detectors.rescoring import Rescorer
from sgg.modeling.heads import RELATION_HEADS
from tools import train_rescorer


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Tiny detectors, in the home folder so that checkpoints can name them."""
    folder = tmp_path_factory.mktemp("home")
    write_owl(folder / "owlvit"), write_owl(folder / "owlv2", "Owlv2")
    write_grounding_dino(folder / "dino", max_text_len=64)
    return folder


@pytest.fixture(autouse=True)
def _at_home(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))


def command(train, test, *more, model="owlvit"):
    data = "DATASETS.TRAIN", train, "DATASETS.TEST", test, "OUTPUT_DIR", "run"
    small = "SOLVER.MAX_ITER", 4, "MODEL.RELATION.DIM", 16, "TEST.DETECTIONS_PER_IMAGE", 12
    detector = "MODEL.DETECTOR.MODEL", f"~/{model}"
    return "--config-file", "configs/sgg_vrd.yaml", *data, *small, *detector, *more


def without_photos(scenes):
    return shutil.copy(scenes, "annotations.jsonl")


def test_training_without_photos_and_testing_with_them(scenes):
    out = succeeds("--visualize", *command(without_photos(scenes), scenes))
    assert "0 of 6 photos found, so training without photos" in out
    assert "relationship R@50" in out and Path("run/visualize/index.html").exists()
    written = Path("run/predictions.jsonl").read_text()
    reports = json.loads(Path("run/metrics_test.json").read_text())
    for name, k in ("sgdet", 1), ("sgdet, k = 70", 70):
        expected = evaluate(
            read_graphs(scenes), read_graphs("run/predictions.jsonl"), "vrd", per_pair=k
        )
        assert (reports[name]["protocol"], reports[name]["per_pair"]) == ("vrd", k)
        assert reports[name]["metrics"]["phrR@50"] == expected.metrics["phrR@50"]
    assert {"sgcls", "predcls", "detection"} < reports.keys()

    # The checkpoint alone knows that it learnt without photos.
    shutil.copy("run/model_final.pth", "model.pth")
    elsewhere = "MODEL.WEIGHTS", "model.pth", "DATASETS.TEST", scenes, "OUTPUT_DIR", "again"
    succeeds("--config-file", "configs/sgg_vrd.yaml", "--inference", *elsewhere)
    assert Path("again/predictions.jsonl").read_text() == written
    photo, first = read_graphs(scenes)[0].photo_path, read_graphs("run/predictions.jsonl")[0]
    graph = Predictor.load("model.pth")(photo)
    assert graph.label_names() == first.label_names() and len(graph.relations)
    succeeds("predict", photo, "--weights", "model.pth", "--out", "out")


def test_classes_that_are_annotated_more_often_score_higher(scenes):
    objects = [("cube", [0, 0, 9, 9]), ("cube", [5, 5, 20, 20]), ("ball", [9, 0, 30, 9])]
    write_lines(Path("train.jsonl"), [record("a", objects, [(0, "on", 2)])])
    succeeds(*command("train.jsonl", ""))
    first = Predictor.load("run/model_final.pth").model
    offsets = dict(zip(first.vocabulary.objects, first.detector.class_offsets, strict=True))
    assert offsets["cube"] > offsets["ball"]

    # Starting from that model, the detector is still prompted with the new data's names.
    shutil.move("run/model_final.pth", "start.pth")
    stored = []
    for start in "", "start.pth":
        succeeds(*command(without_photos(scenes), "", "MODEL.WEIGHTS", start))
        stored.append(Checkpoint.load(Path("run/model_final.pth")).model)
    for name in "detector.zero_shot.name_vectors", "detector.class_offsets":
        assert stored[0][name].equal(stored[1][name])


@pytest.mark.parametrize("model", ["owlvit", "owlv2", "dino"])
def test_photos_are_used_where_they_exist(scenes, model):
    out = succeeds(*command(scenes, scenes, model=model))
    assert "6 of 6 photos found, so training on the photos" in out
    assert any(Path("run/cache").rglob("*.pth"))
    stored = Checkpoint.load(Path("run/model_final.pth")).model
    assert "encoder.appearance.1.weight" in stored and "encoder.union.weight" in stored
    assert stored["head.object_correction.weight"].any()
    for name in "predictions", "predictions_sgcls", "predictions_predcls":
        assert all(line["relations"] for line in read_lines(f"run/{name}.jsonl"))


@pytest.mark.parametrize("head", sorted(RELATION_HEADS))
def test_every_head_trains_on_it(scenes, head):
    succeeds("--instance", 1, *command(scenes, scenes, "MODEL.RELATION.ALGORITHM", head))
    assert read_lines("run/predictions.jsonl")[0]["relations"]


def test_a_rescorer_is_trained_and_serves_only_its_own_detector(scenes, home):
    Path("own.yaml").write_text(
        "_BASE_: sgg_owlvit.yaml\nMODEL:\n  DETECTOR:\n    MODEL: ~/owlvit\n"
    )
    train_rescorer.main(
        [str(scenes), "--config-file", "own.yaml", "--steps", "30", "--out", "r.pth"]
    )
    train = without_photos(scenes)
    assert "not rescored" not in succeeds(*command(train, "", "MODEL.DETECTOR.RESCORER", "r.pth"))
    rescorer = Predictor.load("run/model_final.pth").model.detector.rescorer
    assert rescorer.correction[-1].weight.any() and rescorer.detection_rate.any()
    other = command(train, "", "MODEL.DETECTOR.RESCORER", "r.pth", model="owlv2")
    assert "r.pth: not a rescorer that was trained for this detector" in refused(*other)


def test_the_shipped_rescorer_fits_owlvit():
    stored = torch.load(SHIPPED_RESCORER, weights_only=True)
    del stored["checksum"]
    assert not any(Rescorer(token_dim=768, name_dim=512, wordings=3).load_state_dict(stored))


def test_bad_protocols_are_refused_before_training(scenes):
    assert "vdr" in refused(*command(scenes, scenes, "TEST.PROTOCOL", "vdr"))
    assert "TEST.PER_PAIR" in refused(*command(scenes, scenes, "TEST.PER_PAIR", "[1, 0]"))
    assert not Path("run/model_final.pth").exists()


def test_the_vg150_config_prompts_with_whole_words():
    cfg = load_config(ROOT / "configs/sgg_vg150_owlvit.yaml")
    assert "pant: pants" in cfg.MODEL.DETECTOR.SYNONYMS and cfg.DATASETS.TRAIN == ["vg150_train"]
