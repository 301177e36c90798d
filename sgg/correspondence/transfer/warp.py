"""A predicted flow, applied at the photos' own sizes."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates

MIN_MATCHABILITY = 0.1  # below this an annotation is dropped, unless the user says otherwise


@dataclass
class Warp:
    """Where each place of one photo is in another. Sizes are (width, height)."""

    flow: np.ndarray  # [2, side, side] between the photos squeezed to that square, in its pixels
    matchability: np.ndarray  # [side, side] the probability that the other photo shows the place
    source_size: tuple[int, int]
    target_size: tuple[int, int]

    def points(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Places [n, 2] and matchabilities [n], which are 0 outside either photo."""
        side, start = len(self.matchability), xy / self.source_size
        indices = (start * side - 0.5).T[::-1]
        dx, dy, matchability = (
            map_coordinates(field, indices, order=1, mode="nearest")
            for field in (*self.flow, self.matchability)
        )
        end = start + np.column_stack([dx, dy]) / side
        inside = (np.abs(np.hstack([start, end]) - 0.5) <= 0.5).all(axis=1)
        return end * self.target_size, matchability * inside

    def pull(self, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A picture of the target, in the source's shape, and each pixel's matchability.

        Values are copied, never blended, so labels stay labels.
        """

        def enlarged(field: np.ndarray) -> np.ndarray:
            image = Image.fromarray(field.astype(np.float32))
            return np.array(image.resize(self.source_size, Image.Resampling.BILINEAR))

        matchability, indices = enlarged(self.matchability), []
        for axis, length in enumerate(picture.shape[1::-1]):
            side = self.source_size[axis]
            steps = (np.arange(side, dtype=np.float32) + 0.5) / side
            end = enlarged(self.flow[axis] / len(self.matchability)) + np.expand_dims(steps, axis)
            matchability[(end < 0) | (end > 1)] = 0
            indices.append((end * length).clip(0, length - 1).astype(np.int32))
        return picture[indices[1], indices[0]], matchability
