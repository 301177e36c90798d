"""Photos of more than 8 bits a channel, which Pillow would clip or leave nearly black."""

import re
import sys
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageFile

USUAL_RANGES = 2.0 ** np.array([0, 8, 10, 12, 14, 16, 31, 32])
OUTLIERS = 0.001  # the share of pixels that may be stuck or glaring
ORIENTATION, SAMPLE_FORMAT = ExifTags.Base.Orientation, ExifTags.Base.SampleFormat
UNSIGNED = (1,)


def with_eight_bits(image: Image.Image) -> Image.Image:
    """Keeps the EXIF orientation. A file's image must not have been loaded yet."""
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        tags = getattr(image, "tag_v2", None)
        if image.mode == "I" and tags and tags.get(SAMPLE_FORMAT, UNSIGNED) == UNSIGNED:
            values = values.view(np.uint32)  # Pillow has only signed integers of 32 bits
    elif isinstance(image, ImageFile.ImageFile) and image.fp and _is_deep_colour(image):
        values = _low_bytes(image.fp) | np.asarray(image)[..., :3].astype(np.uint16) << 8
    else:
        return image
    scaled = Image.fromarray(_scaled(values))
    if image.mode == "RGBA":
        scaled.putalpha(image.getchannel("A"))
    scaled.getexif()[ORIENTATION] = image.getexif().get(ORIENTATION, 1)
    return scaled


def _scaled(values: np.ndarray) -> np.ndarray:
    """Files rarely say how many bits they use, so the range is the least usual one that holds the
    values. Where that would still be dark, it is the values' own."""
    sample = values.ravel()[:: values.size // 1_000_003 + 1].astype(float)
    sample = sample[np.isfinite(sample)]
    black, peak = np.quantile(sample, [OUTLIERS, 1 - OUTLIERS]) if len(sample) else (0, 0)
    black = min(black, 0)
    span = peak - black or sample.max(initial=0) - black or 1
    usual = USUAL_RANGES[(span <= USUAL_RANGES) & (4 * span >= USUAL_RANGES)]
    levels = (values.astype(np.float32) - np.float32(black)) * np.float32(256 / [*usual, span][0])
    return np.nan_to_num(levels, copy=False).clip(0, 255, out=levels).astype(np.uint8)


def _raw_mode(tile: ImageFile._Tile) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    return any(re.fullmatch("RGB[AX]?;16[BLN]", _raw_mode(tile)) for tile in image.tile[:1])


def _low_bytes(file: IO[bytes]) -> np.ndarray:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low."""
    other = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
    with Image.open(file) as image:
        for index, tile in enumerate(image.tile):
            mode = _raw_mode(tile)[:-1] + other[_raw_mode(tile)[-1]]
            args = (mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode
            image.tile[index] = tile._replace(args=args)
        return np.asarray(image)[..., :3]
