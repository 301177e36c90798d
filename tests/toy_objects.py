"""Generated meshes and photos for the correspondence tests."""

import numpy as np
import trimesh
from PIL import Image

from sgg.correspondence.data.appearance import shade
from sgg.correspondence.data.camera import affine, camera, project
from sgg.correspondence.data.meshes import Mesh
from sgg.correspondence.data.render import render


def toy(seed):
    """A lorry of three boxes. It has a front and a back, and hides parts of itself."""
    height = 0.3 + 0.15 * (seed % 4)
    boxes = [
        ([1, 0.5, 2.4], [0, 0, 0], [220, 40, 40]),
        ([0.8, 0.9, 0.6], [0, 0.6, 0.7], [40, 60, 220]),
        ([0.6, height, 0.7], [0, 0.2 + height / 2, -0.6], [30, 160, 60]),
    ]
    parts = []
    for extents, centre, colour in boxes:
        parts.append(trimesh.creation.box(extents).apply_translation(centre))
        parts[-1].visual.vertex_colors = [*colour, 255]
    return trimesh.util.concatenate(parts)


def toy_mesh(seed):
    shape = toy(seed)
    return Mesh.of(shape.vertices, shape.faces, shape.visual.face_colors[:, :3] / 255)


def write_photos(folder, count, seed):
    """Lorries of varied place, size and pose, each with a CSV of points on its near side."""
    folder.mkdir()
    random, mesh = np.random.default_rng(seed), toy_mesh(0)
    for number in range(count):
        zoom, centre = random.uniform(0.8, 1.0), random.uniform(0.32, 0.68, 2)
        matrix = camera(mesh.extents, random.uniform(70, 110), 10)
        matrix = affine(zoom, centre - zoom / 2) @ matrix
        pixels = shade(render(mesh, matrix, 120), mesh.colours)
        photo = Image.fromarray((pixels * 255).astype(np.uint8)).resize((150, 120))
        photo.save(folder / f"{number}.png")
        places, _ = project(
            matrix, np.array([[0.5, -0.3, -0.3], [0.5, -0.3, 0.3], [0.4, 0.2, 0.3]])
        )
        rows = zip(("rear", "front", "cab"), places * photo.size, strict=True)
        lines = "".join(f"{name},{x},{y}\n" for name, (x, y) in rows)
        (folder / f"{number}.csv").write_text(f"name,x,y\n{lines}")
    return folder
