"""The IoU of objects' masks, computed on their run-length encodings."""

from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from sgg.core import GraphSet, InputError
from sgg.core.masks import with_encoded_masks


def mask_overlap(predicted: GraphSet, truth: GraphSet, images: np.ndarray) -> np.ndarray:
    """[images, most predicted objects, most true objects]."""
    counts = (side.object_counts[images].max() for side in (predicted, truth))
    overlap = np.zeros((len(images), *counts))
    for block, image in zip(overlap, images.tolist(), strict=True):
        true_masks = _masks(truth, image, None)
        masks = _masks(predicted, image, true_masks[0]["size"])
        crowds = [0] * len(true_masks)
        block[: len(masks), : len(true_masks)] = coco_mask.iou(masks, true_masks, crowds)
    return overlap


def _masks(graphs: GraphSet, image: int, size: list[int] | None) -> list[dict[str, Any]]:
    """Checked, because pycocotools never returns from masks whose runs cover unequal areas."""
    keys, masks = with_encoded_masks(graphs[image]).extras.objects, []
    for row in range(np.diff(graphs.object_starts[image : image + 2]).item()):
        try:
            mask = keys.get(row, {}).get("mask")
            if mask is None:
                raise ValueError("it has none; for boxes, choose another --protocol")
            size = size or list(mask["size"])
            if list(mask["size"]) != size:
                raise ValueError(f"its size is {mask['size']}, but the truth's masks have {size}")
            listed = isinstance(mask["counts"], list)
            runs = np.array(mask["counts"], int) if listed else _runs(mask["counts"])
            if runs.min() < 0 or not runs.sum() == size[0] * size[1] < 2**32:
                raise ValueError("its runs do not add up to its size")
            masks.append(coco_mask.frPyObjects(mask, *size) if listed else mask)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise InputError(
                f"{graphs.place(image)}, object {row}: this protocol needs a `mask` as a COCO RLE: "
                f"{error}"
            ) from error
    return masks


def _runs(text: str) -> np.ndarray:
    """COCO writes signed numbers five bits to a letter, and most as the change from two before."""
    codes = np.frombuffer(text.encode("ascii"), np.uint8).astype(int) - 48
    lasts = np.flatnonzero(codes & 32 == 0)
    firsts = np.append(0, lasts[:-1] + 1)
    if len(lasts) == 0 or lasts[-1] != len(codes) - 1 or (codes >> 6).any():
        raise ValueError("its `counts` are damaged")
    shifts = 5 * (np.arange(len(codes)) - firsts.repeat(lasts - firsts + 1))
    codes[lasts] -= 2 * (codes[lasts] & 16)
    runs = np.add.reduceat(np.where(codes < 0, codes, codes & 31) << shifts, firsts)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
