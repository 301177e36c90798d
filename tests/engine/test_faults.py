"""Kills, full disks, divergence and bad checkpoints."""

import errno
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import torch
from helpers import ROOT, refused, sgg, succeeds
from small_models import PRIORS

from sgg import read_graphs, write_graphs
from sgg.checkpoint import Checkpoint
from sgg.config import load_config
from sgg.data.sampler import Batches
from sgg.engine.run_folder import RunFolder
from sgg.engine.scorer import Scorer
from sgg.engine.starting_weights import initialise
from sgg.modeling import build_model

DEMO = "--config-file", "configs/demo.yaml"
KILLED_WHILE_SAVING = """
import os, signal, sys
from sgg.cli import main
from sgg.core import files

def fsync(descriptor):
    if os.path.exists("out/checkpoints/step_0000002.pth"):
        os.ftruncate(descriptor, 1000)
        os.kill(os.getpid(), signal.SIGKILL)

files.os.fsync = fsync
main(sys.argv[1:])
"""


def weights(folder, name="model_final.pth"):
    return Checkpoint.load(Path(folder, name)).model


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def test_a_run_killed_while_saving_resumes_to_the_same_weights(trained, tiny):
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, *tiny, "OUTPUT_DIR", "out"]
    killed = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True
    )
    assert (killed.returncode, killed.stderr) == (-9, b"")
    log = succeeds(*DEMO, "--resume", "OUTPUT_DIR", "out", "DATALOADER.NUM_WORKERS", 2)
    assert "step_0000002.pth" in log
    assert_same_weights("out", trained)
    assert not list(Path("out").rglob("*.partial"))


@pytest.mark.parametrize("lost", ["*/step_*[46].pth", "*/step_*", "**/step_*[46].pth", "**/step_*"])
def test_a_stepwise_run_resumes_in_either_stage(tiny, lost):
    stepwise = *tiny, "MODEL.TRAINING", "stepwise", "DATASETS.TEST", "()", "SOLVER.MAX_ITER", 4
    succeeds(*stepwise, "OUTPUT_DIR", "whole")
    shutil.copytree("whole", "broken")
    patterns = [lost, "model_final.pth"] + ["*/step_*", "*/model_final.pth"] * lost.startswith("**")
    for path in {path for pattern in patterns for path in Path("broken").glob(pattern)}:
        path.unlink()
    succeeds(*DEMO, "--resume", "OUTPUT_DIR", "broken")
    assert_same_weights("broken", "whole")


def test_no_new_run_destroys_a_checkpoint(trained, tiny):
    shutil.copytree(trained, "out")
    old = {path.read_bytes() for path in Path("out").rglob("*.pth")}
    succeeds(*DEMO, "--resume", 2, "OUTPUT_DIR", "out", "SOLVER.BASE_LR", 0.01)
    succeeds(*tiny, "SEED", 5, "SOLVER.MAX_ITER", 1, "OUTPUT_DIR", "out")
    assert old < {path.read_bytes() for path in Path("out").rglob("*.pth")}
    assert RunFolder(Path("out")).steps() == [1]
    with RunFolder(Path("out")).locked():
        assert "another run is training here" in refused(*tiny, "OUTPUT_DIR", "out")


def test_resuming_on_other_data_or_another_model_is_refused(trained, scenes):
    shutil.copytree(trained, "out")
    graphs, resume = read_graphs(scenes), (*DEMO, "--resume", "OUTPUT_DIR", "out")
    names = replace(graphs.vocabulary, predicates=("a", *graphs.vocabulary.predicates[1:]))
    write_graphs("other.jsonl", replace(graphs, vocabulary=names))
    assert "its vocabulary is not" in refused(*resume, "DATASETS.TRAIN", "other.jsonl")
    assert "trained with MODEL.RELATION.DIM 64" in refused(*resume, "MODEL.RELATION.DIM", 8)
    assert "the run has steps: 2, 4, 6" in refused(*DEMO, "--resume", 3, "OUTPUT_DIR", "out")


def test_divergence_stops_with_the_cause_and_keeps_the_last_good_checkpoint(trained):
    shutil.copytree(trained, "out")
    error = refused(
        *DEMO, "--resume", "OUTPUT_DIR", "out", "SOLVER.MAX_ITER", 99, "SOLVER.BASE_LR", 1e30
    )
    assert "NaN or infinite" in error and "step_0000006.pth" in error
    assert RunFolder(Path("out")).steps() == [2, 4, 6]


def test_a_full_disk_stops_with_the_cause_and_the_run_resumes(trained, tiny, monkeypatch):
    def fsync(descriptor):
        if Path("out/checkpoints/step_0000002.pth").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "step_0000004.pth: cannot write: No space left" in refused(
            *tiny, "OUTPUT_DIR", "out"
        )
    succeeds(*DEMO, "--resume", "OUTPUT_DIR", "out")
    assert_same_weights("out", trained)


