"""The kinds of annotation that can be carried from one photo to another.

`carry` takes the warp from the annotated photo to the new one, and the warp back.
`mirrored` renames for an object that faces the other way; the warp moves the places.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from sgg.core import Extras, GraphSet, SceneGraph
from sgg.core.masks import decode_mask, encode_mask
from sgg.correspondence.data.keypoints import Keypoints
from sgg.correspondence.transfer.mirroring import mirrored_name, mirrored_names
from sgg.correspondence.transfer.warp import Warp
from sgg.visualization import overlay
from sgg.visualization.warps import draw_labels, draw_points, draw_warp, panel_size

BOX_GRID = (np.mgrid[:16, :16].reshape(2, -1).T + 0.5) / 16
# A box holds background too, so a part is judged by its better quarter.
PART_QUANTILE = 0.75
PIXEL_KEYS = {"area", "bbox", "segmentation", "polygon", "keypoints", "num_keypoints"}  # outdated


@dataclass
class Points:
    """Keypoints and, once they are carried, the matchability [n] of each."""

    noun = "keypoint"
    keypoints: Keypoints
    matchability: np.ndarray = field(default_factory=lambda: np.empty(0))
    rows: list[int] = field(default_factory=list)  # of those that were given

    def __post_init__(self) -> None:
        self.rows = self.rows or list(range(len(self.keypoints.names)))

    def __len__(self) -> int:
        return len(self.rows)

    def mirrored(self) -> "Points":
        names, xy = self.keypoints
        return replace(self, keypoints=Keypoints([*map(mirrored_name, names)], xy))

    def carry(self, forward: Warp, backward: Warp, least: float) -> "Points":
        xy, matchability = forward.points(self.keypoints.xy)
        rows = np.flatnonzero(matchability >= least).tolist()
        names = [self.keypoints.names[row] for row in rows]
        return Points(Keypoints(names, xy[rows]), matchability[rows], rows)

    def draw(self, photo: Image.Image) -> Image.Image:
        return draw_points(photo, self.keypoints.xy, self.rows)


@dataclass
class Mask:
    """An `image` of labels, of the photo's size, in which 0 is the background."""

    noun = "mask label"
    image: Image.Image

    def labels(self) -> np.ndarray:
        """[height, width], with a colour as one number."""
        values = np.asarray(self.image)
        return values if values.ndim == 2 else values @ np.array([2**16, 2**8, 1], np.int32)

    def __len__(self) -> int:
        return int(np.count_nonzero(np.unique(self.labels())))

    def mirrored(self) -> "Mask":
        return self

    def carry(self, forward: Warp, backward: Warp, least: float) -> "Mask":
        values, matchability = backward.pull(np.asarray(self.image))
        values[matchability < max(least, 1e-9)] = 0
        carried = Image.fromarray(values)
        if self.image.mode == "P":
            carried.putpalette(self.image.getpalette() or [])
        return Mask(carried)

    def draw(self, photo: Image.Image) -> Image.Image:
        return draw_labels(photo, self.labels())


@dataclass
class Parts:
    """The objects of a scene graph, which is one of `source`."""

    noun = "object"
    graph: SceneGraph
    source: GraphSet

    def __len__(self) -> int:
        return len(self.graph.boxes)

    def mirrored(self) -> "Parts":
        return replace(self, graph=mirrored_names(self.graph, self.source))

    def carry(self, forward: Warp, backward: Warp, least: float) -> "Parts":
        """Each object's score is its matchability. A relation that loses an end is dropped."""
        graph, extras = self.graph, {}
        boxes, scores = np.zeros_like(graph.boxes), np.zeros(len(self))
        for row, box in enumerate(graph.boxes):
            given = graph.extras.objects.get(row, {})
            keys = {key: value for key, value in given.items() if key not in PIXEL_KEYS}
            boxes[row], scores[row] = _carry_box(box, forward)
            if (mask := decode_mask(graph, row, forward.source_size)) is not None:
                mask = np.asarray(Mask(Image.fromarray(mask)).carry(forward, backward, least).image)
                keys["mask"] = encode_mask(mask)
                boxes[row] = Image.fromarray(mask).getbbox() or 0
            if keys:
                extras[row] = keys
        width, height = forward.target_size
        moved = replace(
            graph,
            boxes=boxes.clip(0, [width, height] * 2).round(1),
            scores=scores.round(3),
            width=width,
            height=height,
            extras=Extras({}, extras, graph.extras.relations),
        )
        kept = (scores >= least) & (moved.boxes[:, 2:] > moved.boxes[:, :2]).all(axis=1)
        relations = np.arange(len(graph.relations))
        return Parts(moved.subgraph(np.flatnonzero(kept), relations), self.source)

    def located_at(self, path: Path) -> SceneGraph:
        return replace(self.graph, id=str(path), image=str(path), folder=Path())

    def draw(self, photo: Image.Image) -> Image.Image:
        return overlay(self.graph, photo)


def _carry_box(box: np.ndarray, warp: Warp) -> tuple[np.ndarray, float]:
    """Shifted and scaled as its matchable points are, so that stray ones do not inflate it."""
    points = box[:2] + BOX_GRID * (box[2:] - box[:2])
    moved, matchability = warp.points(points)
    both = np.hstack([points, moved])
    mean = np.average(both, axis=0, weights=matchability + 1e-6)
    spread = np.sqrt(np.average(np.square(both - mean), axis=0, weights=matchability + 1e-6))
    corners = (box.reshape(2, 2) - mean[:2]) * spread[2:] / spread[:2].clip(min=1e-6) + mean[2:]
    return corners.ravel(), float(np.quantile(matchability, PART_QUANTILE))


Annotation = Points | Mask | Parts


def picture_of(
    source: Image.Image, drawn_source: Image.Image, drawn_target: Image.Image, backward: Warp
) -> Image.Image:
    """Both photos with their annotations, and the first warped onto the second."""
    shown = replace(backward, source_size=panel_size(backward.source_size))
    warped = shown.pull(np.asarray(source.resize(panel_size(source.size))))
    return draw_warp(drawn_source, drawn_target, *warped)
