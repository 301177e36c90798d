"""Time and memory of the matching solvers on random point sets, small and large."""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

import sgg.matching
from sgg.core.tables import Table
from sgg.matching import Graph, accuracy, cao, hungarian, mgm_floyd, rrwm
from tools.experiments.keypoints import dense_affinity, pair_affinity, shuffled_graphs
from tools.experiments.willow import pairwise, refiners


def noisy_copies(count: int, nodes: int, noise: float) -> tuple[list[Graph], np.ndarray]:
    """`noise` is in units of the distance between neighbouring points."""
    random = np.random.default_rng(0)
    jitter = random.normal(0, noise / np.sqrt(nodes), (count, nodes, 2))
    return shuffled_graphs(random.random((nodes, 2)) + jitter, random)[1:]


def row(name: str, solve: Callable[[], np.ndarray], truth: np.ndarray, runs: int = 3) -> list[str]:
    """The best time of `runs`. Memory is traced in one more; a single run serves for both."""
    seconds = []
    for run in range(runs + (runs > 1)):
        if run == 0:
            tracemalloc.start()
        started = time.perf_counter()
        result = solve()
        seconds.append(time.perf_counter() - started)
        if run == 0:
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
    score = accuracy(hungarian(result) if result.ndim == 2 else result, truth)
    return [name, f"{min(seconds):.3f}", f"{peak:,.0f}", f"{100 * score:.1f}"]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    import pygmtools

    rows = [["Problem", "Seconds", "MB beyond the input", "Accuracy"]]
    graphs, truth = noisy_copies(30, 10, 0.15)
    matrices = dense_affinity(graphs)
    start = pairwise(sgg.matching, matrices)
    for name, solver in refiners(sgg.matching).items():
        rows.append(
            row(f"30 graphs of 10 nodes, dense K, {name}", partial(solver, matrices, start), truth)
        )
    graphs, truth = noisy_copies(2, 100, 0.02)
    matrix = pair_affinity(*graphs)
    for name, solve in {
        "dense K, pygmtools' RRWM": partial(pygmtools.rrwm, matrix, 100, 100),
        "dense K, RRWM": partial(rrwm, matrix, 100, 100),
        "graphs, RRWM": partial(rrwm, graphs),
    }.items():
        rows.append(row(f"2 graphs of 100 nodes, {name}", solve, truth[0, 1]))
    graphs, truth = noisy_copies(2, 1000, 0.02)
    rows.append(row("2 graphs of 1,000 nodes, graphs, RRWM", partial(rrwm, graphs), truth[0, 1], 1))
    graphs, truth = noisy_copies(300, 10, 0.15)
    for name, whole in ("CAO", partial(cao, graphs)), ("Floyd", partial(mgm_floyd, graphs)):
        rows.append(row(f"300 graphs of 10 nodes, graphs, RRWM then {name} time", whole, truth, 1))
    print(Table(rows).markdown())


if __name__ == "__main__":
    main()
