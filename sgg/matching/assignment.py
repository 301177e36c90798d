"""Optimal assignment."""

import numpy as np
from array_api_compat import is_torch_array

from sgg.core import InputError
from sgg.core.boxes import Array


def to_numpy(array: Array) -> np.ndarray:
    return array.detach().cpu().double().numpy() if is_torch_array(array) else np.asarray(array)


def like(result: np.ndarray, example: Array) -> Array:
    """`result` with the library, device and type of `example`."""
    if is_torch_array(example):
        return example.new_tensor(result)
    return result.astype(np.asarray(example).dtype)


def hungarian(s: Array, n1: Array | None = None, n2: Array | None = None) -> Array:
    """The 0/1 matrix that assigns rows to columns one to one with the highest total score.

    `s` is [rows, columns] or [batch, rows, columns]. `n1` and `n2`, each [batch], say how many
    rows and columns of each matrix are real. A score of -inf forbids a match.
    """
    from scipy.optimize import linear_sum_assignment

    scores = to_numpy(s)
    if scores.ndim not in (2, 3):
        raise InputError(f"hungarian: s must have 2 or 3 dimensions, not shape {scores.shape}")
    batch = scores if scores.ndim == 3 else scores[None]
    row_counts = _counts("n1", n1, len(batch), batch.shape[1])
    column_counts = _counts("n2", n2, len(batch), batch.shape[2])
    assignment = np.zeros(batch.shape)
    for index, (rows, columns) in enumerate(zip(row_counts, column_counts, strict=True)):
        try:
            chosen = linear_sum_assignment(batch[index, :rows, :columns], maximize=True)
        except ValueError as error:
            raise InputError(
                f"hungarian: matrix {index} holds NaN or +inf, or -inf forbids every assignment"
            ) from error
        assignment[index][chosen] = 1
    return like(assignment.reshape(scores.shape), s)


def _counts(name: str, given: Array | None, batch: int, limit: int) -> np.ndarray:
    counts = np.full(batch, limit) if given is None else to_numpy(given).astype(int).reshape(-1)
    if len(counts) != batch or ((counts < 0) | (counts > limit)).any():
        raise InputError(f"hungarian: {name} must hold {batch} sizes between 0 and {limit}")
    return counts
