"""Sinkhorn's balancing of a score matrix, differentiable on torch tensors."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

from sgg.core import InputError
from sgg.core.boxes import Array
from sgg.matching.arrays import as_floats, batched, like, sizes, to_device, unmatch_scores

DUMMY_SCORE = -100.0
# Plain division is far cheaper than log-sum-exp. It is safe once rows and columns have each been
# normalised in the log domain, provided that what has underflowed is recomputed now and then.
LOG_DOMAIN_STEPS = 4
REFRESH_PERIOD = 10


def sinkhorn(
    s: Array,
    n1: Array | None = None,
    n2: Array | None = None,
    unmatch1: Array | None = None,
    unmatch2: Array | None = None,
    dummy_row: bool = False,
    max_iter: int = 10,
    tau: float = 1.0,
    batched_operation: bool = False,
    backend: str | None = None,
) -> Array:
    """exp(s / tau), its rows and columns normalised in turn, `max_iter` times in all.

    Shapes are as for `hungarian`. The shorter side goes first; `dummy_row` pads it to a square.
    """
    given = as_floats(s)
    scores, xp = batched("sinkhorn", "s", given), array_namespace(given)
    batch, height, width = scores.shape
    rows = sizes("sinkhorn", "n1", n1, batch, height)
    columns = sizes("sinkhorn", "n2", n2, batch, width)
    if not (tau > 0 and max_iter >= 1):
        raise InputError(f"sinkhorn: tau and max_iter must be positive, not {tau} and {max_iter}")
    if 0 in scores.shape:
        return given
    columns_first = (rows > columns) | ((rows == columns) & (height > width))
    real = to_device(inside(rows, columns, height, width), scores)
    logs = xp.where(real, scores / tau, -np.inf)
    spare_rows, spare_columns = rows, columns
    if dummy_row:
        spare_rows = spare_columns = np.maximum(rows, columns)
        side = max(height, width)
        dummies = inside(spare_rows, spare_columns, side, side) & ~inside(rows, columns, side, side)
        logs = xp.where(to_device(dummies, scores), DUMMY_SCORE, _padded(logs, side, side))
    if single := unmatch_scores("sinkhorn", scores, unmatch1, unmatch2):
        # A further column and row, which are never normalised themselves, take up the slack.
        last_column, last_row = (
            xp.where(
                to_device(np.arange(side.shape[1]) < counts[:, None], side), side / tau, -np.inf
            )
            for side, counts in zip(single, (rows, columns), strict=True)
        )
        logs = xp.concat([logs, _padded(last_column[:, :, None], logs.shape[1], 1)], axis=2)
        logs = xp.concat([logs, _padded(last_row[:, None, :], 1, logs.shape[2])], axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        plan = balance(logs, spare_rows, spare_columns, max_iter, columns_first)
    plan = xp.where(real, plan[:, :height, :width], 0.0)
    if xp.any(xp.isnan(plan)):
        raise InputError("sinkhorn: s holds NaN or +inf, or a row or column of only -inf")
    return plan.reshape(given.shape)


def inside(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> np.ndarray:
    in_rows, in_columns = np.arange(height) < rows[:, None], np.arange(width) < columns[:, None]
    return in_rows[:, :, None] & in_columns[:, None, :]


def _padded(logs: Array, height: int, width: int) -> Array:
    for axis, length in (1, height), (2, width):
        shape = list(logs.shape)
        shape[axis] = length - shape[axis]
        logs = array_namespace(logs).concat([logs, like(np.full(shape, -np.inf), logs)], axis=axis)
    return logs


def balance(
    logs: Array, rows: np.ndarray, columns: np.ndarray, steps: int, columns_first: np.ndarray
) -> Array:
    """Sinkhorn's steps on [b, n1, n2] logarithms, for the first `rows` and `columns` of each."""
    xp = array_namespace(logs)
    # With the batch last, sums over short rows run along contiguous memory.
    logs = xp.permute_dims(logs, (1, 2, 0))
    logs = xp.reshape(xp.reshape(logs, (-1,)), logs.shape)
    filled = (rows > 0) & (columns > 0)
    lines = [
        ((np.arange(logs.shape[1])[:, None] < columns) & filled)[None],  # summed over axis 0
        ((np.arange(logs.shape[0])[:, None] < rows) & filled)[:, None],
    ]
    masks = [to_device(line, logs) for line in lines]
    shifts: list[Any] = [0, 0]
    for step in range(steps + int(columns_first.any())):
        axis = 1 - step % 2
        active = masks[axis]
        if step in (0, steps):  # a matrix that starts with its columns runs one step later
            active = to_device(lines[axis] & (columns_first == (step > 0)), logs)
        if step < LOG_DOMAIN_STEPS or step % REFRESH_PERIOD == 0:
            logs, shifts = logs - shifts[0] - shifts[1], [0, 0]
            if step < LOG_DOMAIN_STEPS:
                logs = logs - xp.where(active, xp.max(logs, axis=axis, keepdims=True), 0.0)
            plan = xp.exp(logs.clip(max=1))  # only lines that await their turn are clipped
        totals = xp.where(active, plan.sum(axis=axis, keepdims=True), 1.0)
        plan, shifts[axis] = plan / totals, shifts[axis] + xp.log(totals)
    return xp.permute_dims(plan, (2, 0, 1))
