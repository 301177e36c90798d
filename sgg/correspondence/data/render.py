"""A headless renderer, and the true flow between two of its views."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from sgg.correspondence.data.camera import project
from sgg.correspondence.data.meshes import Mesh
from sgg.mrf.compiled import compiled

DEPTH_TOLERANCE = 1e-4  # of the distance to the object


@dataclass
class Rendering:
    """What each pixel's centre sees of a mesh."""

    mesh: Mesh
    camera: np.ndarray  # [3, 4]
    faces: np.ndarray  # [size, size] -1 for the background
    depth: np.ndarray  # [size, size]

    @property
    def mask(self) -> np.ndarray:
        return self.faces >= 0

    def points(self) -> np.ndarray:
        """The surface point [n, 3] at each pixel of `mask`."""
        size, mask = len(self.faces), self.mask
        rays = np.column_stack([_centres(size)[mask.ravel()] / size, np.ones(mask.sum())])
        projected = rays * self.depth[mask][:, None] - self.camera[:, 3]
        return projected @ np.linalg.inv(self.camera[:, :3]).T


def render(mesh: Mesh, camera: np.ndarray, size: int) -> Rendering:
    faces, depth = _look(mesh, camera, _centres(size), size)
    return Rendering(mesh, camera, faces.reshape(size, size), depth.reshape(size, size))


def true_flow(source: Rendering, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flow [2, size, size] in pixels to the camera `target`, and which pixels it can see."""
    size, mask = len(source.faces), source.mask
    places, depths = project(target, source.points())
    places = places * size
    flow, matchable = np.zeros((2, size, size), np.float32), np.zeros((size, size), bool)
    flow[:, mask] = (places - _centres(size)[mask.ravel()]).T
    _, nearest = _look(source.mesh, target, places, size)
    inside = ((places >= 0) & (places < size)).all(axis=1)
    matchable[mask] = inside & (depths <= nearest + DEPTH_TOLERANCE)
    return flow, matchable


@cache
def _centres(size: int) -> np.ndarray:
    return np.ascontiguousarray(np.mgrid[:size, :size][::-1].reshape(2, -1).T + 0.5)


def _look(
    mesh: Mesh, camera: np.ndarray, places: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    corners, depths = project(camera, mesh.vertices)
    return _nearest_faces(corners * size, 1 / depths, mesh.faces, places, size)


@compiled
def _nearest_faces(
    corners: np.ndarray, nearness: np.ndarray, faces: np.ndarray, places: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """A z-buffer over any places [n, 2] in a picture: each one's nearest face, and its depth."""
    # The places in one pixel form a linked list, so a face tests only those in its box.
    first, following = np.full((size, size), -1, np.int32), np.full(len(places), -1, np.int32)
    for at in range(len(places)):
        x, y = places[at, 0], places[at, 1]
        if 0 <= x < size and 0 <= y < size:
            following[at], first[int(y), int(x)] = first[int(y), int(x)], at
    seen, depth = np.full(len(places), -1, np.int32), np.full(len(places), np.inf)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, bx, cx = corners[a, 0], corners[b, 0], corners[c, 0]
        ay, by, cy = corners[a, 1], corners[b, 1], corners[c, 1]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if abs(area) < 1e-9:
            continue
        per_area = 1 / area
        for row in range(max(0, int(min(ay, by, cy))), min(size, int(max(ay, by, cy)) + 1)):
            for column in range(max(0, int(min(ax, bx, cx))), min(size, int(max(ax, bx, cx)) + 1)):
                at = first[row, column]
                while at >= 0:
                    x, y = places[at, 0], places[at, 1]
                    u = ((bx - x) * (cy - y) - (by - y) * (cx - x)) * per_area
                    v = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) * per_area
                    if min(u, v, 1 - u - v) > -1e-9:
                        # Under perspective it is 1 / depth that is linear across the picture.
                        z = 1 / (u * nearness[a] + v * nearness[b] + (1 - u - v) * nearness[c])
                        if z < depth[at]:
                            seen[at], depth[at] = face, z
                    at = following[at]
    return seen, depth
