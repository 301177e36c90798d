"""A headless renderer, and the true flow between two of its views."""

from dataclasses import dataclass

import numba
import numpy as np

from sgg.correspondence.camera import project
from sgg.correspondence.meshes import Mesh

DEPTH_TOLERANCE = 0.005  # of the distance to the object


@dataclass
class View:
    """What each pixel's centre sees of a mesh."""

    camera: np.ndarray  # [3, 4]
    faces: np.ndarray  # [size, size] -1 for the background
    depth: np.ndarray  # [size, size] 0 for the background
    points: np.ndarray  # [size, size, 3] in the mesh's cube

    @property
    def mask(self) -> np.ndarray:
        return self.faces >= 0


def render(mesh: Mesh, camera: np.ndarray, size: int) -> View:
    places, depths = project(camera, mesh.vertices)
    return View(camera, *_rasterise(places * size, 1 / depths, mesh.vertices, mesh.faces, size))


@numba.njit(cache=True)
def _rasterise(
    places: np.ndarray, nearness: np.ndarray, vertices: np.ndarray, faces: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    seen = np.full((size, size), -1, np.int32)
    depth = np.zeros((size, size), np.float32)
    points = np.zeros((size, size, 3), np.float32)
    for face in range(len(faces)):
        a, b, c = faces[face]
        (ax, ay), (bx, by), (cx, cy) = places[a], places[b], places[c]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if abs(area) < 1e-12:
            continue
        for row in range(max(0, int(min(ay, by, cy))), min(size, int(max(ay, by, cy)) + 1)):
            for column in range(max(0, int(min(ax, bx, cx))), min(size, int(max(ax, bx, cx)) + 1)):
                x, y = column + 0.5, row + 0.5
                u = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area
                v = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area
                if min(u, v, 1 - u - v) < -1e-9:
                    continue
                # Under perspective it is 1 / depth that varies linearly across the picture.
                u, v, w = u * nearness[a], v * nearness[b], (1 - u - v) * nearness[c]
                z = 1 / (u + v + w)
                if seen[row, column] < 0 or z < depth[row, column]:
                    seen[row, column], depth[row, column] = face, z
                    for axis in range(3):
                        points[row, column, axis] = z * (
                            u * vertices[a, axis] + v * vertices[b, axis] + w * vertices[c, axis]
                        )
    return seen, depth, points


def true_flow(source: View, target: View) -> tuple[np.ndarray, np.ndarray]:
    """The flow [2, size, size] in pixels, and which pixels show a point that `target` shows too."""
    size, mask = len(source.faces), source.mask
    places, depths = project(target.camera, source.points[mask])
    places = places * size
    flow, matchable = np.zeros((2, size, size), np.float32), np.zeros((size, size), bool)
    flow[:, mask] = places.T - np.nonzero(mask)[::-1] - 0.5
    # A point on a slanted surface lies between the depths of the four pixels around it.
    depth = np.pad(target.depth, 1)
    x, y = (places + 0.5).clip(0, size).astype(int).T
    farthest = np.max([depth[y, x], depth[y + 1, x], depth[y, x + 1], depth[y + 1, x + 1]], axis=0)
    inside = ((places >= 0) & (places <= size)).all(axis=1)
    matchable[mask] = inside & (depths <= farthest + DEPTH_TOLERANCE)
    return flow, matchable
