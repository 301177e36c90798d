"""Two real processes against one."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, read_lines, succeeds, write_lines

from sgg.checkpoint import Checkpoint

# After one step of SGD with momentum, the momentum buffers are the gradients.
ONE_STEP = "SOLVER.OPTIMIZER", "SGD", "SOLVER.MAX_ITER", 1, "SOLVER.CLIP_GRADIENTS.ENABLED", False


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = "torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port"
    command = [sys.executable, "-m", *launcher.split(), port, ROOT / "main.py", *arguments]
    run = subprocess.run(
        [*map(str, command), "MODEL.DEVICE", "cpu"],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
    )
    assert run.returncode == 0, run.stderr
    return run.stdout


def assert_same_gradients(first, second):
    def gradients(folder):
        state = Checkpoint.load(Path(folder, "checkpoints/step_0000001.pth")).trainer["optimizer"]
        return torch.cat(
            [entry["momentum_buffer"].flatten() for _, entry in sorted(state["state"].items())]
        )

    assert (gradients(first) - gradients(second)).norm() < 1e-3 * gradients(first).norm()


@pytest.fixture
def lopsided(scenes, tmp_path):
    """Two images, so that one process's whole batch has no relation."""
    shutil.copytree(scenes.parent, tmp_path / "data")
    first, second = read_lines(scenes)[:2]
    return write_lines(tmp_path / "data/two.jsonl", [first, second | {"relations": []}])


def test_joint_gradients_and_a_shared_test(tiny, lopsided, scenes):
    common = *tiny, *ONE_STEP, "DATASETS.TRAIN", lopsided, "--instance", 5, "TEST.IMS_PER_BATCH", 2
    common += "DATASETS.VAL", scenes, "TEST.EVAL_PERIOD", 1
    log = torchrun(*common, "OUTPUT_DIR", "two")
    # The detector samples anchors and regions per pass, so one process must make the same passes.
    succeeds(*common, "SOLVER.ACCUMULATION_STEPS", 2, "OUTPUT_DIR", "one")
    assert_same_gradients("one", "two")

    succeeds(*common, "--inference", "MODEL.WEIGHTS", "two/model_final.pth", "OUTPUT_DIR", "again")
    alone, shared = (json.loads(Path(f, "metrics_test.json").read_text()) for f in ("again", "two"))
    assert all(alone[task]["metrics"] == shared[task]["metrics"] for task in shared)
    assert log.count("Protocol motifs") == 1
    ids = [line["id"] for line in read_lines("two/predictions.jsonl")]
    assert ids == [line["image"] for line in read_lines(scenes)[:5]]


def test_relation_gradients_equal_those_of_one_whole_batch(tiny, lopsided, trained):
    common = *tiny, *ONE_STEP, "DATASETS.TRAIN", lopsided, "DATASETS.TEST", "()"
    common += "MODEL.TRAINING", "relations", "MODEL.WEIGHTS", trained / "model_final.pth"
    common += "MODEL.RELATION.DROPOUT", 0
    torchrun(*common, "OUTPUT_DIR", "two")
    succeeds(*common, "OUTPUT_DIR", "one")
    assert_same_gradients("one", "two")
