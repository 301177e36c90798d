"""Data order and randomness, each a pure function of the step.

So a resumed run needs no stored random state, and the number of processes changes no draw.
Detectron2's samplers can do neither.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sgg.core import InputError
from sgg.data.repeat_factors import repeated


def derive_seed(*keys: int) -> int:
    return int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0])


class Draw(NamedTuple):
    """An item of the data set, and the seed of its augmentation."""

    item: int
    seed: int


@dataclass
class Batches:
    """This process's share of each step's batch, as `accumulation` lists of draws."""

    groups: np.ndarray  # [items]; batches mostly keep to one group, such as one aspect ratio
    batch_size: int
    steps: range
    seed: int = 0
    accumulation: int = 1
    rank: int = 0
    world_size: int = 1
    repeats: np.ndarray | None = None  # [items] how often an epoch shows each; by default once

    def __post_init__(self) -> None:
        if self.batch_size % (self.world_size * self.accumulation):
            raise InputError(
                f"a batch of {self.batch_size} images cannot be shared equally between "
                f"{self.world_size} processes times {self.accumulation} accumulation steps"
            )

    def _epoch(self, number: int) -> np.ndarray:
        random = np.random.default_rng([self.seed, number])
        order = random.permutation(len(self.groups))
        if self.repeats is not None:
            order = repeated(order, self.repeats, random)
        order = order[self.groups[order].argsort(kind="stable")]
        batches = math.ceil(len(order) / self.batch_size)
        return random.permutation(np.resize(order, (batches, self.batch_size)))

    def __iter__(self) -> Iterator[list[Draw]]:
        epoch = self._epoch(0)
        slots = np.arange(self.batch_size).reshape(self.world_size, self.accumulation, -1)
        for step in self.steps:
            number, position = divmod(step, len(epoch))
            if position == 0 or step == self.steps.start:
                epoch = self._epoch(number)
            for part in slots[self.rank].tolist():
                yield [Draw(int(epoch[position, s]), derive_seed(self.seed, step, s)) for s in part]
