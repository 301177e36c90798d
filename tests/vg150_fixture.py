"""A small VG150 with every trap of the real one."""

import json

import h5py
import numpy as np
from PIL import Image

IDS = [1, 1592, 2, 3, 1722, 4, 4616, 4617, 5, 6]  # four of these have no row
ROW_IDS = [1, 2, 3, 4, 5, 6]
SIZE = (128, 64)  # so a pixel is 8 units of boxes_1024
# Centre and size: an odd width to truncate, one that overhangs, and one of no size.
BOXES = [[256, 256, 255, 256], [960, 256, 256, 128], [512, 128, 0, 64]]
PIXEL_BOXES = [[16, 16, 47.875, 48], [104, 24, 128, 40], [64, 12, 64, 20]]
# A repeated triplet, a second predicate for its pair, and a self-relation.
RELATIONS = [(0, 1, 1), (0, 1, 1), (0, 1, 2), (1, 0, 2), (1, 1, 1)]
BOX_COUNTS, HAS_RELATIONS = [3, 0, 3, 3, 3, 3], [1, 0, 0, 1, 1, 1]
SPLITS = [0, 0, 0, 0, 2, 2]


def colour(image_id):
    return (40 * image_id, 100, 10)


def write_vg150(folder, storage):
    folder.mkdir(parents=True, exist_ok=True)
    spans, boxes, relations = [], [], []
    for count, related in zip(BOX_COUNTS, HAS_RELATIONS, strict=True):
        spans.append(
            ([len(boxes), len(boxes) + count - 1] if count else [-1, -1])
            + ([len(relations), len(relations) + len(RELATIONS) - 1] if related else [-1, -1])
        )
        relations += [(len(boxes) + s, len(boxes) + o, p) for s, o, p in RELATIONS] * related
        boxes += BOXES[:count]
    with h5py.File(folder / "VG-SGG.h5", "w") as file:
        keys = ["first_box", "last_box", "first_rel", "last_rel"]
        for key, column in zip(keys, np.int32(spans).T, strict=True):
            file[f"img_to_{key}"] = column
        file["split"], file["boxes_1024"] = np.int32(SPLITS), np.int32(boxes)
        file["labels"] = np.tile([2, 10, 1], 5)[:, None]
        file["attributes"] = np.tile([[1] + [0] * 9, [0] * 10, [0] * 10], (5, 1))
        file["relationships"], file["predicates"] = np.split(np.int32(relations), [2], axis=1)
    dictionaries = {
        "idx_to_label": {"10": "horse", "2": "man"} | {str(n): f"c{n}" for n in (1, *range(3, 10))},
        "idx_to_predicate": {"2": "near", "1": "riding"},
        "idx_to_attribute": {"1": "tall"},
        "predicate_count": {"near": 10**6, "riding": 1},
    }
    (folder / "VG-SGG-dicts.json").write_text(json.dumps(dictionaries))
    (folder / "bbox_distribution.npy").write_bytes(b"a pickle that must not be opened")
    with h5py.File(folder / "proposals.h5", "w") as file:
        file["rpn_rois"] = np.zeros((1, 4))
    (_write_jpegs if storage == "jpeg" else _write_imdb)(folder)
    return folder


def _write_jpegs(folder):
    entries = [{"image_id": i, "width": SIZE[0], "height": SIZE[1]} for i in IDS]
    entries[-1] |= {"width": 50, "height": 500}
    (folder / "image_data.json").write_text(json.dumps(entries))
    for image_id in set(ROW_IDS) - {2}:  # a missing photo must not shift the later rows
        place = folder / ("VG_100K" if image_id % 2 else "VG_100K_2")
        place.mkdir(exist_ok=True)
        Image.new("RGB", SIZE, colour(image_id)).save(place / f"{image_id}.jpg")
    (folder / "VG_100K" / "1592.jpg").write_bytes(b"")


def _write_imdb(folder):
    with h5py.File(folder / "imdb_1024.h5", "w") as file:
        images = file.create_dataset("images", (6, 3, 1024, 1024), np.uint8, compression="lzf")
        for row, image_id in enumerate(ROW_IDS):
            images[row, :, :512] = np.broadcast_to(
                np.uint8(colour(image_id))[::-1, None, None], (3, 512, 1024)
            )
        file["image_ids"] = ROW_IDS
        file["image_widths"], file["image_heights"] = [1024] * 6, [512] * 6
        file["original_widths"], file["original_heights"] = [SIZE[0]] * 6, [SIZE[1]] * 6
