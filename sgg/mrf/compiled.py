"""Numba and memory, as the kernels here use them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compiled on first use. The cache is beside the source, or else in the user's cache folder."""
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:  # neither folder can be written
        return njit(function, **options)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Kernels cannot allocate, since counting references to their arrays would double their time.

    They cast indices to unsigned types where that spares a test for negative ones.
    """
    return compiled(function, nogil=True, _nrt=False)


def workspace(**layout: tuple[Any, ...]) -> dict[str, np.ndarray]:
    """Zeroed arrays, each given as (type, *shape), cut from one block.

    NumPy gives a large block huge pages. Faulting in small ones takes as long as an easy cut.
    """
    sizes = [np.dtype(kind).itemsize * math.prod(shape) for kind, *shape in layout.values()]
    block, first, arrays = np.zeros(sum(sizes) + 8 * len(sizes), np.uint8), 0, {}
    for size, (name, (kind, *shape)) in zip(sizes, layout.items(), strict=True):
        arrays[name] = np.ndarray(shape, kind, block, first)
        first += size + -size % 8
    return arrays
