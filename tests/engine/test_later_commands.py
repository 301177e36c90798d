"""Commands that meet an earlier run: its results, its checkpoints and its settings."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import refused, succeeds
from tiny_hub import TEXT_DIM, write_text_encoder

from sgg import Predictor, read_graphs
from sgg.checkpoint import Checkpoint

BOXES = "--config-file", "configs/sgg_boxes.yaml", "OUTPUT_DIR", "out"


@pytest.fixture
def one_step(scenes):
    small = "SOLVER.MAX_ITER", 1, "SOLVER.IMS_PER_BATCH", 2, "MODEL.RELATION.DIM", 16
    return *small, "DATASETS.TRAIN", scenes, "DATASETS.TEST", scenes


def images_scored(folder):
    return json.loads(Path(folder, "metrics_test.json").read_text())["predcls"]["images"]


def test_resuming_a_finished_run_replaces_no_result(one_step):
    succeeds(*BOXES, *one_step)
    succeeds(*BOXES, "--resume")
    assert not Path("out/earlier").exists()
    succeeds(*BOXES, "--resume", "--instance", 2)
    assert (images_scored("out/earlier/1"), images_scored("out")) == (6, 2)


def test_drawing_the_same_results_again_keeps_a_users_file(one_step):
    succeeds(*BOXES, *one_step, "--visualize", "--instance", 1)
    Path("out/visualize/notes.txt").write_text("mine")
    succeeds(*BOXES, "--inference", "--visualize", "--instance", 1)
    assert [path.read_text() for path in Path("out").rglob("notes.txt")] == ["mine"]


def test_a_resumed_run_trains_the_same_weights(one_step):
    succeeds(*BOXES, *one_step, "SOLVER.TRAINABLE", "[head.]")
    further = "--resume", "SOLVER.MAX_ITER", 2
    assert "it cannot change" in refused(*BOXES, *further, "SOLVER.TRAINABLE", "[repn.]")
    succeeds(*BOXES, *further)


def test_a_checkpoint_without_a_detector_cannot_stand_for_one(one_step, tiny):
    succeeds(*BOXES, *one_step, "DATASETS.TEST", "()")
    start = *tiny, "MODEL.WEIGHTS", "out/model_final.pth", "MODEL.TRAINING"
    assert "holds no detector" in refused(*start, "relations")
    assert "holds no detector" in refused(*start, "detector", "--inference")


def test_the_frequency_table_takes_a_detector_that_an_override_trained(tiny):
    quick = *tiny, "SOLVER.MAX_ITER", 1, "--instance", 1, "OUTPUT_DIR", "out"
    succeeds(*quick, "MODEL.TRAINING", "detector")
    succeeds(*quick, "--inference", "--use_freq_prior")
    assert images_scored("out") == 1


def test_another_kind_of_checkpoint_starts_no_run(tiny):
    Checkpoint({}, {}, {"network": {}}).save(Path("flow.pth"))
    assert "not a scene-graph checkpoint" in refused(*tiny, "MODEL.WEIGHTS", "flow.pth")


def test_a_mask_protocol_scores_given_objects_as_a_box_protocol_does(trained, tiny):
    def reports(protocol):
        test = "--inference", "MODEL.WEIGHTS", trained / "model_final.pth", "--instance", 2
        succeeds(*tiny, *test, "TEST.PROTOCOL", protocol, "OUTPUT_DIR", protocol)
        return json.loads(Path(protocol, "metrics_test.json").read_text())

    masks, boxes = reports("psg_strict"), reports("strict")
    assert masks["predcls"]["metrics"]["R@100"] == boxes["predcls"]["metrics"]["R@100"] > 0
    assert masks["sgdet"]["images"] == 2


def test_a_mistyped_algorithm_is_named_before_anything_is_read_or_written():
    for mode in (), ("--inference",):
        assert "sg_imp" in refused("--config-file", "demo.yaml", "--algorithm", "sg_inp", *mode)
    assert not Path("output").exists()


def test_a_run_with_a_plug_ins_key_asks_for_the_plug_in(one_step):
    succeeds(*BOXES, *one_step, "DATASETS.TEST", "()")
    with Path("out/run_overrides.yaml").open("a") as overrides:
        overrides.write("MODEL.MINE.DEPTH: 2\n")
    assert "--plugin" in refused(*BOXES, "--resume")


def test_a_checkpoint_in_its_run_finds_the_folders_that_it_does_not_name(one_step, scenes):
    encoder = write_text_encoder(Path("private/encoder")).absolute()
    text = "--config-file", "configs/sgg_open_vocabulary.yaml", "OUTPUT_DIR", "out"
    text += "MODEL.RELATION.TEXT.ENCODER", encoder, "MODEL.RELATION.TEXT.DIM", TEXT_DIM
    succeeds(*text, *one_step, "DATASETS.TEST", "()")
    shutil.copy("out/model_final.pth", "published.pth")
    assert b"private" not in Path("published.pth").read_bytes()
    graph = read_graphs(scenes)[0]
    new_names = tuple(f"big {name}" for name in graph.vocabulary.objects)
    graph = replace(graph, vocabulary=replace(graph.vocabulary, objects=new_names))
    assert len(Predictor.load("out/model_final.pth")(boxes=graph).relations) > 0


def test_another_configs_run_gives_only_its_detector_whatever_its_device(tiny, trained):
    Path("theirs.yaml").write_text(f"MODEL: {{DEVICE: 'cuda:99'}}\nOUTPUT_DIR: {trained}")
    frozen = "MODEL.TRAINING", "relations", "MODEL.DETECTOR_CONFIG", Path("theirs.yaml").absolute()
    log = succeeds(*tiny, *frozen, "SOLVER.MAX_ITER", 1, "DATASETS.TEST", "()")
    fresh = log.partition("new layers in: ")[2].splitlines()[0]
    assert "head.predicate_classifier" in fresh and "repn" in fresh and "backbone" not in fresh
