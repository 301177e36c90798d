"""`Transfer` and `sgg transfer`, with a network whose flow is known."""

import csv

import numpy as np
import pytest
import torch
from helpers import read_lines, record, refused, succeeds, write_lines
from PIL import Image
from scipy.io import savemat

from sgg import read_graphs
from sgg.checkpoint import Checkpoint
from sgg.core import InputError
from sgg.core.images import load_photo
from sgg.core.masks import decode_mask, encode_mask
from sgg.correspondence import Transfer
from sgg.correspondence.data.keypoints import read_keypoints
from sgg.correspondence.modeling.flow_network import FlowNetwork


class Shift(FlowNetwork):
    """From a dark photo to a light one, all moves right by 1/8. The lower half has no match."""

    input_size = 128

    def encode(self, pictures):
        return pictures.float().mean().gt(127).float()

    def decode(self, source, target, n_logits):
        flow, logits = torch.zeros(1, 2, 128, 128), torch.full((1, 1, 128, 128), 9.0)
        flow[:, 0], logits[:, :, 64:] = 16 * (target - source), -9
        return flow, logits

    def metadata(self):
        return {}


@pytest.fixture
def transfer(tmp_path, monkeypatch):
    """The command's arguments. A place (x, y) of the source is (2x + 40, 3y) in the target."""
    monkeypatch.setattr(Transfer, "load", lambda *_: Transfer(Shift()))
    (tmp_path / "new").mkdir()
    Image.new("RGB", (160, 80), "black").save(tmp_path / "source.png")
    Image.new("RGB", (320, 240), "white").save(tmp_path / "new/a.png")
    return lambda annotation, *more: (
        ("transfer", "source.png", annotation, "new", *more, "--weights", "-", "--out", "out")
    )


