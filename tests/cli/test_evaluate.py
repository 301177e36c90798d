import json
import re
import subprocess
import sys
from unittest.mock import patch

import pytest
from helpers import ROOT, record, refused, succeeds, write_lines

from sgg.evaluation import METRICS, PROTOCOLS

OBJECTS = [("man", [0, 0, 10, 20]), ("horse", [0, 10, 30, 40])]
RIDING = record("a", OBJECTS, [(0, "riding", 1)])
FEEDING = record("b", OBJECTS, [(0, "feeding", 1)])


@pytest.fixture
def truth(tmp_path):
    return write_lines(tmp_path / "truth.jsonl", [RIDING, FEEDING])


def test_the_report_goes_to_the_terminal_json_and_markdown(tmp_path, truth):
    guess = write_lines(tmp_path / "guess.jsonl", [FEEDING | {"id": "a"}, FEEDING])
    train = write_lines(tmp_path / "train.jsonl", [RIDING])
    outputs = "--json", tmp_path / "r.json", "--markdown", tmp_path / "r.md"
    text = succeeds("evaluate", truth, guess, "--train", train, "--k", 1, 50, *outputs)
    report = json.loads((tmp_path / "r.json").read_text())
    assert text.startswith("Task predcls, protocol motifs, IoU 0.5, 2 images, in percent")
    assert (report["protocol"], report["images"], report["unit"]) == ("motifs", 2, "percent")
    assert (report["metrics"]["R@1"], report["metrics"]["zR@50"]) == (50, 100)
    assert report["misses"]["R@50"]["wrong predicate"] == 1
    assert "| riding | 1 | 0.00 |" in (tmp_path / "r.md").read_text()


def test_compare_gives_b_minus_a(tmp_path, truth):
    half = write_lines(tmp_path / "half.jsonl", [RIDING])
    text = succeeds("compare", truth, half, truth, "--json", tmp_path / "c.json")
    assert json.loads((tmp_path / "c.json").read_text())["differences"]["R@50"] == 50
    assert "A: 1 image with no prediction, scored 0" in text


def test_labels_stay_text_in_markdown(tmp_path):
    truth = write_lines(tmp_path / "t.jsonl", [record("a", OBJECTS, [(0, "<b>|x\n[y]", 1)])])
    succeeds("evaluate", truth, truth, "--markdown", tmp_path / "r.md")
    assert r"| \<b\>\|x \[y\] | 1 |" in (tmp_path / "r.md").read_text()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([RIDING, RIDING], "line 2: image 'a' is repeated; it first comes at line 1"),
        (
            [record("a", OBJECTS, [(0, "riding", 2)])],
            "line 1, relation 0: object 2 is out of range",
        ),
        ([record("a", OBJECTS, [(-1, "riding", 1)])], "subject -1 is out of range"),
        ([FEEDING, record("a", OBJECTS, [(0, "riding", 1, float("nan"))])], "line 2: NaN at"),
        ([record("a", [("man", [0, 0, float("inf"), 1])])], "line 1: Infinity at"),
        ([RIDING | {"id": "z"}], "shares no image id"),
        ([record("a", [("1", [0, 0, 1, 1])])], "shares no object label"),
        ([record("a", [("man", [50, 50, 9, 9])] * 2)], "must be x1, y1, x2, y2"),
        ([record("a", [("man", [0.1, 0.1, 0.4, 0.9])])], "must be in pixels"),
        ([RIDING | {"id": ""}], "line 1: no `id` or `image`"),
        ([], "holds no graph"),
    ],
)
def test_bad_predictions_get_a_message_not_a_number(tmp_path, truth, lines, message):
    error = refused("evaluate", truth, write_lines(tmp_path / "guess.jsonl", lines))
    assert "guess.jsonl" in error and message in error


def test_predicate_numbers_in_place_of_names_are_refused(tmp_path):
    def lines(*predicates):
        return [record("a", OBJECTS, [(0, predicate, 1) for predicate in predicates])]

    truth = write_lines(tmp_path / "truth.jsonl", lines("on", "by", "near"))
    guess = write_lines(tmp_path / "guess.jsonl", lines("1", "2", "3"))
    assert "shares no predicate" in refused("evaluate", truth, guess)


