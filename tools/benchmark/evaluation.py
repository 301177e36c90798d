"""Time `sgg evaluate`, files read included, beside `json.loads` on the same two files."""

import argparse
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sgg.formats import graph_writer
from tools.benchmark.measure import run_sgg
from tools.benchmark.synthetic import prediction, true_graph


def write_files(truth_path: Path, prediction_path: Path, images: int) -> None:
    random = np.random.default_rng(images)
    with graph_writer(truth_path) as write_truth, graph_writer(prediction_path) as write_guess:
        for number in range(images):
            counts = int(random.integers(2, 23)), int(random.geometric(1 / 7))
            truth = true_graph(random, f"{number}.jpg", *counts)
            write_truth(truth)
            write_guess(prediction(random, truth))


def json_loads_seconds(*paths: Path) -> float:
    started = time.perf_counter()
    for path in paths:
        with path.open() as lines:
            for line in lines:
                json.loads(line)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[120, 26_446, 264_460])
    parser.add_argument("--protocols", nargs="+", default=["motifs"])
    options = parser.parse_args()
    print("| Images | Protocol | `sgg evaluate` | `json.loads` | Ratio | Peak memory |")
    print("|---:|---|---:|---:|---:|---:|")
    for images in options.images:
        with TemporaryDirectory() as folder:
            truth, guesses, train = (Path(folder, f"{name}.jsonl") for name in "tgx")
            write_files(train, guesses, min(images, 2000) + 1)
            write_files(truth, guesses, images)
            reference = json_loads_seconds(truth, guesses)
            for protocol in options.protocols:
                run = run_sgg("evaluate", truth, guesses, "--train", train, "--protocol", protocol)
                print(
                    f"| {images:,} | {protocol} | {run.seconds:.2f} s | {reference:.2f} s "
                    f"| {run.seconds / reference:.1f} | {run.megabytes:,.0f} MB |"
                )


if __name__ == "__main__":
    main()
