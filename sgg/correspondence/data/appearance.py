"""Varying the look of renderings and photos, so that a network cannot learn them by heart.

Pictures here are float32 [size, size, 3], from 0 to 1.
"""

import numpy as np

from sgg.correspondence.data.camera import affine
from sgg.correspondence.data.render import Rendering, render
from sgg.correspondence.extras import opencv

OVERHEAD = np.array([0.35, 0.85, 0.4])
ONTO_GROUND = np.array([[1.05, 0, 0, 0], [0, 0.001, 0, -0.5], [0, 0, 1, 0], [0, 0, 0, 1]])
SHADOW_SIZE = 32


def shade(view: Rendering, colours: np.ndarray, light: np.ndarray = OVERHEAD) -> np.ndarray:
    """The view on white. Both sides of a face are lit, since meshes wind either way."""
    lit = colours * (0.55 + 0.45 * np.abs(view.mesh.normals @ light))[:, None]
    return np.vstack([lit, np.ones(3)]).astype(np.float32).take(view.faces, axis=0)


def paint(view: Rendering, scenes: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """The view in new colours, with reflections and a shadow, before a cluttered background."""
    size = len(view.faces)
    light = OVERHEAD + random.normal(0, 0.5, 3)
    body = shade(view, _recoloured(view.mesh.colours, random), light / np.linalg.norm(light))
    reflections = clutter(scenes, size, random)
    body += (reflections - reflections.mean()) * random.uniform(0, 0.6)
    shadow = feathered(render(view.mesh, view.camera @ ONTO_GROUND, SHADOW_SIZE).mask, size)
    ground = clutter(scenes, size, random) * (1 - shadow * random.uniform(0.3, 1))
    return np.where(view.mask[..., None], body, ground)


def feathered(mask: np.ndarray, size: int) -> np.ndarray:
    """A coarse mask as smooth opacities [size, size, 1]."""
    return opencv().resize(mask.astype(np.float32), (size, size))[..., None]


def _recoloured(colours: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Like colours change alike. Painted parts take any colour; grey ones only a shade."""
    family = (colours * 2.99).astype(int) @ [9, 3, 1]
    paints = random.random((27, 1)) + random.normal(0, 0.25, (27, 3)) * random.random((27, 1))
    shades = colours * random.uniform(0.15, 1.2, (27, 1))[family]
    is_painted = np.ptp(colours, axis=1, keepdims=True) > 0.25
    return np.where(is_painted & (random.random((27, 1)) < 0.8)[family], paints[family], shades)


def scenery(photo: np.ndarray, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A square photo without the rows, or else the columns, of its object's box."""
    places = (np.arange(len(photo)) + 0.5) / len(photo)
    columns, rows = np.abs(places - centre[:, None]) > (size[:, None] / 2).clip(max=0.4)
    rest = photo[rows] if rows.sum() >= columns.sum() else photo[:, columns]
    return opencv().resize(rest, photo.shape[:2])


def clutter(scenes: list[np.ndarray], size: int, random: np.random.Generator) -> np.ndarray:
    """A part of some scene, perhaps mirrored or upside down."""
    side, sense = random.uniform(0.3, 1, 2), random.choice([-1, 1], 2)
    middle = random.uniform(side / 2, 1 - side / 2)
    zoom = affine(sense / side, 0.5 - middle * sense / side)
    return warp_affine(scenes[random.integers(len(scenes))], zoom, size)


def warp_affine(photo: np.ndarray, motion: np.ndarray, size: int) -> np.ndarray:
    """A square uint8 photo under an affine map of the unit square."""
    cv2 = opencv()
    to_photo, to_picture = (affine(side, (-0.5, -0.5)) for side in (len(photo), size))
    in_pixels = to_picture @ motion @ np.linalg.inv(to_photo)
    warped = cv2.warpAffine(photo, in_pixels[:2], (size, size), borderMode=cv2.BORDER_REPLICATE)
    return warped * np.float32(1 / 255)


def jitter_colours(picture: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As uint8, with a random hue, saturation, contrast and sharpness."""
    cv2 = opencv()
    saturation, gain = random.uniform(0.3, 1.3), random.uniform(0.7, 1.3)
    hue = np.eye(3)[random.permutation(3)] if random.random() < 0.5 else np.eye(3)
    mix = gain * (saturation * hue + (1 - saturation) / 3)
    offset = (1 - gain) / 2 + random.normal(0, 0.06) + random.normal(0, 0.02, 3)
    mixed = cv2.transform(picture, 255 * np.column_stack([mix, offset]))
    return cv2.GaussianBlur(mixed, (3, 3), random.uniform(0.2, 0.7)).clip(0, 255).astype(np.uint8)
