"""RRWM on CMU House by frame gap, and on QAPLIB beside SciPy's `quadratic_assignment`."""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import quadratic_assignment

from sgg.core.tables import Table
from sgg.matching import accuracy, hungarian, rrwm
from tools.experiments.keypoints import shuffled_graphs


def house(frames: np.ndarray) -> Table:
    _, graphs, truth = shuffled_graphs(frames, np.random.default_rng(0))
    gaps, scores = range(10, len(frames) - 10, 10), []
    for gap in gaps:
        pairs = [(first, first + gap) for first in range(len(frames) - gap)]
        hits = [accuracy(hungarian(rrwm([graphs[i], graphs[j]])), truth[i, j]) for i, j in pairs]
        scores.append(f"{100 * np.mean(hits):.1f}")
    return Table([["Frame gap", *map(str, gaps)], ["Accuracy", *scores]])


def qaplib_row(path: Path) -> list[str]:
    numbers = np.array(path.read_text().split(), dtype=float)
    n = int(numbers[0])
    flows, distances = numbers[1:].reshape(2, n, n)
    optimum = float(path.with_suffix(".solution.txt").read_text().split()[1])
    # The cost is vec(X)ᵀ (B ⊗ A) vec(X). Subtracting from the largest entry makes it an affinity.
    costs = (np.kron(distances, flows) + np.kron(distances.T, flows.T)) / 2
    orders = [hungarian(rrwm(costs.max() - costs, n, n)).argmax(axis=1)]
    for method in "faq", "2opt":
        options = {"rng": np.random.default_rng(0)}
        orders.append(quadratic_assignment(flows, distances, method, options).col_ind)
    gaps = ((flows * distances[np.ix_(order, order)]).sum() / optimum - 1 for order in orders)
    return [path.stem, *(f"{gap:.1%}" for gap in gaps)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("data"))
    folder = parser.parse_args().folder
    problems = sorted(path for path in folder.glob("qaplib/*.txt") if "solution" not in path.name)
    if not (problems and (folder / "cmu_house.npy").exists()):
        parser.exit(2, f"error: {folder}: needs cmu_house.npy and qaplib/\n")
    print(house(np.load(folder / "cmu_house.npy")).markdown(), end="\n\n")
    heading = ["Above the optimum", "RRWM", "SciPy faq", "SciPy 2opt"]
    print(Table([heading, *map(qaplib_row, problems)]).markdown())


if __name__ == "__main__":
    main()
