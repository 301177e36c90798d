import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, random_boxes, read_lines, record, refused, succeeds, write_lines

from sgg.checkpoint import Checkpoint
from sgg.config import load_config
from tools.experiments import ablation
from tools.experiments.adjustment_curve import STRENGTHS, curve, plot
from tools.experiments.held_out import HeldOut
from tools.experiments.pair_recall import pair_recall


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Graphs with neither photos nor sizes, whose predicates follow from the boxes."""
    folder, random = tmp_path_factory.mktemp("boxes"), np.random.default_rng(0)

    def line(number):
        boxes = random_boxes(random, 3)
        side = "left of" if boxes[0, ::2].sum() < boxes[1, ::2].sum() else "right of"
        return record(
            str(number), zip(("cat", "dog", "mat"), boxes.tolist(), strict=True), [(0, side, 1)]
        )

    for split, count in ("train", 200), ("val", 40):
        write_lines(folder / f"{split}.jsonl", map(line, range(count)))
    return folder


def arguments(data):
    sources = "DATASETS.TRAIN", data / "train.jsonl", "DATASETS.TEST", data / "val.jsonl"
    return "--config-file", "configs/sgg_boxes.yaml", *sources, "MODEL.RELATION.DIM", 32


@pytest.fixture(scope="module")
def run(data):
    succeeds(
        *arguments(data), "SOLVER.MAX_ITER", 80, "SOLVER.BASE_LR", 0.01, "OUTPUT_DIR", data / "run"
    )
    return data / "run"


def metrics(folder):
    return json.loads(Path(folder, "metrics_test.json").read_text())["predcls"]["metrics"]


def test_boxes_alone_beat_the_frequency_table_which_needs_no_training(data, run):
    succeeds(*arguments(data), "--inference", "--use_freq_prior", "--visualize", "--instance", 30)
    counted = Path("output/sgg_boxes/freq_prior")
    assert metrics(run)["R@20"] >= 90 and 30 < metrics(counted)["R@20"] < 70
    assert (counted / "visualize/index.html").exists()
    for predicted, true in zip(
        *map(read_lines, (run / "predictions.jsonl", data / "val.jsonl")), strict=True
    ):
        assert [o["box"] for o in predicted["objects"]] == [o["box"] for o in true["objects"]]


def test_the_frequency_table_on_a_trained_run_keeps_that_runs_results(tiny):
    succeeds(*tiny, "SOLVER.MAX_ITER", 1, "--algorithm", "sg_imp")
    folder = Path("output/demo/sg_imp")
    learnt = (folder / "predictions_predcls.jsonl").read_text()
    test = "--config-file", "configs/demo.yaml", "--inference"
    assert "Evaluating the frequency table" in succeeds(*test, "--use_freq_prior")
    assert (folder / "predictions_predcls.jsonl").read_text() != learnt
    assert (folder / "earlier/1/predictions_predcls.jsonl").read_text() == learnt
    assert "Evaluating sg_imp" in succeeds(*test)
    assert (folder / "predictions_predcls.jsonl").read_text() == learnt


@pytest.mark.parametrize("training", ["stepwise", "joint"])
def test_the_frequency_table_trains_only_a_detector(tiny, training):
    succeeds(*tiny, "--use_freq_prior", "SOLVER.MAX_ITER", 1, "MODEL.TRAINING", training)
    weights = Checkpoint.load(Path("output/demo/freq_prior/model_final.pth")).model
    assert {name.split(".")[0] for name in weights} == {"detector"}
    assert metrics("output/demo/freq_prior")["R@100"] > 0


def test_mistakes_with_boxes(data, run, tiny):
    weights = "--inference", "MODEL.WEIGHTS", run / "model_final.pth"
    assert "trained with MODEL.RELATION.DIM 32" in refused(*tiny, *weights, "MODEL.RELATION.DIM", 8)
    assert "sgg_boxes.yaml needs no photos" in refused(*tiny, "DATASETS.TRAIN", data / "val.jsonl")
    assert "two by two" in refused(*arguments(data), "MODEL.RELATION.MIRRORED", "(left of,)")
    crowd = write_lines(Path("crowd.jsonl"), [record("a", [("cat", [0, 0, 9, 9])] * 1001)])
    assert "crowd.jsonl, line 1: 1,001 objects" in refused(
        *arguments(data), "DATASETS.TRAIN", crowd
    )


def test_the_tools_agree_with_the_run(data, run):
    held_out = HeldOut(run / "model_final.pth", str(data / "val.jsonl"))
    points = curve(held_out, "predcls", STRENGTHS)
    assert points[0]["R@50"] == pytest.approx(metrics(run)["R@50"])
    plot(points, "predcls", Path("curve.png"))
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")
    assert pair_recall(held_out, "predcls") == (40, 40)
    assert pair_recall(held_out, "predcls", more_objects_than=3) == (0, 0)


def test_held_out_detections_score_as_the_run_did(trained, scenes):
    held_out = HeldOut(trained / "model_final.pth", str(scenes))
    for task in held_out.nodes:
        stored = json.loads((trained / "metrics_test.json").read_text())[task]["metrics"]
        found = held_out.score(task)
        assert found["SGGen+@50"] == pytest.approx(stored["SGGen+@50"], abs=0.01)


def test_every_variant_of_the_ablation_trains_and_gets_a_row(data, capsys):
    options = "--steps", "1", "--seeds", "1", "--jobs", "1", "--set", "MODEL.RELATION.DIM 8"
    assert ablation.main(["--boxes", str(data), *options, "--only", *ablation.STUDIES]) == 0
    rows = [line for line in capsys.readouterr().out.splitlines() if " | 1 | " in line]
    assert len(rows) == len(ablation.VARIANTS)


def test_the_frequency_table_is_counted_again_on_other_data(data):
    succeeds(*arguments(data), "--inference", "--use_freq_prior")
    other = "--inference", "--use_freq_prior", "DATASETS.TRAIN", data / "val.jsonl"
    assert "40 images, 120 objects" in succeeds(*arguments(data), *other)


def test_a_run_that_only_counted_has_nothing_to_resume(data):
    counting = *arguments(data), "--use_freq_prior"
    succeeds(*counting)
    assert "no steps to resume; --inference evaluates it" in refused(*counting, "--resume")
    assert "Evaluating the frequency table" in succeeds(*counting[:2], "--inference")


def test_other_ways_of_scoring_lose_nothing_of_a_run(data, run):
    shutil.copytree(run, "run")
    own, before = (*arguments(data), "OUTPUT_DIR", "run"), metrics("run")
    assert "FREQUENCY_ONLY False; it cannot change" in refused(*own, "--resume", "--use_freq_prior")
    succeeds(*own, "--inference", "TEST.LOGIT_ADJUSTMENT", 1)
    assert metrics("run/earlier/1") == before


def test_forbidding_flips_turns_the_chiral_encoder_off_unless_it_is_asked_for():
    def chiral(*more):
        path = ROOT / "configs/sgg_boxes.yaml"
        return load_config(path, dict([("INPUT.RANDOM_FLIP", "none"), *more])).MODEL.RELATION.CHIRAL

    assert not chiral() and chiral(("MODEL.RELATION.CHIRAL", True))
