import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from helpers import random_graph, refused, sgg, succeeds

from sgg.checkpoint import Checkpoint
from sgg.config.keys import DEFAULTS
from sgg.engine.loop import Trainer
from sgg.formats import graph_writer

ADJUSTED = "--setting", "adjusted: TEST.LOGIT_ADJUSTMENT 2 TEST.PRIOR_CAP 1"


@pytest.fixture
def config():
    random = np.random.default_rng(0)
    for split in "train", "val", "test":
        with graph_writer(Path(f"{split}.jsonl")) as write:
            for number in range(8):
                write(random_graph(random, f"{split}{number}"))
    settings = "DATASETS.TRAIN train.jsonl DATASETS.TEST val.jsonl MODEL.RELATION.DIM 8"
    schedule = "SOLVER.MAX_ITER 4 SOLVER.CHECKPOINT_PERIOD 2"
    return "--config-file", "configs/sgg_boxes.yaml", *settings.split(), *schedule.split()


def models(folder="out"):
    return {
        str(x.parent.relative_to(folder)): x.stat().st_mtime_ns
        for x in Path(folder).rglob("model_final.pth")
    }


def predictions(folder):
    return Path(folder, "predictions.jsonl").read_text()


def test_each_row_is_the_run_that_its_own_command_gives(config):
    rows = "--heads", "sg_imp", *ADJUSTED, "--setting", "plain:"
    text = succeeds("sweep", *config, *rows, "--seeds", 2, "--out", "out")
    assert all(f"| {name} | 2 | " in text for name in (r"sg\_imp", "adjusted", "plain"))
    assert "mR\\_head@50" in text and "| sg\\_imp | 2 | " in succeeds("table", "out")
    assert set(models()) == {f"{name}/seed_{n}" for name in ("sg_imp", "adjusted") for n in (0, 1)}
    succeeds(*config, "SEED", 1, "OUTPUT_DIR", "alone")
    assert (
        predictions("alone")
        == predictions("out/plain/seed_1")
        != predictions("out/adjusted/seed_1")
    )
    assert predictions("out/plain/seed_0") != predictions("out/plain/seed_1")


def test_it_picks_up_where_it_stopped(config, monkeypatch):
    command, save = ("sweep", *config, "--seeds", 2, "--out", "out"), Trainer._save_progress

    def save_and_stop(trainer, *arguments):
        save(trainer, *arguments)
        if trainer.cfg.SEED == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as stopping:
        stopping.setattr(Trainer, "_save_progress", save_and_stop)
        assert sgg(*command).status == 130
    first = models()
    assert "1 of 2 runs to do" in succeeds(*command)
    assert "step_0000002.pth" in Path("out/sgg_boxes/seed_1/log.txt").read_text()
    both, report = models(), Path("out/sgg_boxes/seed_0/metrics_test.json")
    assert first.items() < both.items() and "0 of 2 runs to do" in succeeds(*command)

    before = json.loads(report.read_text())["predcls"]["test_set"]
    succeeds(*command, "DATASETS.TEST", "test.jsonl")
    assert json.loads(report.read_text())["predcls"]["test_set"] != before and models() == both
    error = refused(*command, "SOLVER.BASE_LR", 0.5)
    assert "was trained with SOLVER.BASE_LR 0.002, not 0.5" in error and models() == both


def test_runs_at_once_load_the_plug_ins_and_one_failure_stops_no_other(config):
    Path("keys.py").write_text(
        "from sgg.config.keys import add_config_keys\nadd_config_keys({'TEST.SWEPT': 0})"
    )
    rows = "--setting", "bad: DATASETS.TRAIN absent.jsonl", "--setting", "good: TEST.SWEPT 1"
    with patch.dict(DEFAULTS):
        status, out, err = sgg(
            "sweep",
            *config,
            *rows,
            "--seeds",
            1,
            "--jobs",
            2,
            "--plugin",
            "keys.py",
            "--out",
            "out",
        )
    assert status == 2 and "1 run failed" in err and "absent.jsonl" in err and "| good | 1 |" in out
    assert Checkpoint.load(Path("out/good/seed_0/model_final.pth")).config["TEST.SWEPT"] == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--heads", "sg_imp,sg_vctre"], "did you mean sg_vctree?"),
        (["--setting", "x SOLVER.BASE_LR 1"], "no colon"),
        (["--setting", "x: SOLVER.BASE_L 1"], "unknown config key"),
        (["--setting", "../x:"], "cannot name a folder"),
        (["--setting", "x:", "--setting", "X:"], "same name"),
        (["SEED", "4"], "use --seeds"),
        (["DATASETS.TEST", "()"], "set DATASETS.TEST"),
    ],
)
def test_mistakes_are_found_before_anything_trains(config, words, cause):
    assert cause in refused("sweep", *config, *words, "--out", "out")
    assert not Path("out").exists()
