"""The demo's data: drawn rooms whose relations follow from where things were put."""

import colorsys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from sgg.core import Extras, GraphSet, SceneGraph, Vocabulary
from sgg.core.files import atomic_file
from sgg.core.masks import encode_mask
from sgg.formats.jsonl import read_jsonl, write_graphs

WIDTH, HEIGHT = 384, 288
SPLIT_SIZES = {"train": 600, "val": 40, "test": 60}
VOCABULARY = Vocabulary(
    ("ball", "cloud", "cone", "crate", "table", "tree"),
    ("above", "on", "to the left of", "to the right of", "under"),
)
# Outlines in a unit square: four numbers are an ellipse's box, more are a polygon's corners.
SHAPES: dict[str, list[tuple[float, ...]]] = {
    "ball": [(0, 0, 1, 1)],
    "cloud": [(0, 0.35, 0.5, 1), (0.2, 0, 0.8, 0.95), (0.5, 0.35, 1, 1)],
    "cone": [(0.5, 0, 1, 1, 0, 1)],
    "crate": [(0, 0, 1, 0, 1, 1, 0, 1)],
    "table": [(0, 0, 1, 0, 1, 1, 0.88, 1, 0.88, 0.2, 0.12, 0.2, 0.12, 1, 0, 1)],
    "tree": [(0, 0, 1, 0.65), (0.38, 0.5, 0.62, 0.5, 0.62, 1, 0.38, 1)],
}
# The ranges of width and height, in pixels.
SIZES = {
    "ball": ((36, 50), (36, 50)),
    "cloud": ((64, 90), (34, 44)),
    "cone": ((38, 52), (44, 62)),
    "crate": ((44, 64), (42, 60)),
    "table": ((96, 124), (72, 88)),
    "tree": ((56, 76), (100, 140)),
}


@dataclass
class _Room:
    random: np.random.Generator
    things: list[tuple[str, list[int]]]
    relations: list[tuple[int, int, int]]

    def size(self, label: str) -> tuple[int, int]:
        width, height = (int(self.random.integers(*limits)) for limits in SIZES[label])
        return width, width if label == "ball" else height

    def put(self, label: str, size: tuple[int, int], centre: float, bottom: float) -> int:
        left = int(np.clip(centre - size[0] / 2, 0, WIDTH - size[0]))
        self.things.append((label, [left, int(bottom) - size[1], left + size[0], int(bottom)]))
        return len(self.things) - 1

    def relate(self, subject: int, predicate: str, target: int) -> None:
        self.relations.append((subject, target, VOCABULARY.predicates.index(predicate)))

    def furnish(self, floor: int) -> None:
        """Fill the floor from left to right; only direct neighbours are related."""
        left, previous = int(self.random.integers(4, 40)), None
        while True:
            label = str(self.random.choice(["table", "table", "crate", "tree", "ball", "cone"]))
            size = self.size(label)
            if left + size[0] > WIDTH - 4:
                return
            base = self.put(label, size, left + size[0] / 2, floor)
            if previous is not None:
                self.relate(previous, "to the left of", base)
                self.relate(base, "to the right of", previous)
            self.decorate(base)
            left, previous = left + size[0] + int(self.random.integers(20, 56)), base

    def decorate(self, base: int) -> None:
        label, (left, top, right, floor) = self.things[base]
        centre, summit = (left + right) / 2, base
        if label == "table" and self.random.random() < 0.5:
            self.relate(self.put("ball", self.size("ball"), centre, floor), "under", base)
        if label in ("table", "crate") and self.random.random() < 0.75:
            load = str(self.random.choice(["ball", "cone", "crate"]))
            shift = self.random.uniform(-0.15, 0.15) * (right - left)
            summit = self.put(load, self.size(load), centre + shift, top)
            self.relate(summit, "on", base)
        if self.random.random() < 0.3:
            cloud = self.put("cloud", self.size("cloud"), centre, self.random.uniform(48, 76))
            self.relate(cloud, "above", summit)


def _colour(random: np.random.Generator, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(
        int(255 * part) for part in colorsys.hsv_to_rgb(random.random(), saturation, value)
    )


def _silhouette(label: str, box: list[int]) -> Image.Image:
    mask = Image.new("1", (WIDTH, HEIGHT))
    pen = ImageDraw.Draw(mask)
    origin, extent = np.array(box[:2]), np.subtract(box[2:], box[:2]) - 1
    for outline in SHAPES[label]:
        points = (np.reshape(outline, (-1, 2)) * extent + origin).ravel().tolist()
        (pen.ellipse if len(points) == 4 else pen.polygon)(points, fill=1)
    return mask


def draw_scene(random: np.random.Generator) -> tuple[Image.Image, SceneGraph]:
    floor = int(random.integers(236, 276))
    room = _Room(random, [], [])
    room.furnish(floor)
    picture = Image.new("RGB", (WIDTH, HEIGHT), _colour(random, 0.1, 0.96))
    picture.paste(_colour(random, 0.15, 0.8), (0, floor, WIDTH, HEIGHT))
    visible = np.full((HEIGHT, WIDTH), -1)
    for row, (label, box) in enumerate(room.things):
        silhouette = _silhouette(label, box)
        picture.paste(_colour(random, 0.65, random.uniform(0.4, 0.8)), mask=silhouette)
        visible[np.asarray(silhouette)] = row
    masks = {row: {"mask": encode_mask(visible == row)} for row in range(len(room.things))}
    return picture, SceneGraph(
        VOCABULARY,
        boxes=np.array([box for _, box in room.things]),
        labels=np.array([VOCABULARY.objects.index(label) for label, _ in room.things]),
        relations=np.array(room.relations),
        width=WIDTH,
        height=HEIGHT,
        extras=Extras(objects=masks),
    )


def write_scenes(path: Path, count: int, seed: int) -> None:
    """Write `count` scenes to the scene-graph file `path`, with their pictures beside it."""
    random, graphs = np.random.default_rng(seed), []
    for number in range(count):
        picture, graph = draw_scene(random)
        graph.id = graph.image = f"{path.stem}/{number:04d}.png"
        graph.folder = path.parent.resolve()
        with atomic_file(graph.folder / graph.image) as file:
            picture.save(file, "PNG", compress_level=1)
        graphs.append(graph)
    write_graphs(path, graphs)


def demo_split(split: str, workspace: Path) -> GraphSet:
    path = workspace / "demo_scenes" / f"{split}.jsonl"
    if not path.exists():
        write_scenes(path, SPLIT_SIZES[split], seed=list(SPLIT_SIZES).index(split))
    return read_jsonl(path)
