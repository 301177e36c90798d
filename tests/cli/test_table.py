import csv
import json
import shutil
import subprocess

import pytest
from helpers import record, refused, succeeds, write_lines

REPORT = {
    "protocol": "motifs",
    "task": "predcls",
    "images": 9,
    "iou": 0.5,
    "per_pair": 1,
    "test_set": "abc",
}
ODD_NAMES = ["=SUM(1,2)", "-x", "[a] *b* | 5% & $#_{^~}", r"\input{x}`--<é>", "τ λ φ·ψ"]


def save_run(folder, recall, seed=0, head="a", **changes):
    folder.mkdir(parents=True)
    report = REPORT | {"metrics": {"R@50": recall, "mR@50": 100 - recall}} | changes
    detection = {"protocol": "coco", "task": "detection", "images": 10, "metrics": {"AP50": 70}}
    (folder / "metrics_test.json").write_text(
        json.dumps({"predcls": report, "detection": detection})
    )
    (folder / "run_config.yaml").write_text(f"SEED: {seed}\nOUTPUT_DIR: {head}{seed}\nHEAD: {head}")
    return folder


def rows_of(*arguments):
    return list(csv.DictReader(succeeds("table", *arguments, "--format", "csv").splitlines()))


def test_seeds_share_a_row_and_the_best_is_marked(tmp_path):
    for seed, recall in enumerate([60, 62, 64]):
        save_run(tmp_path / f"grcnn/seed_{seed}", recall, seed)
    save_run(tmp_path / "imp/seed_0", 50, head="b")
    save_run(tmp_path / "imp/seed_0/earlier/1", 99, head="c")
    assert succeeds("table", tmp_path).splitlines()[:4] == [
        "| Model | Seeds | R@50 | mR@50 |",
        "| --- | ---: | ---: | ---: |",
        "| grcnn | 3 | **62.0** ± 2.0 | 38.0 ± 2.0 |",
        "| imp | 1 | 50.0 | **50.0** |",
    ]
    first = rows_of(tmp_path, tmp_path / "grcnn/seed_0")[0]
    assert [first[key] for key in ("Seeds", "R@50", "R@50 sd", "Best in")] == [
        "3",
        "62.00",
        "2.00",
        "R@50",
    ]
    rows = rows_of(tmp_path, "--metrics", "R@50", "AP50")
    assert [(row["Task"], row["AP50"]) for row in rows][1:3] == [
        ("predcls", ""),
        ("detection", "70.00"),
    ]


@pytest.mark.parametrize(
    ("runs", "rows"),
    [
        ([("run-1", 1, "a"), ("run-2", 2, "a"), ("other", 1, "b")], {"run": "2", "other": "1"}),
        ([("old", 0, "a"), ("new", 0, "a")], {"old": "1", "new": "1"}),
        ([("x_seed0", 0, "a"), ("x_seed1", 1, "b")], {"x_seed0": "1", "x_seed1": "1"}),
        ([("old/seed0", 0, "a"), ("new/seed1", 1, "a")], {"old": "1", "new": "1"}),
    ],
)
def test_only_runs_that_differ_in_the_seed_alone_are_averaged(tmp_path, runs, rows):
    folders = [save_run(tmp_path / name, 50, seed, head) for name, seed, head in runs]
    assert {row["Model"]: row["Seeds"] for row in rows_of(*folders)} == rows


def test_reports_of_evaluate_make_a_table_unless_their_test_sets_differ(tmp_path):
    objects = [("man", [0, 0, 10, 20]), ("horse", [0, 10, 30, 40])]
    files = [
        write_lines(tmp_path / f"{p}.jsonl", [record("a", objects, [(0, p, 1)])])
        for p in ("on", "by")
    ]
    for name, truth, guess in ("m_seed0", 0, 0), ("m_seed1", 0, 1), ("other", 1, 1):
        succeeds("evaluate", files[truth], files[guess], "--json", tmp_path / f"{name}.json")
    (row,) = rows_of(*tmp_path.glob("m_*.json"))
    assert (row["Model"], row["R@50"], row["R@50 sd"]) == ("m", "50.00", "70.71")
    assert "different test sets" in refused("table", *tmp_path.glob("*.json"))


@pytest.mark.parametrize(
    "change", [{"protocol": "imp"}, {"iou": 0.7}, {"per_pair": "all"}, {"images": 8}]
)
def test_figures_that_do_not_compare_are_refused(tmp_path, change):
    error = refused("table", save_run(tmp_path / "a", 50), save_run(tmp_path / "b", 50, **change))
    assert "a/metrics_test.json and " in error and f" and {change.popitem()[1]})" in error


def test_zero_shot_recalls_over_other_triplets_are_refused(tmp_path):
    for count in 3, 4:
        save_run(
            tmp_path / str(count), 0, metrics={"R@50": 1, "zR@50": 2}, zero_shot_triplets=count
        )
    assert "different zero-shot triplets" in refused("table", tmp_path)
    assert len(rows_of(tmp_path, "--metrics", "R@50")) == 2


def test_bad_input_gets_a_message(tmp_path):
    assert "holds no metrics_test.json" in refused("table", tmp_path)
    run = save_run(tmp_path / "run", 50)
    assert "did you mean mR@50?" in refused("table", run, "--metrics", "mr@50")
    assert "part of the input" in refused("table", run, "--out", run / "metrics_test.json")
    assert "cannot read" in refused("table", tmp_path / "absent")
    for content in (
        [],
        {},
        {"a": 1},
        REPORT | {"metrics": {"R@50": "high"}},
        REPORT | {"metrics": {}},
    ):
        (tmp_path / "x.json").write_text(json.dumps(content))
        assert "x.json" in refused("table", tmp_path / "x.json")


@pytest.fixture
def oddly_named(tmp_path):
    return [f" {name}={save_run(tmp_path / str(n), 50 + n)}" for n, name in enumerate(ODD_NAMES)]


def test_names_stay_text(oddly_named):
    names = [row["Model"] for row in rows_of(*oddly_named)]
    assert names[:3] == ["' =SUM(1,2)", "' -x", f" {ODD_NAMES[2]}"]
    latex = succeeds("table", *oddly_named, "--format", "latex")
    assert r"{[}a] {*}b{*} $|$ 5\% \& \$\#\_\{" in latex and r"\input" not in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on PATH")
def test_the_latex_compiles(tmp_path, oddly_named):
    succeeds("table", *oddly_named, "--out", tmp_path / "table.tex")
    paper = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-halt-on-error", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert run.returncode == 0, run.stdout
