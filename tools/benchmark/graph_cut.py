"""Time and memory of graph_cut beside PyMaxflow, each in a process of its own. Needs Linux."""

import argparse
import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from sgg.core.tables import Table
from sgg.mrf import energy, graph_cut, lattice, potts
from tools.arguments import reporting_errors
from tools.benchmark.measure import run_python

Arrays = tuple[np.ndarray, ...]


def fields(x_file: Path) -> Iterator[tuple[str, Arrays]]:
    from scipy.ndimage import gaussian_filter
    from scipy.spatial import KDTree

    from tools.experiments.denoising import denoising_field, load_x, noisy_copy

    random, x = np.random.default_rng(1), load_x(x_file)
    for side in (512, 2048):
        times = side // len(x)
        images = {
            "enlarged": np.kron(x, np.ones((times, times))),
            "tiled": np.tile(x, (times, times)),
        }
        for how, image in images.items():
            yield f"The X {how} to {side} × {side}", denoising_field(noisy_copy(image, random))

    seeds = np.zeros((512, 512))
    seeds[[0, -1]], seeds[:, [0, -1]], seeds[240:272, 240:272] = 50, 50, -50
    smooth = gaussian_filter(noisy_copy(np.kron(x, np.ones((16, 16))), random), 1.5).ravel()
    edges = lattice(512, 512)
    contrast = potts(np.exp(-60 * np.ptp(smooth[edges], axis=1) ** 2))
    yield "Two seeds, 512 × 512", (np.exp(np.outer(seeds, [0, 1])), contrast, edges)

    def noise(edges: np.ndarray, coupling: float) -> Arrays:
        """Normal log potentials on the nodes; couplings are uniform, up to `coupling`."""
        node_pot = np.exp(random.normal(0, 0.5**0.5, (edges.max() + 1, 2)))
        return node_pot, potts(random.uniform(0, coupling, len(edges))), edges

    for coupling in (1, 3, 10):
        yield f"Noise, 512 × 512, couplings to {coupling}", noise(lattice(512, 512), coupling)
    yield "Noise, 64 × 64 × 64, couplings to 0.7", noise(lattice(64, 64, 64), 0.7)
    points = random.random((100_000, 2))
    nearest = KDTree(points).query(points, 6)[1]
    edges = np.column_stack([nearest[:, 0].repeat(5), nearest[:, 1:].ravel()])
    yield "Noise, 100,000 points with 5 neighbours, couplings to 1", noise(edges, 1)
    edges = random.integers(100_000, size=(400_000, 2))
    yield "Noise, 400,000 random edges, couplings to 0.4", noise(edges[np.ptp(edges, 1) > 0], 0.4)


def peer_inputs(node_pot: np.ndarray, edge_pot: np.ndarray, edges: np.ndarray) -> Arrays:
    """Capacities for Potts edges. The peer is not charged for making them."""
    gain = np.log(node_pot[:, 1] / node_pot[:, 0])
    return gain.clip(min=0), (-gain).clip(min=0), np.log(edge_pot[:, 0, 0]), *edges.T.copy()


def peer_cut(*inputs: np.ndarray) -> np.ndarray:
    import maxflow

    source, sink, coupling, first, second = inputs
    graph = maxflow.Graph[float](len(source), len(coupling))
    nodes = graph.add_nodes(len(source))
    graph.add_edges(first, second, coupling, coupling)
    graph.add_grid_tedges(nodes, source, sink)
    graph.maxflow()
    return ~graph.get_grid_segments(nodes)


SOLVERS: dict[str, Callable[..., np.ndarray]] = {"ours": graph_cut, "peer": peer_cut}


def megabytes(key: str) -> float:
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def worker(solver: str, folder: Path) -> None:
    """Prints the best processor time of three calls, and the memory that the first one adds."""
    tiny: Arrays = np.ones((2, 2)), potts([1]), lattice(2)
    SOLVERS[solver](*(peer_inputs(*tiny) if solver == "peer" else tiny))
    solve = partial(SOLVERS[solver], *map(np.load, sorted(folder.glob(f"{solver}?.npy"))))
    Path("/proc/self/clear_refs").write_text("5")  # forgets this process's peak so far
    before, seconds, peaks = megabytes("VmRSS"), list[float](), []
    while len(seconds) < 3 and sum(seconds) < 2:
        started = time.process_time()
        states = solve()
        seconds.append(time.process_time() - started)
        peaks.append(megabytes("VmHWM"))
    np.save(folder / f"states_{solver}", states)
    print(json.dumps([min(seconds), peaks[0] - before]))


def compare(name: str, field: Arrays, folder: Path) -> list[str]:
    figures = []
    for solver, inputs in {"ours": field, "peer": peer_inputs(*field)}.items():
        for place, array in enumerate(inputs):
            np.save(folder / f"{solver}{place}", array)
        run = run_python("-m", "tools.benchmark.graph_cut", "--worker", solver, folder)
        states = np.load(folder / f"states_{solver}.npy")
        figures.append([*json.loads(run.output), energy(states, *field)])
    seconds, memory, energies = zip(*figures, strict=True)
    if not np.isclose(energies[0], energies[1], rtol=1e-12):
        raise SystemExit(f"{name}: the energies differ: {energies}")
    times = [f"{1000 * own:,.0f}" for own in seconds]
    return [name, *times, f"{seconds[1] / seconds[0]:.1f}", *(f"{own:.0f}" for own in memory)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path("data/X.mat"))
    parser.add_argument("--worker", choices=SOLVERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        worker(options.worker, options.file)
        return
    for _ in range(2):  # the first may have to compile
        start = run_python("-c", "from sgg.mrf import graph_cut; graph_cut([[1, 2]], [], [])")
    rows = [["Field", "ms", "PyMaxflow's ms", "Speed-up", "MB", "PyMaxflow's MB"]]
    with reporting_errors(parser), tempfile.TemporaryDirectory() as folder:
        rows += [compare(name, field, Path(folder)) for name, field in fields(options.file)]
    print(Table(rows).markdown())
    print(f"\nA new process with one tiny cut: {start.seconds:.2f} s, {start.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
