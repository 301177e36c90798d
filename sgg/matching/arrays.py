"""Taking the user's arrays in, and handing results back in the same library."""

import numpy as np
from array_api_compat import array_namespace, device, is_torch_array

from sgg.core import InputError
from sgg.core.boxes import Array


def as_floats(array: Array) -> Array:
    """float32 or float64, in the array's own library. Lists become NumPy arrays."""
    array = array if is_torch_array(array) else np.asarray(array)
    xp = array_namespace(array)
    return array if array.dtype in (xp.float32, xp.float64) else xp.astype(array, xp.float32)


def to_numpy(array: Array) -> np.ndarray:
    if is_torch_array(array):
        return (as_floats(array) if array.is_floating_point() else array).detach().cpu().numpy()
    return np.asarray(array)


def to_device(values: np.ndarray, example: Array) -> Array:
    """`values` in the library, and on the device, of `example`."""
    if not is_torch_array(example):
        return values
    return array_namespace(example).asarray(values, device=device(example))


def like(values: Array, example: Array) -> Array:
    """As `to_device`, and with the type of `example` too. A tensor keeps its gradient."""
    if is_torch_array(example):
        return values.to(example) if is_torch_array(values) else example.new_tensor(values)
    return to_numpy(values).astype(np.asarray(example).dtype, copy=False)


def batched(caller: str, name: str, array: Array) -> Array:
    if array.ndim not in (2, 3):
        raise InputError(f"{caller}: {name} must have 2 or 3 dimensions, not {tuple(array.shape)}")
    return array if array.ndim == 3 else array[None]


def sizes(caller: str, name: str, given: Array | None, batch: int, limit: int) -> np.ndarray:
    """How much of each padded matrix is real."""
    counts = np.full(batch, limit) if given is None else to_numpy(given).astype(int).reshape(-1)
    if len(counts) not in (1, batch) or ((counts < 0) | (counts > limit)).any():
        raise InputError(f"{caller}: {name} must hold {batch} sizes between 0 and {limit}")
    return np.broadcast_to(counts, batch)


def unmatch_scores(caller: str, scores: Array, *unmatch: Array | None) -> list[Array] | None:
    """The scores for leaving each row [b, n1], and each column [b, n2], without a partner."""
    if all(side is None for side in unmatch):
        return None
    batch, *lengths = scores.shape
    sides = [like(as_floats(side), scores) for side in unmatch if side is not None]
    shapes = [tuple(side.shape) if side.ndim == 2 else (1, *side.shape) for side in sides]
    if shapes != [(batch, length) for length in lengths]:
        raise InputError(
            f"{caller}: unmatch1 and unmatch2 must hold a score per row and per column"
        )
    return [side.reshape(shape) for side, shape in zip(sides, shapes, strict=True)]


def require_finite(caller: str, name: str, array: Array) -> None:
    # The extremes show any NaN or infinity, without a second array as large as the first.
    if 0 not in array.shape and not abs(array.max()) + abs(array.min()) < np.inf:
        raise InputError(f"{caller}: {name} holds NaN or infinity")
