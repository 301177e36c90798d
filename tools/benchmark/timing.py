"""Medians of wall-clock time, on a CPU or a GPU."""

import time
from collections import Counter
from collections.abc import Callable
from statistics import median
from typing import Any

import torch


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(job: Callable[[], object], budget: float = 1.5, least: int = 3) -> float:
    """The median of at least `least` calls, and of as many as fit the budget, after one more."""
    job()
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        started = now()
        job()
        times.append(now() - started)
    return median(times)


class Stopwatch:
    """Adds up the time spent in chosen methods."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()

    def watch(self, name: str, owner: Any, method: str = "forward") -> None:
        original = getattr(owner, method)

        def timed(*arguments: Any) -> Any:
            started = now()
            result = original(*arguments)
            self.totals[name] += now() - started  # type: ignore[assignment]
            return result

        setattr(owner, method, timed)
