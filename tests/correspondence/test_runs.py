"""Training and evaluating correspondence models from the command line."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, refused, succeeds
from toy_objects import toy, write_photos

from sgg.checkpoint import Checkpoint
from sgg.config import flatten
from sgg.config.keys import TRAINING_DEFAULTS
from sgg.correspondence import Transfer
from sgg.correspondence.data.photo_sets import build_quartets, models, scoring_set
from sgg.correspondence.flow_experiment import DEFAULTS, correspondence_config

CONFIG = ROOT / "configs/correspondence.yaml"


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    home = tmp_path_factory.mktemp("lorries")
    (home / "meshes").mkdir()
    for seed in range(2):
        toy(seed).export(home / f"meshes/{seed}.obj")
    return {
        "DATASETS.MESHES": home / "meshes",
        "DATASETS.TRAIN": write_photos(home / "train", 8, seed=0),
        "DATASETS.VAL": "",
        "DATASETS.TEST": write_photos(home / "test", 4, seed=1),
        "MODEL.FLOW.WIDTH": 32,
        "RETRIEVAL.STRETCHES": 1,
        "RETRIEVAL.ELEVATIONS": 10,
        "SOLVER.IMS_PER_BATCH": 2,
        "SOLVER.MAX_ITER": 4,
        "SOLVER.IMITATION_FACTOR": 0.5,
        "SOLVER.CHECKPOINT_PERIOD": 2,
        "TEST.RENDERED_PAIRS": 4,
    }


def command(settings, config=CONFIG):
    return ["--config-file", config, *(word for pair in settings.items() for word in pair)]


@pytest.fixture(scope="module")
def finished(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    every_loss = {"LOSS.TWO_CYCLE": 1, "LOSS.THREE_CYCLE": 1}
    validated = {"DATASETS.VAL": f"{settings['DATASETS.TRAIN']}:1-2", "OUTPUT_DIR": folder}
    succeeds(*command(settings | every_loss | validated), "--visualize")
    return folder


def test_a_run_leaves_checkpoints_a_board_a_report_and_pictures(finished):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    assert Checkpoint.load(finished / "imitation/model_final.pth").step == 2
    assert Checkpoint.load(finished / "model_best.pth").step == 4
    tags = EventAccumulator(str(finished / "tensorboard")).Reload().Tags()
    losses = {f"loss_{n}_cycle" for n in ("two", "three", "four")} | {"loss_matchability"}
    assert losses | {"validation/PCK"} <= set(tags["scalars"])
    assert set(tags["images"]) == {"quartets", "transfer"}
    assert json.loads((finished / "metrics_test.json").read_text())["keypoints"]["images"] == 4
    assert len(list(finished.glob("visualize/*.jpg"))) == 4


def test_a_resumed_run_ends_with_the_same_weights(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    succeeds("--config-file", CONFIG, "--resume", 2, "OUTPUT_DIR", folder, "DATASETS.TEST", "")
    whole, resumed = (Checkpoint.load(one / "model_final.pth").model for one in (finished, folder))
    assert (folder / "earlier/1/model_final.pth").exists()
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_inference_repeats_the_runs_report(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    (folder / "metrics_test.json").unlink()
    succeeds("--config-file", CONFIG, "--inference", "OUTPUT_DIR", folder)
    assert len({(one / "metrics_test.json").read_text() for one in (folder, finished)}) == 1


def test_a_short_run_lowers_the_error_on_unseen_pairs(settings, tmp_path):
    photos = shutil.copytree(settings["DATASETS.TRAIN"], tmp_path / "photos")
    for keypoints in photos.glob("*.csv"):
        keypoints.write_text("training must not read this")
    longer = {"SOLVER.MAX_ITER": 150, "SOLVER.IMITATION_FACTOR": 0.01, "SOLVER.BASE_LR": 0.004}
    longer |= {"SOLVER.CHECKPOINT_PERIOD": 999, "QUARTETS.CUT_OUT": 0, "DATASETS.TRAIN": photos}
    succeeds(*command(settings | longer | {"DATASETS.TEST": ""}))
    cfg = correspondence_config(CONFIG, settings)
    unseen = build_quartets(cfg, scoring_set(cfg, "TEST").photos, models(cfg), 128)
    quartets = [unseen((seed % 4, seed)) for seed in range(24)]

    def error(warp_of):
        misses = [(warp_of(q) - q.flow)[:, q.matchable] for q in quartets]
        return np.linalg.norm(np.hstack(misses), axis=0).mean()

    def error_of(name):
        transfer = Transfer.load(tmp_path / "output/correspondence/cycles" / name)
        return error(lambda q: transfer.warp(q.pictures["r1"], q.pictures["r2"]).flow)

    before = min(error_of("imitation/model_final.pth"), error(lambda _: 0))
    assert error_of("model_final.pth") < before


def test_a_dinov2_checkpoint_stands_alone_and_its_encoder_stays_frozen(settings, tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    shape = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    (encoder := Dinov2Model(shape)).save_pretrained(tmp_path / "encoder")
    own = {"MODEL.FLOW.PRETRAINED": tmp_path / "encoder", "MODEL.FLOW.INPUT_SIZE": 56}
    arguments = command(
        settings | own | {"DATASETS.TEST": ""}, "configs/correspondence_dinov2.yaml"
    )
    assert "multiple of 14" in refused(*arguments, "MODEL.FLOW.INPUT_SIZE", 60)
    succeeds(*arguments, "SOLVER.IMITATION_FACTOR", 0)
    shutil.rmtree(tmp_path / "encoder")
    assert "MODEL.FLOW.PRETRAINED: cannot load" in refused(*arguments)
    network = Transfer.load("output/correspondence_dinov2/cycles/model_final.pth").network
    stored = network.encoder.model.state_dict()
    assert all(torch.equal(stored[name], x) for name, x in encoder.state_dict().items())
    assert network.refine[-1].weight.abs().sum() > 0


def test_transfer_needs_neither_detectron2_nor_the_extra(finished, settings):
    hidden = ["detectron2", "cv2", "trimesh", "transformers"]
    script = f"import sys, sgg.cli; sys.modules |= dict.fromkeys({hidden}); exit(sgg.cli.main())"
    photos = settings["DATASETS.TEST"]
    arguments = ["transfer", photos / "0.png", photos / "0.csv", photos, "--out", "out"]
    arguments += ["--weights", finished / "model_final.pth"]
    run = subprocess.run(
        [
            sys.executable,
            "-c",
            f"import sys; sys.path.insert(0, {str(ROOT)!r}); {script}",
            *arguments,
        ],
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (0, "")
    assert "3 keypoints carried to 4 photos" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["DATASETS.TRAIN", "empty"], "DATASETS.TRAIN: empty: holds no photo"),
        (["DATASETS.MESHES", "empty"], "DATASETS.MESHES: empty: holds no mesh"),
        (["DATASETS.MESHES", "broken"], "broken/a.obj: not a usable mesh"),
        (["DATASETS.TRAIN", "broken"], "broken/a.jpg: not an image"),
        (["DATASETS.TRAIN", "broken:1-2"], "the range must lie within 1-1"),
        (["DATASETS.TRAIN", "nowhere"], "nowhere: no such file or folder"),
        (["DATASETS.TEST", "broken"], "broken/a.jpg: no a.csv or .mat"),
        (["--instance", 1], "needs two photos"),
        (["MODEL.FLOW.ENCODER", "vgg"], "must be paper or dinov2"),
        (["RETRIEVAL.STRETCHES", "()"], "needs at least one value"),
        (["--algorithm", "sg_grcnn"], "has no relation head"),
        (["--resume"], "no run to resume"),
        (["--inference"], "no checkpoint to evaluate"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(settings, arguments, message, tmp_path):
    for name in "empty", "broken":
        (tmp_path / name).mkdir()
    for name in "a.obj", "a.jpg":
        (tmp_path / "broken" / name).write_text("words")
    assert message in refused(*command(settings), *arguments)
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize("module", ["cv2", "trimesh"])
def test_a_missing_library_names_the_extra(settings, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert re.search(rf"needs `{module}`.*\[correspondence\]", refused(*command(settings)))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (("MODEL.FLOW.WIDTH", 64), "trained with MODEL.FLOW.WIDTH 32"),
        (("SOLVER.OPTIMIZER", "SGD"), "trained with SOLVER.OPTIMIZER AdamW; it cannot change"),
        (("SOLVER.MAX_ITER", 3), "already past step 3"),
    ],
)
def test_resuming_refuses_another_run(finished, setting, message):
    assert message in refused("--config-file", CONFIG, "--resume", "OUTPUT_DIR", finished, *setting)


def test_every_added_key_is_documented():
    documented = set(re.findall(r"`([A-Z_.]+)`", (ROOT / "docs/correspondence.md").read_text()))
    assert flatten(DEFAULTS).keys() - TRAINING_DEFAULTS.keys() <= documented
