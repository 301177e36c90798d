"""Denoise a binary X by threshold, ICM and graph cut, and draw the results."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.io import loadmat

from sgg.cli.arguments import positive
from sgg.core.files import atomic_file, reading
from sgg.core.tables import Table
from sgg.mrf import energy, graph_cut, icm, independent, lattice, potts
from tools.arguments import reporting_errors

DECODERS = {"Threshold": independent, "ICM": icm, "Graph cut": graph_cut}


def noisy_copy(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noisy = image + random.normal(0, 0.5, image.shape)
    return (noisy - noisy.mean()) / noisy.std()


def denoising_field(noisy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x, edges = noisy.ravel(), lattice(*noisy.shape)
    node_pot = np.column_stack([np.exp(-1 - 2.5 * x), np.ones_like(x)])
    return node_pot, potts(1.8 + 0.3 / (1 + abs(x[edges[:, 0]] - x[edges[:, 1]]))), edges


def load_x(path: Path) -> np.ndarray:
    with reading(path), path.open("rb") as file:
        return loadmat(file)["X"].astype(float)


def experiment(image: np.ndarray, draws: int) -> tuple[Table, dict[str, np.ndarray]]:
    """The means over noise draws, and the first draw's pictures."""
    figures, pictures = np.empty((draws, len(DECODERS), 2)), {"Original": image}
    for seed in range(draws):
        noisy = noisy_copy(image, np.random.default_rng(seed))
        pictures.setdefault("Noisy", noisy)
        field = denoising_field(noisy)
        for place, (name, decode) in enumerate(DECODERS.items()):
            states = decode(*field)
            wrong = np.count_nonzero(states != image.ravel())
            figures[seed, place] = wrong, energy(states, *field)
            if seed == 0:
                pictures[f"{name}: {wrong} wrong"] = states.reshape(image.shape)
    rows = [["Decoder", f"Wrong pixels of {image.size:,}", "Energy"]]
    for name, means in zip(DECODERS, figures.mean(axis=0), strict=True):
        rows.append([name, *(f"{mean:.1f}" for mean in means)])
    return Table(rows), pictures


def draw(pictures: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(12, 2.8), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(1, 5), pictures.items(), strict=True):
        axes.imshow(picture, cmap="gray")
        axes.set(title=title, xticks=[], yticks=[])
    with atomic_file(path) as file:
        figure.savefig(file, format="png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path("data/X.mat"))
    parser.add_argument("--draws", type=positive, default=20)
    parser.add_argument("--out", type=Path, default=Path("output/denoising.png"))
    options = parser.parse_args()
    with reporting_errors(parser):
        table, pictures = experiment(load_x(options.file), options.draws)
        draw(pictures, options.out)
    print(f"{table.markdown()}\n\nThe figure is {options.out}")


if __name__ == "__main__":
    main()