def test_points_are_in_pixels_for_every_kind_of_photo(transfer, tmp_path):
    source, target = tmp_path / "source.png", Image.open("new/a.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    target.rotate(90, expand=True).save("turned.jpg", exif=exif)
    kinds = [np.asarray(target), target.convert("L"), target.convert("RGBA"), "turned.jpg"]
    for photo in [target, *kinds, Image.open("turned.jpg")]:
        xy, chance = Transfer(Shift()).points(source, photo, [[10, 10], [50, 70], [150, 10]])
        assert xy == pytest.approx(np.array([[60, 30], [140, 210], [340, 30]]))
        assert chance == pytest.approx([1, 0, 0], abs=0.001)


def test_a_mirrored_photo_is_answered_in_its_own_pixels(transfer, tmp_path):
    model = Transfer(Shift())
    xy, _ = model.points("source.png", model.encode("new/a.png", mirrored=True), [[100, 10]])
    assert xy == pytest.approx(np.array([[320 - 240, 30]]))
    (tmp_path / "points.csv").write_text("x,y\n100,10\n")
    succeeds(*transfer("points.csv", "--mirrored"))
    assert "1,160.0,30.0" in (tmp_path / "out/a.keypoints.csv").read_text()  # from x = 160 - 100


@pytest.mark.parametrize("xy", [[1, 2], [[1, 2, 3]], [[np.nan, 0]], "ab"])
def test_bad_points_are_refused(transfer, xy):
    with pytest.raises(InputError, match="xy must be"):
        Transfer(Shift()).points("source.png", "new/a.png", xy)


def test_keypoints_move_and_the_unmatchable_are_dropped(transfer, tmp_path):
    (tmp_path / "points.csv").write_text("name,x,y\n=roof,10,10\nwheel,50,70\nlamp,100,20\n")
    assert "1 of 3" in succeeds(*transfer("points.csv"))
    assert list(csv.reader((tmp_path / "out/a.keypoints.csv").read_text().splitlines())) == [
        ["name", "x", "y", "matchability"],
        ["'=roof", "60.0", "30.0", "1.000"],
        ["lamp", "240.0", "60.0", "1.000"],
    ]
    assert Image.open("out/a.warp.jpg").height == 420
    assert "0 of 3" in succeeds(*transfer("points.csv", "--min-matchability", 0))
    assert "wheel" not in (tmp_path / "out/earlier/1/a.keypoints.csv").read_text()


@pytest.mark.parametrize("mode", ["1", "L", "P", "I;16", "RGB", "RGBA"])
def test_a_mask_moves_and_keeps_its_labels(transfer, mode):
    labels = np.zeros((80, 160), np.uint8)
    labels[10:20, 10:30], labels[25:70, 50:60] = 255, 200
    expected = np.zeros((240, 320), np.uint8)
    expected[30:60, 60:100], expected[75:120, 140:160] = 255, 200
    mask = Image.fromarray(labels).convert(mode, dither=Image.Dither.NONE)
    if mode == "RGBA":
        mask.putalpha(Image.fromarray(labels))
    mask.save("mask.png")
    succeeds(*transfer("mask.png", "--min-matchability", 0.5))
    carried = Image.open("out/a.mask.png")
    assert carried.mode == mode.removesuffix("A")
    assert (
        np.asarray(carried.convert("L"))
        == np.maximum(expected, 255 * (expected > 0) * (mode == "1"))
    ).all()


@pytest.mark.parametrize("name", ["mask.png", "mask.gif"])
@pytest.mark.parametrize("clear", [0, 1])
def test_a_palettes_transparent_entry_is_the_background(transfer, name, clear):
    entries = np.full((80, 160), clear, np.uint8)
    entries[10:20, 10:30] = 1 - clear
    entries[:5] = 2 * clear  # black is the background too
    mask = Image.fromarray(entries)
    mask.putpalette([255, 0, 0, 0, 255, 0, 0, 0, 0])
    mask.save(name, transparency=clear)
    succeeds(*transfer(name))
    assert Image.open("out/a.mask.png").getbbox() == (60, 30, 100, 60)


def test_labels_that_a_png_cannot_hold_are_refused(transfer):
    Image.fromarray(np.full((80, 160), 70_000, np.int32)).save("mask.tif")
    assert "from 0 to 65535" in refused(*transfer("mask.tif"))


def test_a_scene_graph_moves_with_its_relations_and_masks(transfer, tmp_path):
    objects = [("wheel", [20, 50, 40, 70]), ("door", [20, 10, 40, 30]), ("car", [10, 4, 110, 76])]
    graph = record("car", objects, [(0, "of", 2), (1, "of", 2)], image="source.png")
    door = np.zeros((80, 160), bool)
    door[10:30, 20:40] = True
    graph["objects"][1] |= {"mask": encode_mask(door), "attributes": ["red"], "area": 400, "n": 1}
    write_lines(tmp_path / "parts.jsonl", [record("other", objects[:1], image="b.png"), graph])
    succeeds(*transfer("parts.jsonl"))
    (carried,) = read_graphs("out/graphs.jsonl")
    assert carried.triplets() == [("door", "of", "car")]
    assert carried.boxes.tolist() == [[80, 30, 120, 90], [60, 12, 260, 228]]
    assert decode_mask(carried, 0, load_photo(carried).size).sum() == 40 * 60
    (line,) = read_lines("out/graphs.jsonl")
    assert line["objects"][0].keys() == {"label", "box", "score", "mask", "attributes", "n"}


def test_a_mirror_swaps_the_sides_in_names(transfer, tmp_path):
    (tmp_path / "points.csv").write_text("name,x,y\nleft_eye,100,10\nleftovers,90,9\nEarRIGHT,90,9")
    succeeds(*transfer("points.csv", "--mirrored"))
    names, _ = read_keypoints(tmp_path / "out/a.keypoints.csv", (320, 240))
    assert names == ["right_eye", "leftovers", "EarLEFT"]
    objects = [("Left wheel", [50, 5, 70, 25]), ("door", [90, 5, 120, 25])]
    relations = [(0, name, 1) for name in ("left of", "links von", "near")]
    write_lines(tmp_path / "parts.jsonl", [record("a", objects, relations)])
    succeeds(*transfer("parts.jsonl", "--mirrored"))
    (carried,) = read_graphs("out/graphs.jsonl")
    assert carried.triplets() == [
        ("Right wheel", p, "door") for p in ("right of", "rechts von", "near")
    ]
    assert carried.boxes[0, 0] > carried.boxes[1, 0]


def test_a_mirror_learns_other_sides_from_the_rest_of_the_file(transfer, tmp_path):
    objects = [("cup", [x, 5, x + 20, 25]) for x in (50, 90)] + [("cat", [130, 5, 140, 25])]
    relations = [(0, "vasen", 1), (1, "oikea", 0), (0, "lonely", 2)]
    lines = [record(str(n), objects, relations, image=f"{n or 'source'}.png") for n in range(30)]
    write_lines(tmp_path / "parts.jsonl", lines)
    assert "no known opposite: 1 relation" in succeeds(*transfer("parts.jsonl", "--mirrored"))
    (line,) = read_lines("out/graphs.jsonl")
    assert [relation["predicate"] for relation in line["relations"]] == ["oikea", "vasen"]


def test_a_graph_of_the_stored_pixels_is_carried_from_them(transfer, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (160, 80)).save("source.png", exif=exif)
    line = record("a", [("door", [20, 10, 40, 30])], width=160, height=80, ignore_exif=True)
    succeeds(*transfer(write_lines(tmp_path / "parts.jsonl", [line])))
    (carried,) = read_graphs("out/graphs.jsonl")
    assert carried.boxes.tolist() == [[80, 30, 120, 90]] and not carried.ignores_exif


def test_photos_of_one_name_get_different_outputs(transfer, tmp_path):
    (tmp_path / "points.csv").write_text("x,y\n10,10\n")
    Image.new("RGB", (30, 20), "white").save("new/A.JPG")
    succeeds(*transfer("points.csv", "new/a.png"))
    assert len({path.name.casefold() for path in tmp_path.glob("out/*.csv")}) == 2


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffname,x,y\r\nroué,1.5,2\r\n\r\n,,\r\n",
        "\n Y ;Name; X;note\n2; roué ;1.5;\n",
        'label\tx\ty\n"roué"\t1.5\t2e0',
        "keypoint,x,y,visible\nmirror,0,0,0\nroué,1.5,2,1",
        "image,Teil,x,y,occluded\na.png,roué,1.5,2,No\na.png,roof,-99,-99,TRUE\na.png,lamp,,",
    ],
)
def test_keypoints_as_people_type_them(text, tmp_path):
    (tmp_path / "a.CSV").write_bytes(text.encode())
    names, xy = read_keypoints(tmp_path / "a.CSV", (10, 10))
    assert (names, xy.tolist()) == (["roué"], [[1.5, 2]])


