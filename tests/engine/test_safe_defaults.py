"""What must not go wrong silently."""

import json
import os
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, random_boxes, read_lines, record, refused, succeeds, write_lines

from sgg import InputError
from sgg.checkpoint import Checkpoint
from sgg.checkpoint.hub import load_pretrained
from sgg.checkpoint.weight_files import local_copy
from sgg.engine.board import Board

BOXES = "--config-file", "configs/sgg_boxes.yaml", "MODEL.RELATION.DIM", 32, "OUTPUT_DIR", "out"
ONE_STEP = *BOXES, "SOLVER.MAX_ITER", 1


def sided(name, count, seed, left="links von", right="rechts von"):
    random = np.random.default_rng(seed)

    def line(number):
        boxes = random_boxes(random, 2, side=40)
        is_left = number % 2
        boxes[is_left, ::2] += 50
        objects = zip(("cat", "dog"), boxes.tolist(), strict=True)
        return record(f"{name}{number}", objects, [(0, left if is_left else right, 1)])

    return write_lines(Path(f"{name}.jsonl"), map(line, range(count)))


def report(folder="out"):
    return json.loads(Path(folder, "metrics_test.json").read_text())["predcls"]


@pytest.mark.parametrize("chiral", [True, False])
@pytest.mark.parametrize("right", ["rechts von", "beside"])
def test_sided_predicates_are_learnt_in_any_words(chiral, right):
    data = "DATASETS.TRAIN", sided("train", 60, 0, right=right)
    data += "DATASETS.TEST", sided("test", 20, 1, right=right), "MODEL.RELATION.CHIRAL", chiral
    succeeds(*BOXES, *data, "SOLVER.MAX_ITER", 40, "SOLVER.BASE_LR", 0.01)
    assert report()["metrics"]["R@50"] == 100


def test_guesses_are_no_truth(trained):
    guesses = trained / "predictions.jsonl"
    assert "convert --confident" in refused(*BOXES, "DATASETS.TRAIN", guesses)


def test_a_crowd_box_is_no_training_object():
    lines = read_lines(sided("train", 4, 0))
    lines[0]["objects"].append({"label": "cat", "box": [0, 0, 90, 90], "iscrowd": 1})
    log = succeeds(*ONE_STEP, "DATASETS.TRAIN", write_lines(Path("train.jsonl"), lines))
    assert "left out of training: 1 crowd box" in log and "8 objects" in log


def test_graphs_that_were_trained_on_are_noticed_by_their_objects_and_later_too():
    seen = [line | {"id": f"new{row}"} for row, line in enumerate(read_lines(sided("train", 6, 0)))]
    seen[0]["objects"].reverse()
    write_lines(Path("test.jsonl"), seen[:2] + read_lines(sided("other", 3, 1)))
    succeeds(*ONE_STEP, "DATASETS.TRAIN", "train.jsonl", "DATASETS.TEST", "test.jsonl")
    assert "2 of the 5 images" in report()["notes"][-1]
    shutil.copy("out/model_final.pth", "published.pth")
    test = *BOXES[:2], "--inference", "MODEL.WEIGHTS", "published.pth", "DATASETS.TEST"
    assert "2 of the 5 images" in succeeds(*test, "test.jsonl")
    assert "trained on" not in succeeds(*test, "other.jsonl")


def test_resuming_on_moved_boxes_is_refused():
    succeeds(*ONE_STEP, "DATASETS.TRAIN", path := sided("train", 6, 0))
    lines = read_lines(path)
    lines[3]["objects"][0]["box"][2] += 1
    write_lines(path, lines)
    assert "trained on other data" in refused(*BOXES, "--resume", "SOLVER.MAX_ITER", 2)


def test_another_test_set_replaces_no_result_and_the_same_one_leaves_no_copy():
    succeeds(*ONE_STEP, "DATASETS.TRAIN", sided("train", 6, 0), "DATASETS.TEST", sided("a", 3, 1))
    succeeds(*BOXES, "--inference")
    assert report()["images"] == 3 and not Path("out/earlier").exists()
    assert "out/earlier/1" in succeeds(*BOXES, "--inference", "DATASETS.TEST", sided("b", 4, 2))
    assert (report("out/earlier/1")["images"], report()["images"]) == (3, 4)


def test_a_checkpoint_names_none_of_its_authors_folders(trained, tiny, tmp_path, tmp_path_factory):
    frozen = "MODEL.TRAINING", "relations", "MODEL.WEIGHTS", trained / "model_final.pth"
    frozen += "MODEL.RELATION.CACHE_DIR", tmp_path / "cache", "SOLVER.MAX_ITER", 1
    succeeds(*tiny, *frozen, "--instance", 1, "OUTPUT_DIR", tmp_path / "out")
    for path in Path("out").rglob("*.pth"):
        assert os.fsencode(tmp_path_factory.getbasetemp().name) not in path.read_bytes()
    assert Checkpoint.load(Path("out/model_final.pth")).overrides["SOLVER.MAX_ITER"] == "1"


def test_cudnn_benchmark_is_obeyed(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    succeeds(*ONE_STEP, "DATASETS.TRAIN", sided("train", 2, 0), "CUDNN_BENCHMARK", True)
    assert torch.backends.cudnn.benchmark


def test_a_gpu_that_torch_cannot_use_stops_training_unless_the_cpu_is_asked_for(monkeypatch):
    Path("nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Some card'")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    train = *ONE_STEP, "DATASETS.TRAIN", sided("train", 2, 0)
    assert "has a GPU that torch" in refused(*train)
    succeeds(*train, "MODEL.DEVICE", "cpu")
    assert Path("out/log.txt").read_text().startswith("Device: cpu; processes: 1\n")


def test_importing_main_as_a_loader_worker_does_runs_nothing():
    assert "main" in runpy.run_path(str(ROOT / "main.py"), run_name="__mp_main__")


def test_a_broken_download_leaves_the_cache(trained, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(Path.cwd()))
    whole = trained / "model_final.pth"
    Path("cut").write_bytes(whole.read_bytes()[:999])
    answers = iter([Path("cut"), whole])
    monkeypatch.setattr("sgg.checkpoint.weight_files.urlopen", lambda _: next(answers).open("rb"))
    with pytest.raises(InputError, match="cannot download http://127.0.0.1/w.pth .*truncated"):
        local_copy("http://127.0.0.1/w.pth?token=secret")
    assert not list(Path("hub/checkpoints").iterdir())
    assert local_copy("http://127.0.0.1/w.pth?token=secret").read_bytes() == whole.read_bytes()


def test_a_damaged_hub_download_is_fetched_again():
    import transformers
    from tiny_hub import write_text_encoder

    weights = write_text_encoder(Path("snapshots/1234")) / "model.safetensors"
    os.truncate(weights, 999)
    with pytest.raises(InputError, match="run the command again"):
        load_pretrained(transformers.AutoModel, weights.parent, "some/model")
    assert not weights.exists()


def test_a_full_disk_under_tensorboard_is_one_message():
    with Board(Path("board"), 0) as board, open("/dev/full", "wb", buffering=0) as full:
        board.records._writer = full
        with pytest.raises(InputError, match="No space left"):
            board.add_scalars({"loss": 1.0}, 1)
