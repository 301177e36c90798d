"""Training and evaluation through the command, as users run them."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, read_lines, refused, succeeds, write_lines
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from vg150_fixture import write_vg150

from sgg import GraphSet, read_graphs, write_graphs
from sgg.checkpoint import Checkpoint
from sgg.config import load_config
from sgg.core.images import load_photo
from sgg.core.masks import decode_mask
from sgg.data.sampler import Draw
from sgg.data.training_samples import TrainingSamples
from sgg.modeling import Priors

NARROW_RES101 = [
    *("MODEL.RESNETS.WIDTH_PER_GROUP", 2, "MODEL.RESNETS.RES2_OUT_CHANNELS", 8),
    *("MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE", 8, "MODEL.RPN.POST_NMS_TOPK_TEST", 8),
    *("INPUT.MIN_SIZE_TRAIN", "(64,)", "INPUT.MIN_SIZE_TEST", 64, "DATALOADER.NUM_WORKERS", 2),
    *("SOLVER.MAX_ITER", 2, "SOLVER.IMS_PER_BATCH", 2, "MODEL.WEIGHTS", ""),
]


def infer(trained, out, *arguments):
    weights = "MODEL.WEIGHTS", trained / "model_final.pth"
    return succeeds(*arguments, "--inference", *weights, "OUTPUT_DIR", out)


def drawn(cfg, graphs, seed):
    return TrainingSamples(cfg, graphs, Priors.count(graphs).mirrored)([Draw(0, seed)])[0]


def editable(scenes, folder):
    shutil.copytree(scenes.parent, folder)
    return folder / scenes.name, read_lines(scenes)


def test_a_run_leaves_reports_predictions_pictures_and_curves(trained, scenes, tmp_path):
    reports = json.loads((trained / "metrics_test.json").read_text())
    assert list(reports) == ["sgdet", "sgcls", "predcls", "detection"]
    assert {"AP", "AP50"} <= reports["detection"]["metrics"].keys()
    note = f"6 of the 6 images of {scenes} were trained on, so the scores flatter the model"
    for task, file in ("sgdet", "predictions.jsonl"), ("predcls", "predictions_predcls.jsonl"):
        succeeds("evaluate", scenes, trained / file, "--train", scenes, "--json", "again.json")
        assert json.loads(Path("again.json").read_text()) | {"notes": [note]} == reports[task] | {
            "notes": reports[task]["notes"][-1:]
        }
    graph = read_graphs(trained / "predictions.jsonl")[0]
    assert decode_mask(graph, 0, load_photo(graph).size).shape == (288, 384)
    assert len(list((trained / "visualize").glob("0005.*"))) == 4
    log = (trained / "log.txt").read_text()
    assert re.search(r"=sgdet\(motif\)=+\nsgdet-recall@20: 0\.\d{4}\n.*\n.*\n=+sgdet\(IMP\)", log)
    board = EventAccumulator(str(trained / "tensorboard")).Reload().Tags()
    assert {"total_loss", "loss_repn", "loss_mask"} <= set(board["scalars"]) and board["images"]


@pytest.mark.parametrize("storage", ["jpeg", "imdb"])
def test_the_three_res101_commands_run_one_after_the_other_on_vg150(tmp_path, storage):
    write_vg150(tmp_path / "data/vg", storage)
    step = "--config-file", "configs/sgg_res101_step.yaml"
    assert "no trained detector" in refused(*step, *NARROW_RES101)
    log = succeeds("--config-file", "configs/faster_rcnn_res101.yaml", *NARROW_RES101)
    assert "left out of training: 2 empty boxes, 2 self-relations" in log
    succeeds(*step, "--algorithm", "sg_grcnn", *NARROW_RES101)
    log = succeeds(*step, "--inference", "--visualize")
    assert "Evaluating sg_grcnn of output/sgg_res101_step/sg_grcnn/model_final.pth" in log
    run = tmp_path / "output/sgg_res101_step/sg_grcnn"
    assert [line["id"] for line in read_lines(run / "predictions.jsonl")] == ["5", "6"]
    assert (run / "visualize/6.graph.svg").exists()
    detector = Checkpoint.load(tmp_path / "output/faster_rcnn_res101/detector/model_final.pth")
    both = Checkpoint.load(run / "model_final.pth")
    assert all(both.model[name].equal(weights) for name, weights in detector.model.items())

    succeeds("--config-file", "configs/sgg_res101_joint.yaml", "--session", 3, *NARROW_RES101)
    reports = json.loads(Path("output/sgg_res101_joint/sg_grcnn_3/metrics_test.json").read_text())
    assert reports["predcls"]["images"] == 2


def test_results_do_not_depend_on_the_batch_size(trained, tiny, scenes, tmp_path):
    path, lines = editable(scenes, tmp_path / "data")
    photo = path.parent / lines[1]["image"]
    Image.open(photo).crop((0, 0, 500, 288)).save(photo)
    lines[1]["width"] = 500  # a batch of equal sizes would need no padding
    for size in (1, 5):
        infer(
            trained,
            f"out{size}",
            *tiny,
            "--batchsize",
            size,
            "DATASETS.TEST",
            write_lines(path, lines),
        )
    for name in ("predictions.jsonl", "predictions_sgcls.jsonl", "predictions_predcls.jsonl"):
        one, five = (read_graphs(Path(out, name)) for out in ("out1", "out5"))
        assert np.array_equal(one.boxes, five.boxes) and len(one.relations) > 0
        for first, second in zip(one, five, strict=True):
            scores = [
                dict(zip(map(tuple, g.relations), g.relation_scores, strict=True))
                for g in (first, second)
            ]
            assert scores[0] == pytest.approx(scores[1], rel=1e-4)


def test_shuffling_the_truth_changes_only_predcls(trained, tiny, scenes, tmp_path):
    graphs = read_graphs(scenes)
    labels = np.random.default_rng(0).permutation(graphs.labels)
    write_graphs(
        "shuffled.jsonl", replace(graphs, labels=labels, relations=graphs.relations[:, [1, 0, 2]])
    )
    infer(trained, "a", *tiny)
    infer(trained, "b", *tiny, "DATASETS.TEST", "shuffled.jsonl")
    for name, same in (
        ("predictions", True),
        ("predictions_sgcls", True),
        ("predictions_predcls", False),
    ):
        assert (read_lines(f"a/{name}.jsonl") == read_lines(f"b/{name}.jsonl")) == same


@pytest.mark.parametrize(
    ("setting", "objects"),
    [(("MODEL.ROI_HEADS.SCORE_THRESH_TEST", 1), 0), (("TEST.DETECTIONS_PER_IMAGE", 1), 1)],
)
def test_no_detection_or_one_scores_zero(tiny, setting, objects):
    succeeds(
        *tiny, *setting, "--visualize", "--instance", 2, "SOLVER.MAX_ITER", 1, "OUTPUT_DIR", "out"
    )
    assert [len(line["objects"]) for line in read_lines("out/predictions.jsonl")] == [objects] * 2
    assert json.loads(Path("out/metrics_test.json").read_text())["sgdet"]["metrics"]["R@100"] == 0


def test_flawed_data_trains_and_evaluation_drops_no_image(tiny, scenes, tmp_path):
    path, lines = editable(scenes, tmp_path / "data")
    (path.parent / lines[0]["image"]).write_bytes(b"\x89PNG corrupt")
    (path.parent / lines[1]["image"]).unlink()
    lines[2]["objects"][0]["box"] = [5, 5, 5, 5]
    lines[3] |= {"objects": [], "relations": []}
    lines[4]["relations"] = [{"subject": 0, "predicate": "On", "object": 0}]
    lines[5]["objects"][0]["label"] = "unicorn"
    write_lines(path, lines)
    train = write_lines(path.with_name("train.jsonl"), lines[:5])
    log = succeeds(*tiny, "DATASETS.TRAIN", train, "DATASETS.TEST", path, "OUTPUT_DIR", "out")
    assert "left out of training: 1 empty box, 1 self-relation, 1 missing photo" in log
    assert "Unusable images left out of training: 1" in log
    report = json.loads(Path("out/metrics_test.json").read_text())["predcls"]
    assert (report["images"], report["images_without_prediction"]) == (5, 2)
    assert read_lines("out/predictions_predcls.jsonl")[-1]["objects"][0]["label"] == "unicorn"


def test_a_checkpoint_brings_its_own_model_and_refuses_what_contradicts_it(trained, tiny, scenes):
    test = *tiny, "--inference", "MODEL.WEIGHTS", trained / "model_final.pth"
    assert "trained with MODEL.PIXEL_STD" in refused(*test, "MODEL.PIXEL_STD", "[1.0, 1.0, 1.0]")
    log = succeeds(*test, "--config-file", "configs/sgg_boxes.yaml", "OUTPUT_DIR", "out")
    assert "its own model settings replace the config's" in log
    assert (
        read_graphs("out/predictions.jsonl")[0].triplets()
        == read_graphs(trained / "predictions.jsonl")[0].triplets()
    )
    graphs = read_graphs(scenes)
    write_graphs(
        "other.jsonl",
        replace(graphs, vocabulary=replace(graphs.vocabulary, objects=tuple("abcdef"))),
    )
    assert "has none of its object classes" in refused(*test, "DATASETS.TEST", "other.jsonl")
    frozen = "MODEL.TRAINING", "relations", "MODEL.WEIGHTS", trained / "model_final.pth"
    both = "DATASETS.TRAIN", "other.jsonl", "DATASETS.TEST", "other.jsonl"
    assert "vocabulary lacks" in refused(*tiny, *frozen, *both)


def test_stepwise_training_with_a_cache_that_cannot_go_stale(tiny, scenes, tmp_path):
    path, lines = editable(scenes, tmp_path / "data")
    common = (
        *tiny,
        "MODEL.RELATION.CACHE_DIR",
        tmp_path / "cache",
        "DATASETS.TRAIN",
        path,
        "DATASETS.TEST",
        "()",
    )
    common += "INPUT.RANDOM_FLIP", "none", "SOLVER.MAX_ITER", 3
    log = succeeds(*common, "MODEL.TRAINING", "stepwise", "OUTPUT_DIR", "both")
    assert log.count("Recall ceiling: ") == 1
    assert log.rindex("detector step") < log.index("Recall ceiling") < log.index("relations step")

    def entries():
        return {entry: entry.stat().st_mtime_ns for entry in Path("cache").glob("*/*")}

    def relations(weights):
        succeeds(
            *common, "MODEL.TRAINING", "relations", "MODEL.WEIGHTS", weights, "OUTPUT_DIR", "out"
        )
        return Checkpoint.load(Path("out/model_final.pth")).model

    first, at_once = entries(), Checkpoint.load(Path("both/model_final.pth")).model
    torch.testing.assert_close(relations("both/detector/model_final.pth"), at_once, rtol=0, atol=0)
    assert entries() == first and len(first) == 6
    photo = path.parent / lines[0]["image"]
    before = photo.stat()
    Image.open(photo).rotate(1).save(photo)
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    relations("both/detector/model_final.pth")
    assert len(entries()) == 7
    relations("both/detector/checkpoints/step_0000002.pth")
    assert len(entries()) == 13


def test_a_flip_mirrors_boxes_masks_and_predicates_together(scenes):
    cfg, graphs = load_config(ROOT / "configs/demo.yaml"), read_graphs(scenes)
    plain, flipped = (drawn(cfg, graphs, seed) for seed in (0, 1))
    assert flipped.image.equal(plain.image.flip(2)) and flipped.masks.equal(plain.masks.flip(2))
    assert torch.allclose(flipped.boxes[:, [0, 2]], 160 - plain.boxes[:, [2, 0]])
    assert flipped.triplets.equal(plain.triplets)  # which the frequency bias leaves out
    left = graphs.vocabulary.predicates.index("to the left of")
    for sample in plain, flipped:
        subjects, objects = sample.boxes[sample.relations[sample.relations[:, 2] == left, :2].T]
        assert len(subjects) and (subjects[:, 2] < objects[:, 0]).all()
    names = tuple(name for name in graphs.vocabulary.predicates if "right" not in name)
    one_sided = GraphSet.of(graphs).with_vocabulary(replace(graphs.vocabulary, predicates=names))
    assert drawn(cfg, one_sided, 1).image.equal(plain.image)


def test_named_weights_are_scored_as_their_run_scored_them_and_replace_nothing(trained):
    shutil.copytree(trained, "out")
    weights = "MODEL.WEIGHTS", "out/checkpoints/step_0000006.pth"
    succeeds("--config-file", "configs/demo.yaml", "--inference", *weights, "OUTPUT_DIR", "out")
    again, first = (read_graphs(f"{f}/predictions.jsonl") for f in ("out", trained))
    assert np.array_equal(again.relation_scores, first.relation_scores) and len(again) == 6


def test_data_that_would_waste_a_run_is_refused_before_it(tiny, scenes, tmp_path):
    path, lines = editable(scenes, tmp_path / "data")
    folder = path.parent
    assert "no separate splits" in refused(*tiny, "DATASETS.TRAIN", folder, "DATASETS.TEST", folder)
    write_lines(path, [line | {"width": 385} for line in lines])
    assert "most other photos are unusable" in refused(*tiny, "DATASETS.TRAIN", path)
    for item in (item for line in lines for item in line["objects"]):
        item["box"][2:] = [30, 30]
    assert "must be x1, y1, x2, y2" in refused(*tiny, "DATASETS.TEST", write_lines(path, lines))
    assert not Path("output").exists()


def test_a_box_beyond_a_photo_of_unstated_size_costs_only_that_box(scenes):
    graph = replace(read_graphs(scenes)[0], width=0, height=0)
    graph.boxes[0] += 1000
    cfg = load_config(ROOT / "configs/demo.yaml")
    sample = drawn(cfg, GraphSet.of([graph]), 0)
    assert sample.labels.tolist() == graph.labels[1:].tolist()
