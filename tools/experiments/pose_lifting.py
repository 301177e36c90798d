"""Lifting 2D poses to 3D with a residual network, ordinary or chiral."""

import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from sgg.chiral import ChiralActivation, ChiralBatchNorm1d, ChiralLinear, Symmetry
from sgg.core.files import reading

GROUPING, JOINTS = (6, 6, 5), 17
WIDTH, NEGATED = 16 * JOINTS, 4
CAMERA_DISTANCE = 5.0  # metres
BATCH = 128
MIRROR_2D, MIRROR_3D = Symmetry(2 * JOINTS, GROUPING), Symmetry(3 * JOINTS, GROUPING)


class Poses(NamedTuple):
    seen: Tensor  # [n, 34]
    true: Tensor  # [n, 51] metres from the pelvis, in the camera's axes

    def take(self, rows: Tensor | np.ndarray) -> "Poses":
        return Poses(self.seen[rows], self.true[rows])


def load_poses(path: Path) -> tuple[Poses, Poses, Poses]:
    """Training, validation and test frames, each seen by one camera at a random bearing."""
    with reading(path), np.load(path) as file:
        xyz, is_test, sequence = file["xyz"], file["is_test"], file["sequence"]
    bearings = np.random.default_rng(0).uniform(0, 2 * np.pi, (len(xyz), 1))
    turned = torch.tensor(xyz @ Rotation.from_euler("y", bearings).as_matrix(), dtype=torch.float32)
    projected = turned[..., :2] / (1 - turned[..., 2:] / CAMERA_DISTANCE)
    poses, held_out = Poses(projected.flatten(1), turned.flatten(1)), sequence % 6 == 0
    return poses.take(~is_test & ~held_out), poses.take(~is_test & held_out), poses.take(is_test)


class Lifter(nn.Module):
    def __init__(self, chiral: bool) -> None:
        super().__init__()

        def linear(inputs: int, outputs: int) -> nn.Module:
            negated = (NEGATED if size == WIDTH else 1 for size in (inputs, outputs))
            if chiral:
                return ChiralLinear(inputs, outputs, [GROUPING] * 2, *negated)
            return nn.Linear(inputs, outputs)

        def layer(inputs: int) -> nn.Module:
            joints = WIDTH, GROUPING, NEGATED
            norm = ChiralBatchNorm1d(*joints) if chiral else nn.BatchNorm1d(WIDTH)
            activation = ChiralActivation(*joints) if chiral else nn.ReLU()
            return nn.Sequential(linear(inputs, WIDTH), norm, activation)

        self.first, self.last = layer(2 * JOINTS), linear(WIDTH, 3 * JOINTS)
        self.blocks = nn.ModuleList(nn.Sequential(layer(WIDTH), layer(WIDTH)) for _ in range(2))

    def forward(self, seen: Tensor) -> Tensor:
        hidden = self.first(seen)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.last(hidden)


def millimetres(first: Tensor, second: Tensor) -> Tensor:
    """The mean distance between corresponding joints."""
    return 1000 * (first - second).unflatten(1, (JOINTS, 3)).norm(dim=2).mean()


def train(model: Lifter, poses: Poses, validation: Poses, flip: bool, steps: int) -> Lifter:
    """The model at the best of five checks on `validation`."""
    if flip:
        mirrored = MIRROR_2D(poses.seen), MIRROR_3D(poses.true)
        poses = Poses(*(torch.cat(both) for both in zip(poses, mirrored, strict=True)))
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    checks = []
    for left in reversed(range(steps)):
        batch = poses.take(torch.randint(len(poses.seen), (BATCH,)))
        optimiser.zero_grad()
        millimetres(model(batch.seen), batch.true).backward()
        optimiser.step()
        schedule.step()
        if left % max(steps // 5, 1) == 0:
            frozen = copy.deepcopy(model).eval().requires_grad_(False)
            checks.append((millimetres(frozen(validation.seen), validation.true).item(), frozen))
    return min(checks, key=lambda check: check[0])[1]
