"""Rows of many images in one array. `starts` is [images + 1]: where each image's rows begin."""

import numpy as np


def starts_of(counts: np.ndarray | list[int]) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def owners(starts: np.ndarray) -> np.ndarray:
    """The image of each row."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def ranges(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ranges firsts[i] .. firsts[i] + counts[i], end to end."""
    starts = starts_of(counts)
    return np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])


def kept_starts(starts: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """`starts` once the rows outside the mask `keep` are removed."""
    return starts_of(keep)[starts]


def first_occurrences(*columns: np.ndarray) -> np.ndarray:
    """A mask of the rows whose values, in these non-negative columns, have not come before."""
    mask = np.zeros(len(columns[0]), dtype=bool)
    mask[np.unique(row_keys(*columns), return_index=True)[1]] = True
    return mask


def row_keys(*columns: np.ndarray) -> np.ndarray:
    """One integer per row of these non-negative columns, equal only for equal rows."""
    return np.ravel_multi_index(columns, [int(column.max(initial=0)) + 1 for column in columns])


def ranking(scores: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Row numbers in each image's order of merit. Ties keep their order."""
    cost = -scores
    order = np.arange(len(scores))
    out_of_order = np.flatnonzero(cost[1:] < cost[:-1]) + 1
    out_of_order = out_of_order[~np.isin(out_of_order, starts)]
    # Many small sorts beat one large one, and most files arrive sorted.
    for image in np.unique(np.searchsorted(starts, out_of_order, side="right") - 1).tolist():
        first, end = starts[image], starts[image + 1]
        order[first:end] = first + cost[first:end].argsort(kind="stable")
    return order
