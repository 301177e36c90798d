"""Optimal assignment."""

import numpy as np

from sgg.core import InputError
from sgg.core.boxes import Array
from sgg.matching.arrays import batched, like, sizes, to_numpy, unmatch_scores


def hungarian(
    s: Array,
    n1: Array | None = None,
    n2: Array | None = None,
    unmatch1: Array | None = None,
    unmatch2: Array | None = None,
    nproc: int = 1,
    backend: str | None = None,
) -> Array:
    """The 0/1 matrix that assigns rows to columns one to one with the highest total score.

    `s` is [rows, columns] or [batch, rows, columns]. `n1` and `n2`, each [batch], say how many
    rows and columns of each matrix are real. A score of -inf forbids a match. With `unmatch1` and
    `unmatch2`, a row or column may stay single and earn that score. The last two arguments are
    pygmtools', and have no effect.
    """
    from scipy.optimize import linear_sum_assignment

    given = to_numpy(s)
    scores = batched("hungarian", "s", given)
    row_counts = sizes("hungarian", "n1", n1, len(scores), scores.shape[1])
    column_counts = sizes("hungarian", "n2", n2, len(scores), scores.shape[2])
    exact = scores.astype(float)
    if single := unmatch_scores("hungarian", exact, unmatch1, unmatch2):
        # -inf means "match this if at all possible", and so does a score below any finite total.
        largest = max(np.abs(part[np.isfinite(part)]).max(initial=1) for part in (exact, *single))
        by_row, by_column = (side.clip(min=-4 * largest * sum(scores.shape[1:])) for side in single)
        # Only a match's gain over leaving both ends single counts, and no gain is no match.
        scores = (exact - by_row[:, :, None] - by_column[:, None, :]).clip(min=0)
    assignment = np.zeros(scores.shape, dtype=bool)
    for index, (rows, columns) in enumerate(zip(row_counts, column_counts, strict=True)):
        try:
            chosen = linear_sum_assignment(scores[index, :rows, :columns], maximize=True)
        except ValueError as error:
            raise InputError(
                f"hungarian: matrix {index} holds NaN or +inf, or -inf forbids every assignment"
            ) from error
        assignment[index][chosen] = True
    if single:
        assignment &= scores > 0
    return like(assignment.reshape(given.shape), s)
