"""Show a chiral layer on three joints, and lift 2D poses to 3D beside an ordinary network."""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sgg.chiral import ChiralLinear, chiral_transform
from sgg.cli.arguments import positive
from sgg.core.files import atomic_file
from sgg.core.tables import Table
from tools.arguments import reporting_errors
from tools.experiments.pose_lifting import (
    MIRROR_2D,
    MIRROR_3D,
    Lifter,
    load_poses,
    millimetres,
    train,
)

NETWORKS = {"Ordinary": (False, False), "Ordinary, flips": (False, True), "Chiral": (True, False)}
SHARES = (0.05, 1.0)
JOINT_COLOURS = {"left": "tab:blue", "right": "tab:red", "centre": "tab:grey"}


def lifting(path: Path, steps: int, seeds: int) -> tuple[Table, np.ndarray]:
    """Also gives the test errors [networks, shares, seeds]."""
    training, validation, test = load_poses(path)
    errors, asymmetry = np.empty((2, len(NETWORKS), len(SHARES), seeds))
    rows = [
        ["Network", "Parameters", *(f"Error, {s:.0%} of the data" for s in SHARES), "Asymmetry"]
    ]
    for kind, (name, (chiral, flip)) in enumerate(NETWORKS.items()):
        for share, seed in np.ndindex(len(SHARES), seeds):
            torch.manual_seed(seed)
            frames = torch.randperm(len(training.seen))[: int(SHARES[share] * len(training.seen))]
            model = train(Lifter(chiral), training.take(frames), validation, flip, steps)
            lifted, from_mirror = model(test.seen), MIRROR_3D(model(MIRROR_2D(test.seen)))
            errors[kind, share, seed] = millimetres(lifted, test.true)
            asymmetry[kind, share, seed] = millimetres(lifted, from_mirror)
        spreads = (f"{own.mean():.1f} ± {own.std():.1f}" for own in errors[kind])
        size = sum(weight.numel() for weight in model.parameters())
        rows.append([name, f"{size:,}", *spreads, f"{asymmetry[kind, -1].mean():.1f}"])
    return Table(rows), errors


def draw_joints(axes: Axes, title: str, pose: torch.Tensor) -> None:
    joints = pose.view(3, 2).numpy()
    axes.plot(*joints[[0, 2, 1]].T, color="black", zorder=0)
    for joint, (name, colour) in zip(joints, JOINT_COLOURS.items(), strict=True):
        axes.plot(*joint, "o", color=colour, markersize=9)
        axes.annotate(name, joint, xytext=(0, 8), textcoords="offset points", ha="center")
    reach = 1.4 * abs(joints).max()
    axes.axvline(0, color="lightgrey", linestyle="--", zorder=0)
    axes.set(title=title, xlim=(-reach, reach), ylim=(-reach, reach), xticks=[], yticks=[])


def draw_sharing(axes: Axes, weight: np.ndarray) -> None:
    """A letter and a colour for each parameter."""
    sizes = abs(weight).round(6)
    names = {size: n for n, size in enumerate(dict.fromkeys(sizes[sizes > 0].tolist()))}
    codes = np.array([[names.get(size, np.nan) for size in row] for row in sizes.tolist()])
    axes.imshow(codes, cmap="tab20", alpha=0.6)
    for (row, column), code in np.ndenumerate(codes):
        text = "0"
        if not np.isnan(code):
            text = "−" * int(weight[row, column] != weight[codes == code][0]) + chr(97 + int(code))
        axes.text(column, row, text, ha="center", va="center")
    ticks = [f"{joint} {axis}" for joint in JOINT_COLOURS for axis in "xy"]
    axes.set_xticks(range(6), ticks, rotation=45, ha="right")
    axes.set_yticks(range(6), ticks)
    axes.set_title(f"The dense weight: {len(names)} parameters for {weight.size} entries")


@torch.no_grad()
def draw(errors: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(14, 5), layout="constrained")
    axes = figure.subplot_mosaic("abww.ee\ncdww.ee", width_ratios=[1, 1, 1, 1, 0.05, 1, 1])
    torch.manual_seed(0)
    layer, pose = ChiralLinear(6, 6), torch.tensor([-1.0, -0.8, 1.6, 0.9, 0.3, 0.2])
    mirrored = chiral_transform(pose)
    poses = {"x": pose, "T(x)": mirrored, "f(x)": layer(pose), "f(T(x)) = T(f(x))": layer(mirrored)}
    for place, (title, joints) in zip("abcd", poses.items(), strict=True):
        draw_joints(axes[place], title, joints)
    draw_sharing(axes["w"], layer.dense_weight().numpy())
    for kind, name in enumerate(NETWORKS):
        places = np.arange(len(SHARES)) + (kind - 1) / 4
        means, spreads = errors[kind].mean(axis=1), errors[kind].std(axis=1)
        axes["e"].bar(places, means, 0.25, yerr=spreads, label=name)
    axes["e"].set_xticks(range(len(SHARES)), [f"{share:.0%} of the data" for share in SHARES])
    axes["e"].set(title="Lifting 2D poses to 3D", ylabel="Test error per joint, mm")
    axes["e"].legend()
    with atomic_file(path) as file:
        figure.savefig(file, format="png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path("data/poses.npz"))
    parser.add_argument("--steps", type=positive, default=1000)
    parser.add_argument("--seeds", type=positive, default=3)
    parser.add_argument("--out", type=Path, default=Path("output/chirality.png"))
    options = parser.parse_args()
    with reporting_errors(parser):
        table, errors = lifting(options.file, options.steps, options.seeds)
        draw(errors, options.out)
    print(f"{table.markdown()}\n\nThe figure is {options.out}")


if __name__ == "__main__":
    main()
