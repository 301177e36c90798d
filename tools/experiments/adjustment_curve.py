"""Plot R@50 against mR@50 as TEST.LOGIT_ADJUSTMENT grows. Choose it on a validation split."""

import argparse
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from sgg.core.files import atomic_file
from sgg.core.tables import Table
from tools.arguments import reporting_errors
from tools.experiments.held_out import HeldOut

STRENGTHS = [step / 10 for step in range(11)]
METRICS = ("R@50", "mR@50", "F1@50")


def _ranking(held_out: HeldOut) -> Any:
    return held_out.model.ranking


def curve(held_out: HeldOut, task: str, strengths: list[float]) -> list[dict[str, float]]:
    points, ranking = [], _ranking(held_out)
    for strength in strengths:
        ranking.logit_adjustment = strength
        points.append(held_out.score(task))
    return points


def plot(points: list[dict[str, float]], task: str, path: Path) -> None:
    figure = Figure(figsize=(6, 4.5), layout="constrained")
    axes = figure.subplots()
    recalls, mean_recalls = ([point[name] for point in points] for name in METRICS[:2])
    axes.plot(recalls, mean_recalls, marker="o")
    for strength, x, y in zip(STRENGTHS, recalls, mean_recalls, strict=True):
        axes.annotate(f"τ = {strength}", (x, y), (6, 4), textcoords="offset points")
    axes.set(xlabel="R@50, %", ylabel="mR@50, %", title=f"Logit adjustment, {task}")
    axes.margins(0.18)
    axes.grid(alpha=0.3)
    with atomic_file(path) as file:
        figure.savefig(file, format="png", dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="a trained checkpoint")
    parser.add_argument("source", help="the graphs to score on")
    parser.add_argument("--task", choices=["predcls", "sgdet"], default="predcls")
    parser.add_argument("--cap", type=float, help="TEST.PRIOR_CAP (default: the checkpoint's)")
    parser.add_argument("--out", type=Path, default=Path("output/adjustment_curve.png"))
    options = parser.parse_args()
    with reporting_errors(parser):
        held_out = HeldOut(options.weights, options.source)
        if not held_out.model.finds_relations or options.task not in held_out.nodes:
            parser.error(f"{options.weights} cannot predict relations for {options.task}")
        if options.cap:
            _ranking(held_out).prior_cap = options.cap
        points = curve(held_out, options.task, STRENGTHS)
        plot(points, options.task, options.out)
    rows = [[name, *(f"{point[name]:.1f}" for point in points)] for name in METRICS]
    print(f"{Table([['τ', *map(str, STRENGTHS)], *rows]).markdown()}\n\nThe plot is {options.out}")


if __name__ == "__main__":
    main()