def test_willow_keypoints_are_transposed(tmp_path):
    savemat(tmp_path / "a.mat", {"pts_coord": [[1, 2, 3], [4, 5, 6]]})
    assert read_keypoints(tmp_path / "a.mat", (9, 9)).xy.tolist() == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "a.csv: holds no keypoints"),
        ("a.csv", "1,2\n", "line 1: the first line must name the columns"),
        ("a.csv", "x,y\n\n1,nan\n", "line 3: y must be a number"),
        ("a.csv", "x,y\n1,5,2,5\n", "line 2: 4 cells, but 2 columns"),
        ("a.csv", "x,y\n500,2\n", "outside the 160 x 80 photo"),
        ("a.csv", "x,y\n0.5,0.2\n", "must be in pixels"),
        ("a.mat", "words", "not a MATLAB file"),
        ("a.png", "words", "a.png: not an image"),
        ("a.jpg", "", "save it as PNG"),
        ("a.jsonl", '{"image": "b.png", "objects": []}', "one graph whose image is source.png"),
        ("a.jsonl", '{"id": "a", "width": 9, "height": 9, "objects": []}', "a photo of 9 x 9"),
        ("a.jsonl", '{"id": "a", "objects": []}', "has no objects"),
    ],
)
def test_a_bad_annotation_is_named(transfer, name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    assert message in refused(*transfer(name))
    assert not (tmp_path / "out").exists()


def test_bad_targets_and_outputs_are_refused_before_anything_is_written(transfer, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "empty").mkdir()
    assert "empty: holds no photo" in refused(*transfer("a.csv", "empty"))
    assert "write to another folder" in refused(*transfer("a.csv"), "--out", "new")
    assert "from 0 to 1" in refused(*transfer("a.csv", "--min-matchability", "nan"))
    (tmp_path / "new/z.jpg").write_text("words")
    assert "z.jpg: not an image" in refused(*transfer("a.csv"))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("architecture", "message"),
    [("GeneralizedRCNN", "not a correspondence model"), ("CycleCorrespondence", "damaged")],
)
def test_another_kind_of_checkpoint_is_refused(architecture, message, tmp_path):
    Checkpoint({"MODEL.META_ARCHITECTURE": architecture}, {}, {}).save(tmp_path / "a.pth")
    with pytest.raises(InputError, match=message):
        Transfer.load("a.pth")
