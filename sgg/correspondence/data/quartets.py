"""Training items: two photos, and one model rendered in the pose of each."""

from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from sgg.correspondence.data import appearance
from sgg.correspondence.data.camera import affine, bounds
from sgg.correspondence.data.meshes import Mesh
from sgg.correspondence.data.render import render, true_flow
from sgg.correspondence.data.retrieval import Pose
from sgg.correspondence.flow import SIZE, classical_flow

MIRROR = affine(np.array([-1, 1]), (1, 0))
CUT_OUT_SIZE = 24
CACHED_PICTURES, MAX_SCENES = 2048, 500


class Quartet(NamedTuple):
    """Renderings s1 and s2 and real photos r1 and r2, which make the cycle s1, r1, r2, s2."""

    pictures: dict[str, np.ndarray]  # uint8 s1, r1, r2, s2, and r3 for 3-cycles
    flow: np.ndarray  # [2, SIZE, SIZE] the truth from s1 to s2
    matchable: np.ndarray  # [SIZE, SIZE]
    foreground: np.ndarray  # [SIZE, SIZE] of s1, and so roughly of r1


class TeacherPair(NamedTuple):
    """A pair, and the classical flow to imitate."""

    source: np.ndarray
    target: np.ndarray
    flow: np.ndarray


class _Augmentation(NamedTuple):
    """One way to frame and colour a photo. Its renderings are framed alike."""

    photo: int
    variant: int
    mirrored: bool


@dataclass(eq=False)
class Quartets:
    """Draws quartets from `photos` of one kind of object, its `meshes`, and each photo's pose."""

    photos: list[Image.Image]
    meshes: list[Mesh]
    poses: list[Pose]
    size: int = SIZE  # of the pictures
    max_turn: float = 120  # degrees between the two poses
    models_per_pair: int = 10
    variants: int = 0  # shots of each photo, or 0 for ever new ones
    cut_out: float = 0.5  # the share of photos whose object is put before another background
    mirror: bool = True
    third_photo: bool = False

    def __post_init__(self) -> None:
        side = self.size * 5 // 4
        self.pixels = [np.asarray(photo.resize((side, side))) for photo in self.photos]
        self.boxes = [bounds(pose.camera, self.meshes[0].vertices) for pose in self.poses]
        self.scenes = [
            appearance.scenery(photo, *box)
            for photo, box in zip(self.pixels[:MAX_SCENES], self.boxes, strict=False)
        ]
        self.azimuths = np.array([pose.azimuth for pose in self.poses])
        self._picture = lru_cache(CACHED_PICTURES if self.variants else 0)(self._augmented)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that is not forked builds its own, since the cache cannot be pickled."""
        return Quartets, tuple(getattr(self, field.name) for field in fields(self))

    def __call__(self, draw: tuple[int, int]) -> Quartet:
        """The quartet that starts at a photo, for a seed."""
        photo, seed = draw
        random = np.random.default_rng(seed)
        mirrored = self.mirror and random.random() < 0.5
        first, second, third = (
            _Augmentation(one, int(random.integers(self.variants or 2**31)), mirrored)
            for one in (photo, self._partner(photo, random), self._partner(photo, random))
        )
        fit = self.poses[first.photo].model_scores + self.poses[second.photo].model_scores
        model = int(random.choice(np.argsort(-fit)[: self.models_per_pair]))
        roles = {"s1": (first, model), "r1": (first, None), "r2": (second, None)}
        roles |= {"s2": (second, model)} | ({"r3": (third, None)} if self.third_photo else {})
        source = render(self.meshes[model], self._camera(first), SIZE)
        pictures = {name: self._picture(*role) for name, role in roles.items()}
        return Quartet(pictures, *true_flow(source, self._camera(second)), source.mask)

    def example(self, draw: tuple[int, int]) -> TeacherPair:
        """One leg of a quartet."""
        pictures = list(self(draw).pictures.values())
        leg = draw[1] % 3
        source, target = pictures[leg : leg + 2]
        return TeacherPair(source, target, classical_flow(source, target))

    def _partner(self, photo: int, random: np.random.Generator) -> int:
        """A photo in a similar pose. It may be this one, which will be framed differently."""
        turns = np.abs((self.azimuths - self.azimuths[photo] + 180) % 360 - 180)
        return int(random.choice(np.flatnonzero(turns <= self.max_turn)))

    def _motion(self, shot: _Augmentation) -> np.ndarray:
        """Zoom, squeeze and tilt about the object, and bring it somewhere near the middle."""
        random = np.random.default_rng(shot)
        centre, size = self.boxes[shot.photo]
        zoom = np.exp(random.uniform(-0.3, 0.25) + random.normal(0, 0.07, 2))
        zoom *= min(1, 1.1 / (size * zoom).max())
        tilt = random.normal(0, 0.06)
        motion = affine(zoom, (centre + 0.5) / 2 + random.normal(0, 0.05, 2))
        motion[[0, 1], [1, 0]] = -tilt, tilt
        motion = motion @ affine(1, -centre)
        return MIRROR @ motion if shot.mirrored else motion

    def _camera(self, shot: _Augmentation) -> np.ndarray:
        return self._motion(shot) @ self.poses[shot.photo].camera

    def _augmented(self, shot: _Augmentation, model: int | None) -> np.ndarray:
        """The shot of the photo or, given a model, the rendering that stands for it."""
        random = np.random.default_rng([*shot, 1 if model is None else 2 + model])
        if model is not None:
            view = render(self.meshes[model], self._camera(shot), self.size)
            picture = appearance.paint(view, self.scenes, random)
            return appearance.jitter_colours(picture, random)
        picture = appearance.warp_affine(self.pixels[shot.photo], self._motion(shot), self.size)
        if random.random() < self.cut_out:
            mesh = self.meshes[self.poses[shot.photo].model_scores.argmax()]
            generous = self._camera(shot) * [*[random.uniform(1.05, 1.4)] * 3, 1]
            opacity = appearance.feathered(render(mesh, generous, CUT_OUT_SIZE).mask, self.size)
            background = appearance.clutter(self.scenes, self.size, random)
            picture += (1 - opacity) * (background - picture)
        return appearance.jitter_colours(picture, random)
