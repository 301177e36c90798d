"""Cameras, as 3 x 4 matrices from a mesh's cube to a picture whose sides run from 0 to 1.

The last row gives the depth, so moving the picture is a product with a 3 x 3 affine matrix.
"""

import numpy as np

DISTANCE = 1.8  # in lengths of the object


def camera(extents: np.ndarray, azimuth: float, elevation: float) -> np.ndarray:
    """Centred on an object of these proportions; azimuth 0 looks at its +z side. In degrees."""
    turn, tilt = np.radians([azimuth, elevation])
    towards = np.array([np.sin(turn) * np.cos(tilt), np.sin(tilt), np.cos(turn) * np.cos(tilt)])
    right = np.array([np.cos(turn), 0, -np.sin(turn)])
    axes = np.array([right, np.cross(right, towards), -towards / DISTANCE])
    centred = np.column_stack([axes * extents / extents.max(), [0, 0, 1]])
    return affine(0.7, (0.5, 0.5)) @ centred


def affine(scale: float | np.ndarray, shift: tuple[float, float] | np.ndarray) -> np.ndarray:
    matrix = np.diag([*np.broadcast_to(scale, 2), 1.0])
    matrix[:2, 2] = shift
    return matrix


def project(matrix: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places [n, 2] and depths [n] of points [n, 3]."""
    projected = points @ matrix[:, :3].T + matrix[:, 3]
    return projected[:, :2] / projected[:, 2:], projected[:, 2]


def bounds(matrix: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the size of the points' box in the picture."""
    places, _ = project(matrix, points)
    low, high = places.min(axis=0), places.max(axis=0)
    return (low + high) / 2, high - low
