"""Precision and recall of the edges that are shown: thresholds against the graph cut."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sgg import GraphSet, InputError, SceneGraph, evaluate, read_graphs
from sgg.core.files import atomic_file
from sgg.core.tables import Table
from sgg.mrf.selection import select
from tools.arguments import reporting_errors

Rule = Callable[[SceneGraph], SceneGraph]
MIN_SCORES = (None, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6)


def separate_thresholds(
    graph: SceneGraph, min_score: float | None = None, min_object_score: float = 0.5
) -> SceneGraph:
    """No relation rescues an object."""
    floor = graph.score_floor() if min_score is None else min_score
    sure = np.flatnonzero(graph.scores >= min_object_score)
    return graph.subgraph(sure, np.arange(len(graph.relations))).confident(min_score=floor)


# Each rule, and the settings that tuning tries with every MIN_SCORES. The first is its default.
RULES: dict[str, tuple[Callable[..., SceneGraph], list[dict[str, float]]]] = {
    "Separate thresholds": (
        separate_thresholds,
        [{}, *({"min_object_score": score} for score in (0.3, 0.7, 0.9))],
    ),
    "Thresholds, with ends rescued": (SceneGraph.confident, [{}]),
    "Graph cut": (select, [{}, *({"price": price} for price in (0.3, 3, 10))]),
}


def counts(truth: GraphSet, predictions: list[SceneGraph], rule: Rule) -> list[float]:
    """How many edges are right, shown and true. A true edge makes one shown edge right at most."""
    shown, true = list(map(rule, predictions)), len(truth.relations)
    recall = evaluate(truth, shown, "vrd", ks=[100], resamples=0).metrics["R@100"] / 100
    return [round(recall * true), sum(len(graph.relations) for graph in shown), true]


def percentages(tally: np.ndarray) -> np.ndarray:
    """[..., 3] counts give [..., 3] precision, recall and F1."""
    right, shown, true = np.moveaxis(tally, -1, 0)
    return 100 * np.stack(
        [right / np.maximum(shown, 1), right / true, 2 * right / (shown + true)], -1
    )


def experiment(truth: GraphSet, predictions: GraphSet) -> tuple[Table, dict[str, np.ndarray]]:
    """Also gives each rule's default curve. Tuned rows choose on one half and score the other."""
    by_id = {graph.id: graph for graph in predictions}
    halves = [truth[: len(truth) // 2], truth[len(truth) // 2 :]]
    guesses = [[by_id[graph.id] for graph in half if graph.id in by_id] for half in halves]
    if not all(guesses):
        raise InputError("each half of the truth needs some predictions with the same ids")
    rows, curves = [["Rule", "Edges an image", "Precision", "Recall", "F1"]], {}
    for name, (function, settings) in RULES.items():
        rules = [partial(function, min_score=s, **own) for own, s in product(settings, MIN_SCORES)]
        tallies = np.array(  # [rules, halves, 3]
            [[counts(*half, rule) for half in zip(halves, guesses, strict=True)] for rule in rules]
        )
        best = percentages(tallies)[..., 2].argmax(axis=0)
        tuned = tallies[best[1], 0] + tallies[best[0], 1]
        for label, tally in {name: tallies[0].sum(axis=0), f"{name}, tuned": tuned}.items():
            rows.append(
                [label, *(f"{x:.1f}" for x in (tally[1] / len(truth), *percentages(tally)))]
            )
        curves[name] = percentages(tallies[: len(MIN_SCORES)].sum(axis=1))
    return Table(rows), curves


def draw(curves: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(6, 4.5), layout="constrained")
    axes = figure.subplots()
    for place, (name, (default, *curve)) in enumerate(curves.items()):
        precision, recall, _ = np.transpose(curve)
        (line,) = axes.plot(recall, precision, ".-", label=name)
        axes.plot(default[1], default[0], "*", color=line.get_color(), markersize=22 - 6 * place)
    axes.set(xlabel="Edge recall, %", ylabel="Edge precision, %")
    axes.legend(title="As min_score varies; stars are the defaults")
    with atomic_file(path) as file:
        figure.savefig(file, format="png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", help="a validation split")
    parser.add_argument("predictions", help="a model's SGDet predictions for it")
    parser.add_argument("--out", type=Path, default=Path("output/selection.png"))
    options = parser.parse_args()
    with reporting_errors(parser):
        table, curves = experiment(read_graphs(options.truth), read_graphs(options.predictions))
        draw(curves, options.out)
    print(f"{table.markdown()}\n\nThe figure is {options.out}")


if __name__ == "__main__":
    main()
