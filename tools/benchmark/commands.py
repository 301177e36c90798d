"""Each command in a fresh process, and the same job as a call from Python."""

import contextlib
import io
import shutil
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from sgg import Predictor, evaluate, read_graphs, write_graphs
from sgg.cli import main as sgg
from sgg.core.tables import Table
from sgg.formats.flaws import flaws
from sgg.inference.predict_inputs import find_photos
from sgg.matching import align
from sgg.visualization import Gallery
from tools.benchmark.evaluation import write_files
from tools.benchmark.inputs import config, write_checkpoint, write_photos
from tools.benchmark.measure import run_sgg
from tools.benchmark.synthetic import prediction
from tools.benchmark.timing import now

default_predictor = cache(Predictor.load)


class Job(NamedTuple):
    command: list[object]
    call: Callable[[], object]  # with everything imported, and the default model loaded


def _predict(folder: Path, count: int, out: Path) -> Job:
    photos = [graph.photo_path for graph in write_photos(folder, count)]
    default_predictor()(photos[0])
    return Job(["predict", folder, "--out", out], lambda: list(map(default_predictor(), photos)))


def _visualize(folder: Path, count: int, out: Path) -> Job:
    write_photos(folder, count)
    weights = write_checkpoint(config("sgg_fast.yaml"), folder / "model.pth")
    command = ["--config-file", "configs/sgg_fast.yaml", "--inference", "--visualize"]
    command += ["MODEL.WEIGHTS", str(weights), "DATASETS.TEST", str(folder / "graphs.jsonl")]
    command += ["OUTPUT_DIR", str(out)]
    return Job([*command], partial(sgg, command))


def _evaluate(folder: Path, count: int, out: Path) -> Job:
    files = folder / "truth.jsonl", folder / "predictions.jsonl"
    write_files(*files, count)
    return Job(["evaluate", *files], lambda: evaluate(read_graphs(files[0]), read_graphs(files[1])))


def _convert(folder: Path, count: int, out: Path) -> Job:
    source, target = folder / "truth.jsonl", out / "graphs.jsonl"
    write_files(source, folder / "predictions.jsonl", count)
    return Job(
        ["convert", source, "--out", target], lambda: write_graphs(target, read_graphs(source))
    )


def _check(folder: Path, count: int, out: Path) -> Job:
    source = write_photos(folder, count).source
    return Job(["check", source], lambda: flaws(read_graphs(source), with_photos=True))


def _draw(folder: Path, count: int, out: Path) -> Job:
    source = write_photos(folder, count).source

    def draw() -> None:
        with Gallery(out) as gallery:
            for graph in read_graphs(source):
                gallery.add(graph)

    return Job(["draw", source, "--out", out], draw)


def _align(folder: Path, count: int, out: Path) -> Job:
    (scene,), source, random = (
        write_photos(folder, 1),
        folder / "frames.jsonl",
        np.random.default_rng(0),
    )
    frames = [prediction(random, scene, objects=12, triplets=12) for _ in range(count)]
    for number, frame in enumerate(frames):
        frame.id = str(number)
    write_graphs(source, frames)
    return Job(["align", source, "--out", out / "a.jsonl"], lambda: align(read_graphs(source)))


JOBS = {
    "predict": (_predict, 3),
    "--inference --visualize": (_visualize, 4),
    "evaluate": (_evaluate, 1000),
    "convert": (_convert, 1000),
    "check": (_check, 50),
    "draw": (_draw, 10),
    "align": (_align, 20),
}


def commands(y: float, scratch: Path) -> Table:
    """Each on a small input and one ten times as large. The last column is the slope."""
    rows = [["Command", "Images", "Seconds", "From Python", "Peak MB", "Y per further image"]]
    help_run = run_sgg("--help")
    rows.append(["--help", "", f"{help_run.seconds:.2f}", "", f"{help_run.megabytes:.0f}", ""])
    for name, (prepare, small) in JOBS.items():
        runs, calls, out = [], [], scratch / "out"
        for count in small, 10 * small:
            job = prepare(scratch / f"{name} {count}", count, out)
            runs.append(run_sgg(*job.command))
            shutil.rmtree(out, ignore_errors=True)
            started = now()
            with contextlib.redirect_stdout(io.StringIO()):
                job.call()
            calls.append(now() - started)
            shutil.rmtree(out, ignore_errors=True)
        rows.append(
            [
                name,
                f"{small:,} / {10 * small:,}",
                " / ".join(f"{run.seconds:.1f}" for run in runs),
                " / ".join(f"{call:.2f}" for call in calls),
                " / ".join(f"{run.megabytes:,.0f}" for run in runs),
                f"{(runs[1].seconds - runs[0].seconds) / (9 * small * y):.2g}",
            ]
        )
    return Table(rows)


def own_photos(y: float, scratch: Path, arguments: list[str], count: int) -> Table:
    """`sgg predict` on one of the given photos, and on many; too few are repeated."""
    source, *flags = arguments
    photos = find_photos([source], partial(print, file=sys.stderr))
    (folder := scratch / "photos").mkdir()
    for number, photo in enumerate(islice(cycle(photos), count)):
        (folder / f"{number}{Path(photo).suffix}").symlink_to(photo)
    *singles, many = (
        run_sgg("predict", given, "--out", scratch / str(number), *flags)
        for number, given in enumerate([photos[0]] * 3 + [str(folder)])
    )
    first = median(run.seconds for run in singles)
    each = (many.seconds - first) / (count - 1)
    further = f"Each further photo, of {count:,}"
    return Table(
        [
            ["Photos", "Seconds", "Y", "Peak memory"],
            ["One photo, from the start", f"{first:.1f}", "", f"{singles[0].megabytes:,.0f} MB"],
            [further, f"{each:.2f}", f"{each / y:.2f}", f"{many.megabytes:,.0f} MB"],
        ]
    )
