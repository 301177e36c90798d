"""What running `sgg predict` again keeps, and what it does again."""

import os
from pathlib import Path

import pytest
from helpers import read_lines, succeeds
from PIL import Image
from tiny_hub import write_detector

from sgg.core.images import load_photo
from sgg.inference import DEFAULT_DETECTOR, predict_run

GRAPHS, EARLIER = Path("out/graphs.jsonl"), Path("out/earlier_graphs_1.jsonl")


@pytest.fixture(scope="module")
def predict(tmp_path_factory):
    detector = write_detector(tmp_path_factory.mktemp("detector"))
    arguments = "a.bmp", "b.bmp", "--detector", detector, "--out", "out", "--no-pictures"
    return lambda: succeeds("predict", *arguments)


@pytest.fixture(autouse=True)
def _photos(_work_in_a_scratch_folder):
    for name in "a.bmp", "b.bmp":
        Image.new("RGB", (64, 48)).save(name)


def replace_photo(name):
    """By one with the same number of bytes and the same modification time, as `cp -p` may."""
    before = os.stat(name)
    Image.new("RGB", (48, 64)).save(name)
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat(name).st_size == before.st_size


def correct():
    lines = [
        line.replace('"width"', '"ok": 1, "width"') for line in GRAPHS.read_text().splitlines()
    ]
    GRAPHS.write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    return lines


def test_a_photo_replaced_during_a_run_is_done_again(predict, monkeypatch):
    def load_then_replace(job):
        photo = load_photo(job)
        if job.photo_path.name == "a.bmp":
            replace_photo("a.bmp")
        return photo

    monkeypatch.setattr(predict_run, "load_photo", load_then_replace)
    predict()
    assert [line["width"] for line in read_lines(GRAPHS)] == [64, 64]
    assert "1 graph written, 1 kept" in predict()
    assert [line["width"] for line in read_lines(GRAPHS)] == [64, 48] and not EARLIER.exists()


def test_corrections_outlast_a_touch_and_are_set_aside_when_the_photo_changes(predict):
    predict()
    first, second = correct()
    os.utime("a.bmp", (1, 1))
    assert "0 graphs written, 2 kept" in predict()
    replace_photo("a.bmp")
    assert f"are now in {EARLIER}" in predict()
    assert EARLIER.read_text() == f"{first}\n"
    kept, redone = GRAPHS.read_text().strip().splitlines()
    assert kept == second and '"width":48' in redone


def test_a_mistyped_last_line_is_not_lost(predict):
    predict()
    _, second = correct()
    os.truncate(GRAPHS, GRAPHS.stat().st_size - 1)
    assert "1 graph written, 1 kept" in predict()
    assert EARLIER.read_text() == second[:-1]


def test_naming_detr_is_another_model_than_naming_no_detector():
    runs = (predict_run.PredictRun([], Path(), detector=x) for x in (None, DEFAULT_DETECTOR))
    assert len({run._model_stamp() for run in runs}) == 2
