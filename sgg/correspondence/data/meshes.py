"""3D models, with y up."""

import io
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sgg.core import InputError
from sgg.core.files import reading
from sgg.correspondence.extras import import_trimesh

SUFFIXES = (".obj", ".ply", ".stl", ".off", ".glb")
MAX_BYTES = 256 * 2**20
MAX_FACES = 1_000_000


@dataclass(eq=False)
class Mesh:
    """Scaled to fill the cube from -0.5 to 0.5, so that one model can take another's place."""

    vertices: np.ndarray  # [v, 3]
    faces: np.ndarray  # [f, 3]
    colours: np.ndarray  # [f, 3] from 0 to 1
    extents: np.ndarray  # [3] the model's own proportions

    @classmethod
    def of(cls, vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray) -> "Mesh":
        used, renumbered = np.unique(faces, return_inverse=True)
        vertices = np.asarray(vertices, np.float64)[used]
        low, high = vertices.min(axis=0), vertices.max(axis=0)
        extents = np.maximum(high - low, (high - low).max() / 1000)
        return cls(
            (vertices - (low + high) / 2) / extents,
            renumbered.reshape(-1, 3),
            np.asarray(colours, np.float32),
            extents / extents.max(),
        )

    @cached_property
    def normals(self) -> np.ndarray:
        a, b, c = (self.vertices * self.extents)[self.faces.T]
        normals = np.cross(b - a, c - a)
        return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-12)


def load_mesh(path: Path) -> Mesh:
    trimesh = import_trimesh()
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of 256 MiB for a mesh")
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        with warnings.catch_warnings(action="ignore"):
            resolver = trimesh.resolvers.FilePathResolver(path)
            kind = path.suffix[1:].lower()
            scene = trimesh.load_scene(io.BytesIO(content), kind, resolver, process=False)
            parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh)]
            loaded = trimesh.util.concatenate([_with_colours(part) for part in parts])
            corners, has_area = loaded.triangles, loaded.area > 0
    except Exception as error:  # the parsers raise whatever a damaged file leads them to
        raise InputError(f"{path}: not a readable mesh: {error}") from error
    if not np.isfinite(corners).all():
        raise InputError(f"{path}: a vertex is NaN or infinite")
    if not has_area:
        raise InputError(f"{path}: not a usable mesh: it has no triangle with an area")
    if len(corners) > MAX_FACES:
        raise InputError(f"{path}: {len(corners):,} triangles; the limit is {MAX_FACES:,}")
    return Mesh.of(loaded.vertices, loaded.faces, loaded.visual.face_colors[:, :3] / 255)


def _with_colours(part: Any) -> Any:
    """Materials and textures become colours of the vertices."""
    if part.visual.kind == "texture":
        material, uv = part.visual.material, part.visual.uv
        colours = None if uv is None else material.to_color(uv)
        part.visual = part.visual.to_color()
        part.visual.mesh = part
        part.visual.vertex_colors = material.main_color if colours is None else colours
    return part