@pytest.mark.parametrize("option", [("--protocol", "x"), ("--iou", 0), ("--k", 0), ("--task", "x")])
def test_bad_options_are_refused(truth, option):
    assert str(option[1]) in refused("evaluate", truth, truth, *option)


def test_a_report_never_replaces_an_input(truth):
    before = truth.read_bytes()
    assert "part of the input" in refused("evaluate", truth, truth, "--json", truth)
    assert truth.read_bytes() == before


def test_data_commands_work_without_torch_or_detectron2(tmp_path, truth):
    script = f"""
import sys
sys.modules["torch"] = sys.modules["detectron2"] = None
from sgg.cli import main
for command in ["evaluate", "T", "T"], ["check", "T"], ["convert", "T", "--out", "c.json"], \
        ["draw", "T", "--out", "d"], ["--config-file", "configs/demo.yaml"]:
    print("status", main([{str(truth)!r} if word == "T" else word for word in command]))
"""
    run = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{script}"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    statuses = [line for line in run.stdout.splitlines() if line.startswith("status")]
    assert statuses == ["status 0"] * 4 + ["status 2"], run.stderr
    assert "conda install -c conda-forge detectron2" in run.stderr


def test_names_that_the_truth_lacks_are_pointed_out(tmp_path, truth):
    guess = record("a", [*OBJECTS, ("hot_dog", [0, 0, 1, 1])], [(0.0, "riding.", 1.0)])
    text = succeeds("evaluate", truth, write_lines(tmp_path / "guess.jsonl", [guess]))
    assert "1 predicted label that the truth lacks: 'hot_dog'" in text
    assert "1 predicted predicate that the truth lacks: 'riding.'" in text


def test_per_pair_limits_the_predicates_that_are_ranked(tmp_path, truth):
    both = [(0, "feeding", 1, 0.6), (0, "riding", 1, 0.3)]
    guess = write_lines(tmp_path / "guess.jsonl", [record(name, OBJECTS, both) for name in "ab"])
    for k, expected in (1, 50), (70, 100):
        options = "--protocol", "vrd", "--per-pair", k, "--json", tmp_path / "r.json"
        assert f"k = {k}\n" in succeeds("evaluate", truth, guess, *options)
        metrics = json.loads((tmp_path / "r.json").read_text())["metrics"]
        assert metrics["R@50"] == metrics["phrR@50"] == expected


def test_ranked_guesses_are_no_truth_and_no_training_split(tmp_path, truth):
    guess = write_lines(tmp_path / "guess.jsonl", [record("a", OBJECTS, [(0, "riding", 1, 0.4)])])
    for command in (
        ["evaluate", guess, truth],
        ["compare", guess, truth, truth],
        ["evaluate", truth, truth, "--train", guess],
    ):
        error = refused(*command)
        assert "guess.jsonl" in error and "--confident" in error


@pytest.mark.parametrize("option", ["--json", "--markdown"])
def test_a_report_never_replaces_a_file_inside_a_source_folder(tmp_path, truth, option):
    inner = tmp_path / "coco/test/ann.json"
    succeeds("convert", truth, "--out", inner)
    before = inner.read_bytes()
    assert str(inner) in refused("evaluate", tmp_path / "coco", truth, option, inner)
    assert inner.read_bytes() == before


def test_the_two_forms_of_a_report_need_two_files(tmp_path, truth):
    out = tmp_path / "report"
    assert "two files" in refused("evaluate", truth, truth, "--json", out, "--markdown", out)


def test_the_documented_plug_in_adds_a_metric_and_a_protocol(tmp_path):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/evaluation.md").read_text(), re.DOTALL)
    lines = [record("a", OBJECTS * 2, [(0, "riding", 1), (0, "by", 2)][:n]) for n in (2, 1)]
    files = [write_lines(tmp_path / f"{n}.jsonl", [line]) for n, line in enumerate(lines)]
    with patch.dict(METRICS), patch.dict(PROTOCOLS):
        exec(code[-1], {})
        text = succeeds("evaluate", *files, "--protocol", "mine", "--k", 5, "--resamples", 0)
    assert "k = 3" in text and re.search(r"\nR +50.00\n.*\nsameR +0.00\n", text, re.DOTALL)
