"""Match Willow's keypoints with each solver, beside pygmtools if asked, and draw the matches."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import sgg.matching
from sgg.core.files import atomic_file
from sgg.core.tables import Table
from sgg.matching import accuracy, affinity_score, consistency
from sgg.visualization import draw_matching
from tools.experiments.keypoints import dense_affinity, shuffled_graphs, willow

IMAGES, NODES = 30, 10


def pairwise(library: Any, matrices: np.ndarray) -> np.ndarray:
    batch = matrices.reshape(-1, NODES**2, NODES**2)
    soft = library.rrwm(batch, n1max=NODES, n2max=NODES)
    return library.hungarian(soft).reshape(len(matrices), len(matrices), NODES, NODES)


def refiners(library: Any) -> dict[str, Callable[..., np.ndarray]]:
    return {
        "CAO memory": partial(library.cao, mode="memory"),
        "CAO time": partial(library.cao, mode="time"),
        "Floyd memory": partial(library.mgm_floyd, mode="memory", param_lambda=0.4),
        "Floyd time": partial(library.mgm_floyd, mode="time", param_lambda=0.6),
    }


def solve(library: Any, matrices: np.ndarray) -> dict[str, tuple[np.ndarray, float]]:
    """Each solver's matchings and seconds; the others' exclude their RRWM start."""

    def timed(solver: Callable[..., np.ndarray], *arguments: object) -> tuple[np.ndarray, float]:
        started = time.perf_counter()
        return solver(*arguments), time.perf_counter() - started

    results = {"RRWM": timed(pairwise, library, matrices)}
    for name, solver in refiners(library).items():
        results[name] = timed(solver, matrices, results["RRWM"][0].copy())
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("data/willow"))
    parser.add_argument("--classes", nargs="+", default=["Car", "Duck", "Motorbike"])
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--peer", action="store_true", help="run pygmtools too")
    parser.add_argument("--out", type=Path, default=Path("output/willow"))
    options = parser.parse_args()
    libraries = [sgg.matching, *([__import__("pygmtools")] if options.peer else [])]
    peer_columns = ["pygmtools' accuracy", "its seconds", "Speed-up"] * options.peer
    rows = [["Class, solver", "Accuracy", "Consistency", "Affinity", "Seconds", *peer_columns]]
    for kind in options.classes:
        figures = defaultdict(list)
        for draw in range(options.draws):
            images, points = willow(options.folder / kind, IMAGES, draw)
            points, graphs, truth = shuffled_graphs(points, np.random.default_rng(draw))
            matrices = dense_affinity(graphs)
            best = affinity_score(truth, matrices)
            for library in libraries:
                for name, (x, seconds) in solve(library, matrices).items():
                    relative = np.mean(affinity_score(x, matrices) / best)
                    figures[name, library].append(
                        [accuracy(x, truth), consistency(x), relative, seconds]
                    )
                    if draw == 0 and library is sgg.matching:
                        picture = draw_matching(images[:2], points[:2], x[0, 1], truth[0, 1])
                        with atomic_file(
                            options.out / f"{kind} {name}.png".replace(" ", "_")
                        ) as file:
                            picture.save(file, "PNG")
        for name in dict.fromkeys(name for name, _ in figures):
            ours, *peers = (np.mean(figures[name, library], axis=0) for library in libraries)
            row = [f"{kind}, {name}", *(f"{100 * x:.1f}" for x in ours[:3]), f"{ours[3]:.3f}"]
            for theirs in peers:
                row += [f"{100 * theirs[0]:.1f}", f"{theirs[3]:.2f}", f"{theirs[3] / ours[3]:.1f}"]
            rows.append(row)
    print(f"{Table(rows).markdown()}\n\nThe pictures are in {options.out}")


if __name__ == "__main__":
    main()