def test_validation_keeps_the_best_model_and_disturbs_nothing(trained, tiny, scenes, monkeypatch):
    scores, validate = iter([1, 3, 2]), Scorer.validate
    monkeypatch.setattr(Scorer, "validate", lambda *call: {"x": next(scores)} | validate(*call))
    log = succeeds(*tiny, "DATASETS.VAL", scenes, "TEST.EVAL_PERIOD", 2, "OUTPUT_DIR", "out")
    assert log.count("sgdet R@50") == 3
    assert "model_best.pth scored 3.00 and the final model only 2.00" in log
    assert Checkpoint.load(Path("out/model_best.pth")).step == 4
    assert_same_weights("out", trained)
    scores = iter([0])
    succeeds(*DEMO, "--resume", 4, "OUTPUT_DIR", "out", "SOLVER.WEIGHT_DECAY", 0.5)
    assert Checkpoint.load(Path("out/model_best.pth")).step == 4
    optimizer = Checkpoint.load(Path("out/checkpoints/step_0000006.pth")).trainer["optimizer"]
    assert optimizer["param_groups"][0]["weight_decay"] == 0.5


def test_mixed_precision_stays_close_to_float32(trained, tiny):
    succeeds(*tiny, "SOLVER.AMP.ENABLED", True, "DATASETS.TEST", "()", "OUTPUT_DIR", "out")
    torch.testing.assert_close(weights("out"), weights(trained), rtol=0.1, atol=0.05)


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_bad_checkpoints_are_refused_with_the_cause(trained, tiny):
    good = torch.load(trained / "model_final.pth")
    reshaped = good["model"] | {"repn.phi.0.bias": torch.zeros(1)}
    Path("cut.pth").write_bytes((trained / "model_final.pth").read_bytes()[:50_000])
    Path("code.pkl").write_bytes(pickle.dumps({"model": Payload()}))
    torch.save(good | {"model": Payload()}, "code.pth")
    torch.save(good | {"version": 99}, "future.pth")
    torch.save(good | {"model": reshaped}, "shape.pth")
    torch.save(good["model"], "foreign.pth")
    for name, cause in {
        "cut.pth": "truncated",
        "code.pkl": "would run code",
        "code.pth": "would run code",
        "future.pth": "version 99",
        "shape.pth": "phi.0.bias is [1] in the checkpoint and [32] in the model",
        "foreign.pth": "not a checkpoint of this program",
    }.items():
        error = refused(*tiny, "--inference", "MODEL.WEIGHTS", name)
        assert name in error and cause in error
    assert "would run code" in refused(*tiny, "MODEL.WEIGHTS", "code.pkl")
    assert not Path("ran").exists()


def test_imagenet_weights_in_caffe2s_names_reach_the_backbone_and_the_c4_head():
    narrow = [("MODEL.RESNETS.WIDTH_PER_GROUP", 2), ("MODEL.RESNETS.RES2_OUT_CHANNELS", 8)]
    cfg = load_config(ROOT / "configs/paper.yaml", dict(narrow) | {"MODEL.WEIGHTS": "R-101.pkl"})
    detector = (model := build_model(cfg, PRIORS)).detector
    branches = {
        "conv1": "branch2a",
        "conv2": "branch2b",
        "conv3": "branch2c",
        "shortcut": "branch1",
    }
    layers = {"conv1": detector.rcnn.backbone.stem.conv1}
    for name, layer in detector.rcnn.named_modules():
        if len(parts := name.split(".")) == 4 and parts[3] in branches:
            layers[f"{parts[1]}_{parts[2]}_{branches[parts[3]]}"] = layer
    blobs = {"fc1000_w": np.zeros((1000, 8), np.float32)}
    for number, (name, layer) in enumerate(layers.items()):
        blobs[f"{name}_w"] = np.full(layer.weight.shape, number, np.float32)
        blobs[f"{name.replace('conv1', 'res_conv1')}_bn_s"] = np.full(
            layer.out_channels, -number, np.float32
        )
    Path("R-101.pkl").write_bytes(pickle.dumps(blobs, protocol=2))
    initialise(cfg, model, None, None)
    assert len(layers) == 104
    for number, layer in enumerate(layers.values()):
        assert (layer.weight == number).all() and (layer.norm.weight == -number).all()


def test_weights_of_another_backbone_are_refused(tiny):
    Path("other.pkl").write_bytes(pickle.dumps({"conv1_w": np.zeros((5, 3, 7, 7))}))
    assert "does not fit this backbone" in refused(*tiny, "MODEL.WEIGHTS", "other.pkl")


def test_data_order_covers_each_epoch_and_depends_only_on_the_step():
    groups = np.arange(12) % 3 == 0
    whole = list(Batches(groups, 4, range(9)))
    assert sorted(draw.item for batch in whole[3:6] for draw in batch) == list(range(12))
    assert all(len({groups[draw.item] for draw in batch}) == 1 for batch in whole)
    assert list(Batches(groups, 4, range(4, 9))) == whole[4:] and whole[:3] != whole[3:6]
    halves = [Batches(groups, 4, range(9), rank=rank, world_size=2) for rank in (0, 1)]
    assert [first + second for first, second in zip(*halves, strict=True)] == whole


def test_starting_weights_are_downloaded_once_and_a_failure_says_what_to_do(
    trained, tiny, tmp_path, monkeypatch
):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=trained)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        start = *tiny, "SOLVER.MAX_ITER", 1, "DATASETS.TEST", "()", "MODEL.WEIGHTS"
        address = f"http://127.0.0.1:{server.server_port}"
        missing, first = (sgg(*start, f"{address}/{name}") for name in ("x.pkl", "model_final.pth"))
        server.shutdown()
    assert missing.status == 2 and "fetch it yourself" in missing.err
    assert first.status == 0
    assert "new layers in: none" in succeeds(*start, f"{address}/model_final.pth")
