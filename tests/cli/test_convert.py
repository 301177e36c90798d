import json
import shutil
from pathlib import Path

import pytest
from helpers import read_lines, record, refused, succeeds, write_lines
from PIL import Image

from sgg import read_graphs

OBJECTS = [("man", [10, 20, 200, 400]), ("horse", [0, 150, 420, 470])]


def test_ranked_guesses_are_reported_until_the_confident_ones_are_kept(tmp_path):
    objects = [(*OBJECTS[0], 0.9), (*OBJECTS[1], 0.8), ("hat", [1, 1, 9, 9], 0.1)]
    guesses = [(0, "riding", 1, 0.7), (0, "near", 1, 0.3), (2, "on", 0, 0.01)]
    source = write_lines(tmp_path / "p.jsonl", [record("a", objects, guesses)])
    assert "sgg convert --confident" in succeeds("check", source, "--skip-photos")
    succeeds("convert", source, "--confident", "--out", "sure.jsonl")
    assert read_lines("sure.jsonl") == [record("a", OBJECTS, [(0, "riding", 1)])]
    assert "No problems" in succeeds("check", "sure.jsonl", "--skip-photos")


@pytest.mark.parametrize(
    "out", ["set/train/a.jsonl", "set/test/a.jsonl", "link/a.jsonl", "far.jsonl"]
)
def test_no_file_of_a_source_is_replaced(out):
    far = write_lines(Path("far.jsonl"), [record("a", OBJECTS, [(0, "on", 1)])])
    for split in ("train", "val", "test"):
        Path("set", split).mkdir(parents=True)
    for split in ("train", "test"):
        shutil.copy(far, f"set/{split}/a.jsonl")
    Path("set/val/a.jsonl").symlink_to(far.resolve())
    Path("link").symlink_to("set/train")
    assert "part of the input" in refused("convert", "set:train", "--out", out)
    assert "part of the input" in refused("evaluate", "set", "set/test/a.jsonl", "--json", out)


COCO = {
    "info": {"description": "mine"},
    "licenses": [{"id": 1, "name": "CC"}],
    "images": [{"id": 139, "file_name": "139.jpg", "width": 640, "height": 480, "license": 1}],
    "categories": [
        {"id": 1, "name": "person", "supercategory": "person", "keypoints": ["nose"]},
        {"id": 19, "name": "horse", "supercategory": "animal"},
    ],
    "annotations": [
        {"id": 501, "image_id": 139, "category_id": 1, "bbox": [10, 20, 190, 380], "iscrowd": 0}
        | {"area": 777, "segmentation": [[10, 20, 200, 20, 100, 400]]},
        {"id": 502, "image_id": 139, "category_id": 19, "bbox": [0, 150, 420, 320]}
        | {"iscrowd": 1, "area": 134400},
    ],
    "rel_categories": [{"id": 0, "name": "riding"}],
    "rel_annotations": [
        {"id": 7, "image_id": 139, "subject_id": 501, "object_id": 502, "predicate_id": 0}
    ],
}


def test_coco_to_coco_keeps_everything_and_other_targets_say_what_they_lose():
    Path("a.json").write_text(json.dumps(COCO))
    assert "Left out" not in succeeds("convert", "a.json", "--out", "b.json")
    assert json.loads(Path("b.json").read_text()) == COCO
    assert read_graphs("b.json").crowds().tolist() == [False, True]
    assert "`licenses`" in succeeds("convert", "a.json", "--out", "c.jsonl")
    succeeds("convert", "c.jsonl", "--out", "d.json")
    assert [a["id"] for a in json.loads(Path("d.json").read_text())["annotations"]] == [501, 502]
    _, left_out = succeeds("convert", "a.json", "--out", "e.h5").splitlines()
    assert all(word in left_out for word in ("`iscrowd`", "`mask`", "`info`"))


def test_ids_that_two_splits_share_are_made_unique():
    Path("set").mkdir()
    for split in ("train", "test"):
        images = [COCO["images"][0] | {"file_name": f"{split}.jpg"}]
        Path(f"set/{split}.json").write_text(json.dumps(COCO | {"images": images}))
    assert "4 ids used twice" in succeeds("convert", "set", "--out", "all.json")
    assert [g.triplets() for g in read_graphs("all.json")] == [[("person", "riding", "horse")]] * 2


@pytest.mark.parametrize("out", ["c.json", "c.h5"])
def test_no_size_is_invented(out):
    write_lines(Path("t.jsonl"), [record("a", OBJECTS, [(0, "on", 1)], image="1.jpg")])
    succeeds("convert", "t.jsonl", "--out", out)
    assert read_graphs(out).sizes.tolist() == [[0, 0]]
    assert '"width"' not in Path("image_data.json" if out == "c.h5" else out).read_text()
    Image.new("RGB", (640, 480)).save("1.jpg")
    assert "No problems" in succeeds("check", out)
    assert read_graphs(out).boxes[1] == pytest.approx(OBJECTS[1][1], abs=0.5)


def test_an_export_never_stands_in_for_its_source():
    Path("mine").mkdir()
    write_lines(Path("mine/all.jsonl"), [record("a", OBJECTS, [(0, "on", 1)])])
    assert "in place of" in refused("convert", "mine", "--out", "mine/train.jsonl")
    succeeds("convert", "mine", "--out", "mine/export.h5")
    assert "(all.jsonl, export.h5)" in refused("check", "mine")
    Path("split/train").mkdir(parents=True)
    shutil.copy("mine/all.jsonl", "split/train")
    succeeds("convert", "split", "--out", "split/train.jsonl")
    assert "several sets" in refused("convert", "split:train", "--out", "x.jsonl")
