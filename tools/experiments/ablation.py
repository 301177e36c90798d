"""Train every algorithm, and Graph R-CNN without each of its parts, and print the table.

Each data folder holds train.jsonl and val.jsonl. Finished runs are not trained again.
"""

import argparse
import contextlib
import io
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from statistics import mean

import torch

from sgg import InputError
from sgg.checkpoint import Checkpoint
from sgg.cli import main as sgg
from sgg.core.tables import Table
from sgg.modeling import load_model
from sgg.modeling.heads import RELATION_HEADS
from tools.arguments import reporting_errors
from tools.experiments.held_out import HeldOut

VARIANTS = {
    "frequency table": "--use_freq_prior",
    **{name: f"--algorithm {name}" for name in RELATION_HEADS},
    "no attention": "MODEL.AGCN.ATTENTION False",
    "no GCN": "MODEL.AGCN.FEATURE_LAYERS 0 MODEL.AGCN.SCORE_LAYERS 0",
    "pure φ·ψ": "MODEL.REPN.GEOMETRY False",
    "no RePN": "MODEL.REPN.ENABLED False",
    "no bias": "MODEL.RELATION.FREQUENCY_BIAS False",
}
ENCODERS = {"plain": "MODEL.RELATION.CHIRAL False", "chiral": "MODEL.RELATION.CHIRAL True"}
METRICS = ("R@50", "mR@50")
TASK_NAMES = {"sgdet": "SGDet", "predcls": "PredCls"}


def train(arguments: list[str], folder: Path) -> Path:
    weights = folder / "model_final.pth"
    if not weights.exists():
        with contextlib.redirect_stdout(io.StringIO()):
            if sgg([*arguments, "OUTPUT_DIR", str(folder)]):
                raise InputError(f"{folder}: training failed")
        print(f"Trained {folder}", flush=True)
    return weights


def settings(data: Path, detector: Path | None, steps: int, out: Path) -> list[str]:
    own = f"DATASETS.TEST () SOLVER.MAX_ITER {steps} SOLVER.CHECKPOINT_PERIOD {steps}".split()
    own += ["DATASETS.TRAIN", str(data / "train.jsonl")]
    if detector is None:
        return ["--config-file", "configs/sgg_boxes.yaml", *own]
    frozen = "--config-file configs/sgg_fast.yaml MODEL.TRAINING relations".split()  # noqa: SIM905
    frozen += ["MODEL.WEIGHTS", str(detector), "MODEL.RELATION.CACHE_DIR", str(out / "cache")]
    return [*frozen, *own, "SOLVER.RELATIONS.STEP_FACTOR", "1"]


def columns(runs: dict[str, list[Path]], source: Path) -> dict[str, list[str]]:
    """Under each heading, a cell per variant: the mean over seeds, and half their range."""
    held_out, cells = HeldOut(next(iter(runs.values()))[0], str(source)), {}
    stages = [[load_model(Checkpoint.load(path)) for path in paths] for paths in runs.values()]
    for task in held_out.nodes:
        scores = [[held_out.score(task, stage) for stage in seeds] for seeds in stages]
        for metric in METRICS:
            values = ([one[metric] for one in seeds] for seeds in scores)
            cells[f"{source.parent.name} {TASK_NAMES[task]} {metric}"] = [
                f"{mean(own):.1f} ± {(max(own) - min(own)) / 2:.1f}" for own in values
            ]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--photos", type=Path, metavar="DIR", help="data to train on the frozen --detector")
    add("--detector", type=Path, metavar="FILE", help="a checkpoint of configs/sgg_fast.yaml")
    add("--boxes", type=Path, nargs="*", default=[], metavar="DIR", help="data without photos")
    add("--steps", type=int, default=400)
    add("--seeds", type=int, default=2)
    add(
        "--only",
        nargs="+",
        choices=[*VARIANTS, *ENCODERS],
        default=list(VARIANTS),
        metavar="VARIANT",
    )
    add("--splits", nargs="+", default=["val"])
    add("--jobs", type=int, default=2, help="runs at once, on one thread each")
    add("--out", type=Path, default=Path("output/ablation"))
    options = parser.parse_args()
    if bool(options.photos) != bool(options.detector) or not (options.photos or options.boxes):
        parser.error("give --photos with --detector, or --boxes, or both")
    detectors = {options.photos: options.detector} if options.photos else {}
    detectors |= dict.fromkeys(options.boxes)
    out, context = options.out.absolute(), multiprocessing.get_context("spawn")
    with (
        reporting_errors(parser),
        ProcessPoolExecutor(options.jobs, context, torch.set_num_threads, (1,)) as pool,
    ):
        started: dict[Path, dict[str, list]] = {data: {} for data in detectors}
        for seed, data, name in product(range(options.seeds), detectors, options.only):
            arguments = settings(data, detectors[data], options.steps, out)
            arguments += ["SEED", str(seed), *(VARIANTS | ENCODERS)[name].split()]
            folder = out / data.name / f"{name}, {options.steps} steps, seed {seed}"
            started[data].setdefault(name, []).append(pool.submit(train, arguments, folder))
        scored: dict[str, list] = {split: [] for split in options.splits}
        for (data, own), split in product(started.items(), options.splits):
            runs = {name: [run.result() for run in seeds] for name, seeds in own.items()}
            scored[split].append(pool.submit(columns, runs, data / f"{split}.jsonl"))
        for split, parts in scored.items():
            cells = {"": options.only} | {k: v for part in parts for k, v in part.result().items()}
            table = Table([list(cells), *zip(*cells.values(), strict=True)])
            print(f"\n{split}\n\n{table.markdown()}")


if __name__ == "__main__":
    main()
