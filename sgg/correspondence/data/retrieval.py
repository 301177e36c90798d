"""Finding, for each photo, the pose and the models that look most like its object."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from sgg.correspondence.data.appearance import shade
from sgg.correspondence.data.camera import affine, bounds, camera
from sgg.correspondence.data.hog import CELL, WINDOW, Whitening, hog
from sgg.correspondence.data.meshes import Mesh
from sgg.correspondence.data.render import render

AZIMUTHS = range(0, 360, 12)
SCALES = 2 ** (np.arange(-1, 9) / 6)  # the photo's longer side, in windows
MARGINS = (2, 5)  # cells by which a window may overhang the photo's longer and shorter side
# In standard deviations of a template's score: photos show their object large and near the middle.
SIZE_PRIOR, CENTRE_PRIOR = 2.0, 10.0
MAX_PHOTOS_FOR_STATISTICS = 200


@dataclass
class Pose:
    """The viewpoint that fits a photo best, its template's score, and each mesh's score there."""

    camera: np.ndarray  # [3, 4] into the photo
    azimuth: float
    score: float
    model_scores: np.ndarray  # [meshes]


def retrieve(
    photos: list[Image.Image],
    meshes: list[Mesh],
    elevations: tuple[float, ...],
    stretches: tuple[float, ...],
    same_side: bool,
) -> list[Pose]:
    """HOG mistakes front for back. With `same_side`, the photos vote on which side they show."""
    search = _Search(photos, meshes, elevations, stretches)
    by_side = list(zip(*map(search.best_of_each_side, photos), strict=True))
    if same_side:
        return list(max(by_side, key=lambda poses: sum(pose.score for pose in poses)))
    return [max(poses, key=lambda pose: pose.score) for poses in zip(*by_side, strict=True)]


class _Search:
    """Slides one template a pose, averaged over the models; then scores each model there."""

    def __init__(
        self,
        photos: list[Image.Image],
        meshes: list[Mesh],
        elevations: tuple[float, ...],
        stretches: tuple[float, ...],
    ) -> None:
        extents = np.mean([mesh.extents for mesh in meshes], axis=0)
        outline = np.vstack([mesh.vertices[:: len(mesh.vertices) // 200 + 1] for mesh in meshes])
        poses = list(product(stretches, AZIMUTHS, elevations))
        self.azimuths = np.array([azimuth for _, azimuth, _ in poses])
        self.cameras = [
            _framed(camera(extents * [1, 1, stretch], azimuth, elevation), outline)
            for stretch, azimuth, elevation in poses
        ]
        features, masks = zip(*(_describe(meshes, one) for one in self.cameras), strict=True)
        self.features, self.masks = torch.stack(features), torch.stack(masks)
        sample = photos[:MAX_PHOTOS_FOR_STATISTICS]
        self.whitening = Whitening([level for photo in sample for level in _pyramid(photo)[3:]])
        self.filters = self.whitening.templates(self.features.mean(dim=1), self.masks)

    def best_of_each_side(self, photo: Image.Image) -> list[Pose]:
        windows, placements, margin = [], [], _margin(photo)
        for level in _pyramid(photo):
            padded = F.pad(level - self.whitening.mean, margin.repeat(2).tolist())
            windows.append(F.unfold(padded[None], WINDOW)[0])
            cells = np.array(level.shape[:0:-1])
            columns, rows = cells + 2 * margin - WINDOW + 1
            corners = np.mgrid[:rows, :columns][::-1].reshape(2, -1).T - margin
            in_cells = np.hstack([np.full_like(corners, WINDOW), corners])
            placements.append(in_cells / np.tile(cells, 2))
        seen, (size, corner) = torch.cat(windows, dim=1), np.hsplit(np.vstack(placements), 2)
        off_centre = np.square(corner + size / 2 - 0.5).sum(axis=1)
        prior = SIZE_PRIOR * np.log(size.min(axis=1)) - CENTRE_PRIOR * off_centre
        scores = (self.filters.flatten(1) @ seen).numpy() + prior  # [poses, windows]
        found = []
        for side in self.azimuths < 180, self.azimuths >= 180:
            best = np.where(side[:, None], scores, -np.inf).argmax()
            pose, at = divmod(int(best), scores.shape[1])
            models = self.whitening.templates(self.features[pose], self.masks[pose])
            matrix = affine(size[at], corner[at]) @ self.cameras[pose]
            model_scores = (models.flatten(1) @ seen[:, at]).numpy()
            found.append(Pose(matrix, self.azimuths[pose], scores[pose, at], model_scores))
        return found


def _framed(matrix: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Centred, and of one area in every pose, so that the scores compare."""
    centre, size = bounds(matrix, outline)
    zoom = min(0.6 / np.sqrt(size.prod()), 0.94 / size.max())
    return affine(zoom, 0.5 - zoom * centre) @ matrix


def _describe(meshes: list[Mesh], matrix: np.ndarray) -> tuple[Tensor, Tensor]:
    """Each model's HOG [meshes, BINS, WINDOW, WINDOW], and the cells that they mostly cover."""
    views = [render(mesh, matrix, WINDOW * CELL) for mesh in meshes]
    pictures = [shade(view, view.mesh.colours) for view in views]
    covered = torch.from_numpy(np.mean([view.mask for view in views], axis=0) > 0.25)
    return hog(torch.from_numpy(np.stack(pictures))), F.max_pool2d(covered[None].float(), CELL)


def _margin(photo: Image.Image) -> np.ndarray:
    return np.array(MARGINS if photo.width >= photo.height else MARGINS[::-1])


def _pyramid(photo: Image.Image) -> list[Tensor]:
    levels = []
    for scale in SCALES:
        cells = np.round(np.array(photo.size) * WINDOW * scale / max(photo.size))
        width, height = np.maximum(cells, WINDOW - 2 * _margin(photo)).astype(int) * CELL
        pixels = np.asarray(photo.resize((width, height)), np.float32) / 255
        levels.append(hog(torch.from_numpy(pixels)[None])[0])
    return levels
