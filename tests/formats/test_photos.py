import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import record, refused, succeeds, write_lines
from PIL import Image

from sgg import InputError, read_graphs
from sgg.core.masks import decode_mask, has_masks
from sgg.formats import load_dataset

OBJECTS = [("man", [1, 2, 4, 6]), ("horse", [0, 3, 10, 8])]


def photos(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (12, 9)).save(name, "PNG")


def coco(*names):
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    Path("a.json").write_text(json.dumps({"images": images, "annotations": [], "categories": []}))
    return "a.json"


def test_only_the_end_of_another_machine_s_path_counts():
    photos("images/a.jpg", "images/day 1/b.jpg", "images/day 2/b.jpg")
    source = coco("..\\..\\tool\\3\\a.jpg", "D:\\day 2\\B.JPG", "/x/day 1/b.jpg", "day 1/a.jpg")
    found = ["images/a.jpg", "images/day 2/b.jpg", "images/day 1/b.jpg", "day 1/a.jpg"]
    assert read_graphs(source).images.tolist() == found


def test_a_named_folder_is_searched_at_any_depth():
    photos("far/x/a.v1.png", "far/y/one/b.jpg", "far/y/two/b.jpg", "far/train/c.jpg", "far/z/c.jpg")
    Path("far/loop").symlink_to(".")
    lines = [
        record("a.v1", []),
        record("b", [], image="C:\\two\\b.jpg"),
        record("c", [], image="c.jpg"),
    ]
    write_lines(Path("train.jsonl"), lines)
    found = ["far/x/a.v1.png", "far/y/two/b.jpg", "far/train/c.jpg"]
    assert load_dataset("train.jsonl", "train", Path(), images="far").images.tolist() == found


def test_a_photo_is_never_guessed():
    photos("far/one/b.jpg", "far/two/b.jpg", "far/c.jpg")
    with pytest.raises(InputError, match=r"b\.jpg is in both one and two"):
        read_graphs(coco("b.jpg"), images="far")
    with pytest.raises(InputError, match=r"could be the photo of y/c\.jpg or of x/c\.jpg"):
        read_graphs(coco("x/c.jpg", "y/c.jpg"), images="far")


@pytest.mark.parametrize(
    "command",
    [
        "check",
        "convert --out b.json",
        "align --out b.jsonl",
        "draw --out b",
        "evaluate a.jsonl",
        "compare a.jsonl a.jsonl",
    ],
)
def test_every_tool_can_be_told_where_the_photos_are(command):
    photos("far/1.jpg")
    write_lines(Path("a.jsonl"), [record("a", OBJECTS, [(0, "on", 1)], image="gone/1.jpg")])
    name, *others = command.split()
    said = succeeds(name, "a.jsonl", *others, "--images", "far")
    assert "missing" not in said and "without a photo" not in said
    assert "no such folder" in refused(name, "a.jsonl", *others, "--images", "nowhere")


def test_psg_s_masks_come_from_its_panoptic_png_even_once_converted():
    photos("coco/val2017/7.jpg", "coco/annotations/panoptic_val2017/7.png")
    colours = np.zeros((9, 12, 3), np.uint8)
    colours[3:8, :10], colours[2:6, 1:4] = (1, 2, 3), (3, 2, 1)
    Image.fromarray(colours).save("coco/annotations/panoptic_val2017/7.png")
    image = {
        "image_id": 7,
        "file_name": "val2017/7.jpg",
        "pan_seg_file_name": "panoptic_val2017/7.png",
        "annotations": [{"bbox": box, "category_id": n} for n, (_, box) in enumerate(OBJECTS)],
        "segments_info": [{"id": 0x010203}, {"id": 0x030201, "iscrowd": 1}],
        "relations": [[0, 1, 0]],
    }
    names = {"thing_classes": ["man", "horse"], "predicate_classes": ["on"]}
    Path("psg.json").write_text(json.dumps({"data": [image], "test_image_ids": [7]} | names))
    for copy in "psg.json", "out/a.jsonl", "out/b.json":
        if copy != "psg.json":
            succeeds("convert", "psg.json", "--out", copy)
        graphs = read_graphs(copy)
        assert has_masks(graphs) and graphs.crowds().tolist() == [False, True]
        for row, red in enumerate((3, 1)):
            assert np.array_equal(decode_mask(graphs[0], row, (12, 9)), colours[..., 0] == red)
    succeeds("evaluate", "psg.json", "out/b.json", "--protocol", "psg", "--json", "r.json")
    assert json.loads(Path("r.json").read_text())["metrics"]["R@50"] == 100
    Path("coco/annotations/panoptic_val2017/7.png").unlink()
    assert not has_masks(read_graphs("psg.json"))


def test_training_can_be_told_where_the_photos_are(tiny, scenes):
    shutil.copy(scenes, "moved.jsonl")
    data = "DATASETS.TRAIN", "moved.jsonl", "DATASETS.VAL", "()", "DATASETS.TEST", "()"
    command = *tiny, *data, "SOLVER.MAX_ITER", 1, "OUTPUT_DIR", "out"
    assert "DATASETS.IMAGES" in refused(*command)
    assert "missing" not in succeeds(*command, "DATASETS.IMAGES", scenes.parent)
