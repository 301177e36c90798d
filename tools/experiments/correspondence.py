"""Score both correspondence models beside their baselines, and draw what they transfer.

A model whose run is not there yet is trained first.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sgg.correspondence.run import IMITATION_FOLDER, RUN_FOLDER
from torch.nn import functional as F

from sgg.cli import main as sgg
from sgg.config import find_config
from sgg.core import InputError
from sgg.core.files import atomic_file
from sgg.core.tables import Table
from sgg.correspondence import Transfer, Warp
from sgg.correspondence.data.photo_sets import ScoringSet, scoring_set, training_photos
from sgg.correspondence.flow import SIZE, classical_flow
from sgg.correspondence.flow_experiment import correspondence_config
from sgg.correspondence.flow_metrics import keypoint_scores
from sgg.correspondence.reports import Scorer
from sgg.engine.run_folder import RunFolder

FEATURE_GRID = 64  # interpolating between the 16 x 16 patches makes this baseline stronger
Method = Callable[[int, int], Warp]


@dataclass
class NearestFeature:
    """Sends a point to the place in the target whose feature is most like the point's own."""

    features: tuple[torch.Tensor, torch.Tensor]  # [channels, side, side] each, of unit length
    source_size: tuple[int, int]
    target_size: tuple[int, int]

    def points(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        source, target = self.features
        side = source.shape[1]
        x, y = (xy / self.source_size * side).astype(int).clip(0, side - 1).T
        best = (source[:, y, x].T @ target.flatten(1)).argmax(dim=1).numpy()
        places = (np.column_stack([best % side, best // side]) + 0.5) / side
        return places * self.target_size, np.ones(len(xy))


def baselines(photos: list[Image.Image], dinov2: Transfer) -> dict[str, Callable]:
    squares = [np.asarray(photo.resize((SIZE, SIZE))) for photo in photos]
    channels = dinov2.network.metadata()["shape"]["hidden_size"]
    patches = torch.cat([dinov2.encode(one).features[:, -channels:] for one in photos])
    features = F.normalize(F.interpolate(patches, FEATURE_GRID, mode="bilinear"))

    def of_flow(flow: np.ndarray, i: int, j: int) -> Warp:
        return Warp(flow, np.ones((SIZE, SIZE)), photos[i].size, photos[j].size)

    return {
        "No motion": lambda i, j: of_flow(np.zeros((2, SIZE, SIZE)), i, j),
        "DIS flow": lambda i, j: of_flow(classical_flow(squares[i], squares[j]), i, j),
        "Nearest DINOv2 feature": lambda i, j: NearestFeature(
            (features[i], features[j]), photos[i].size, photos[j].size
        ),
    }


def learned(photos: list[Image.Image], transfer: Transfer) -> Method:
    encoded = [transfer.encode(photo) for photo in photos]
    return lambda i, j: transfer.warp(encoded[i], encoded[j])


def trained(config: str, output: Path, settings: list[str]) -> RunFolder:
    folder = RunFolder(output / config / RUN_FOLDER)
    command = ["--config-file", f"configs/{config}.yaml", "OUTPUT_DIR", str(folder.path), *settings]
    if not folder.final.exists() and sgg(command + ["--resume"] * folder.overrides.exists()):
        raise SystemExit(2)
    return folder


def table(methods: dict[str, Callable], truth: ScoringSet, training: list[Image.Image]) -> Table:
    """The second column leaves out a photo that was trained on, and the repeat of another."""
    photos = truth.photos
    new = [i for i, photo in enumerate(photos) if photo not in training + photos[:i]]
    pairs = list(permutations(range(len(photos)), 2))
    rows = [["Method", f"PCK, {len(photos)} photos", f"PCK, {len(new)} new photos"]]
    for name, method in methods.items():
        hits = {pair: keypoint_scores(truth.keypoints, method, [pair])["PCK"] for pair in pairs}
        means = (np.mean([hits[p] for p in among]) for among in (pairs, permutations(new, 2)))
        rows.append([name, *(f"{mean:.1f}" for mean in means)])
    return Table(rows)


def figure(transfers: list[Transfer], truth: ScoringSet) -> Image.Image:
    """A row for each of the first pairs, and three columns for each model."""
    rows = range(min(4, len(truth.photos)))
    cells = [[Scorer(one.network, truth).picture(row) for one in transfers] for row in rows]
    pixels = [[np.asarray(cell.resize((900, 220))) for cell in row] for row in cells]
    margin = ((6, 6), (16, 16), (0, 0))
    padded = [[np.pad(cell, margin, constant_values=255) for cell in row] for row in pixels]
    return Image.fromarray(np.vstack([np.hstack(row) for row in padded]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("data"))
    parser.add_argument("--output", type=Path, default=Path("output"), help="holds the runs")
    options = parser.parse_args()
    cars = options.data / "willow/Car"
    data = {"TRAIN": f"{cars}:1-20", "VAL": f"{cars}:1-20", "TEST": f"{cars}:21-40"}
    data["MESHES"] = str(options.data / "meshes/car")
    overrides = [(f"DATASETS.{key}", value) for key, value in data.items()]
    cfg = correspondence_config(find_config("configs/correspondence.yaml"), dict(overrides))
    truth, settings = scoring_set(cfg, "TEST"), [word for pair in overrides for word in pair]
    paper_run = trained("correspondence", options.output, settings)
    imitation = Transfer.load(RunFolder(paper_run.path / IMITATION_FOLDER).final)
    paper = Transfer.load(paper_run.final)
    dinov2 = Transfer.load(trained("correspondence_dinov2", options.output, settings).final)
    networks = {
        "The paper's network, after imitation": imitation,
        "The paper's network": paper,
        "DINOv2 with the head": dinov2,
    }
    methods = baselines(truth.photos, dinov2)
    methods |= {name: learned(truth.photos, one) for name, one in networks.items()}
    print(table(methods, truth, training_photos(cfg)).markdown())
    with atomic_file(path := options.output / "correspondence/transfers.png") as file:
        figure([paper, dinov2], truth).save(file, "PNG")
    print(f"\nThe figure is {path}")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(str(error)) from error
