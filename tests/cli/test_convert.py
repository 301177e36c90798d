import shutil
from pathlib import Path

import pytest
from helpers import read_lines, record, refused, succeeds, write_lines

OBJECTS = [("man", [10, 20, 200, 400]), ("horse", [0, 150, 420, 470])]


def test_ranked_guesses_are_reported_until_the_confident_ones_are_kept(tmp_path):
    objects = [(*OBJECTS[0], 0.9), (*OBJECTS[1], 0.8), ("hat", [1, 1, 9, 9], 0.1)]
    guesses = [(0, "riding", 1, 0.7), (0, "near", 1, 0.3), (2, "on", 0, 0.01)]
    source = write_lines(tmp_path / "p.jsonl", [record("a", objects, guesses)])
    assert "sgg convert --confident" in succeeds("check", source, "--skip-photos")
    succeeds("convert", source, "--confident", "--out", "sure.jsonl")
    assert read_lines("sure.jsonl") == [record("a", OBJECTS, [(0, "riding", 1)])]
    assert "No problems" in succeeds("check", "sure.jsonl", "--skip-photos")


@pytest.mark.parametrize(
    "out", ["set/train/a.jsonl", "set/test/a.jsonl", "link/a.jsonl", "far.jsonl"]
)
def test_no_file_of_a_source_is_replaced(out):
    far = write_lines(Path("far.jsonl"), [record("a", OBJECTS, [(0, "on", 1)])])
    for split in ("train", "val", "test"):
        Path("set", split).mkdir(parents=True)
    for split in ("train", "test"):
        shutil.copy(far, f"set/{split}/a.jsonl")
    Path("set/val/a.jsonl").symlink_to(far.resolve())
    Path("link").symlink_to("set/train")
    assert "part of the input" in refused("convert", "set:train", "--out", out)
    assert "part of the input" in refused("evaluate", "set", "set/test/a.jsonl", "--json", out)
