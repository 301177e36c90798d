"""Releases 0.1.0 and 0.2.0 wrote the files in released/, from the config beside them."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import ROOT, read_lines, succeeds

from sgg.checkpoint import Checkpoint

OLD = ROOT / "tests/released"


# An earlier format brings its own model settings, so it opens even under a changed config.
@pytest.mark.parametrize(
    ("name", "config"), [("version_1", "configs/demo.yaml"), ("version_2", OLD / "narrow.yaml")]
)
def test_it_gives_the_graphs_that_it_gave(scenes, name, config):
    test = "--config-file", config, "--inference", "TEST.MIXED_PRECISION", False
    succeeds(
        *test, "MODEL.WEIGHTS", OLD / f"{name}.pth", "DATASETS.TEST", scenes, "OUTPUT_DIR", "out"
    )
    now, then = read_lines("out/predictions.jsonl")[0], read_lines(OLD / f"{name}.jsonl")[0]
    for part in "objects", "relations":
        assert len(now[part]) == len(then[part]) > 0
        for ours, theirs in zip(now[part], then[part], strict=True):
            assert ours.pop("box", []) == pytest.approx(theirs.pop("box", []), abs=0.02)
            assert ours == theirs | {"score": pytest.approx(theirs["score"], rel=1e-3)}


def test_an_override_that_had_no_effect_is_forgotten():
    content = torch.load(OLD / "version_2.pth")
    content["overrides"] = {"SOLVER.REFERENCE_WORLD_SIZE": "8", "SEED": "1"}
    torch.save(content, "old.pth")
    assert Checkpoint.load(Path("old.pth")).overrides == {"SEED": "1"}


@pytest.mark.parametrize("name", ["version_1", "version_2"])
def test_a_run_resumes_with_each_weights_own_moments_and_opens_afterwards(scenes, name):
    Path("run/checkpoints").mkdir(parents=True)
    shutil.copy(OLD / f"{name}.pth", "run/checkpoints/step_0000040.pth")
    Path("run/run_overrides.yaml").write_text("{}")
    Path("my.yaml").write_text(f"_BASE_: {OLD / 'narrow.yaml'}\nTEST: {{DETECTIONS_PER_IMAGE: 2}}")
    own = "--config-file", "my.yaml", "OUTPUT_DIR", "run"
    data = "DATASETS.TRAIN", scenes, "DATASETS.TEST", scenes
    succeeds(*own, *data, "--resume", "SOLVER.MAX_ITER", 41)
    states = (
        Checkpoint.load(Path(f"run/checkpoints/step_00000{step}.pth")).trainer["optimizer"]["state"]
        for step in (40, 41)
    )
    before, after = (sorted(float(x["exp_avg_sq"].sum()) for x in s.values()) for s in states)
    assert (torch.tensor(after) >= 0.998 * torch.tensor(before)).all()
    succeeds(*own, "--inference")
    assert len(read_lines("run/predictions.jsonl")[0]["objects"]) == 2
