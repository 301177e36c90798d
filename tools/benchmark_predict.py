"""Time the default `sgg predict` on a folder of photos, beside the yardstick Y."""

import argparse
import sys
import warnings
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch

from sgg.core.tables import Table
from sgg.pipeline.predict_inputs import find_photos
from tools.arguments import reporting_errors
from tools.benchmark.models import yardstick
from tools.measure import run_sgg


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.benchmark_predict", description=__doc__)
    parser.add_argument("photos", help="a folder; its photos are repeated if they are too few")
    parser.add_argument("--count", type=int, default=41)
    options, passed_on = parser.parse_known_args()
    with reporting_errors(parser):
        photos = find_photos([options.photos], lambda cause: print(cause, file=sys.stderr))
    with warnings.catch_warnings(action="ignore"):
        y = yardstick()
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "photos")).mkdir()
        for number, photo in enumerate(islice(cycle(photos), options.count)):
            (folder / f"{number}{Path(photo).suffix}").symlink_to(photo)
        runs = [
            run_sgg("predict", source, "--out", Path(scratch, str(number)), *passed_on)
            for number, source in enumerate([photos[0]] * 3 + [str(folder)])
        ]
    first = median(run.seconds for run in runs[:-1])
    each = (runs[-1].seconds - first) / (options.count - 1)
    rows = [
        [f"Y = {y:.2f} s, {torch.get_num_threads()} threads", "Seconds", "Y", "Peak memory"],
        ["One photo, from the start", f"{first:.1f}", "", f"{runs[0].megabytes:,.0f} MB"],
        [f"Each further photo, of {options.count:,}", f"{each:.2f}", f"{each / y:.2f}"],
    ]
    rows[-1].append(f"{runs[-1].megabytes:,.0f} MB")
    print(Table(rows).markdown())


if __name__ == "__main__":
    main()
