from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from sgg.core.images import as_photo, load_image

COLOUR = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
GREY = COLOUR[..., 0]


def loaded(values, name, *options):
    assert cv2.imwrite(name, values[..., ::-1] if values.ndim == 3 else values, options)
    return np.asarray(load_image(Path(name))).astype(int)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(
    "file", [["a.png"], ["a.tif"], ["a.tif", cv2.IMWRITE_TIFF_COMPRESSION, 1]], ids=str
)
def test_any_depth_in_sixteen_bits_gives_the_photo_of_eight(bits, pixels, file):
    for values in pixels.astype(np.uint16) << bits - 8, np.round(pixels / 255 * (2**bits - 1)):
        assert (loaded(values.astype(np.uint16), *file) == np.atleast_3d(pixels)).all()


@pytest.mark.parametrize(
    ("kind", "black", "white"),
    [
        *[(np.float32, 0, white) for white in (1, 255, 4095, 65535, 0.01, 7.5)],
        *[(np.int32, 0, 2**bits - 1) for bits in (8, 16, 20, 31)],
        (np.uint32, 0, 2**32 - 1),
        (np.float32, -1, 1),
        (np.int16, -(2**15), 2**15 - 1),
    ],
)
def test_floats_and_wide_integers(kind, black, white):
    values = (black + GREY / 255 * (white - black)).astype(kind)
    assert np.abs(loaded(values, "a.tif")[..., 0] - GREY).max() <= 1


def test_stuck_and_missing_pixels_do_not_darken_the_rest():
    values = np.float32(GREY / 255)
    values[0, :3] = np.nan, np.inf, 1e30
    assert (np.asarray(as_photo(Image.fromarray(values)))[1:, :, 0] == GREY[1:]).all()
    for flat in 0, np.nan:
        assert not np.asarray(as_photo(Image.fromarray(np.full((2, 2), flat, np.float32)))).any()


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_deep_photo_is_turned_upright_once(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY).astype(np.uint16) * 16).save(name, exif=exif)
    assert (np.asarray(load_image(Path(name)))[..., 0] == GREY).all()


def test_deep_transparency_is_white():
    cv2.imwrite("a.png", np.dstack([COLOUR[..., ::-1], 255 * (GREY > 99)]).astype(np.uint16) * 257)
    assert (
        np.asarray(load_image(Path("a.png"))) == np.where(GREY[..., None] > 99, COLOUR, 255)
    ).all()
