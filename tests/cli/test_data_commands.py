import json
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from helpers import SHARED, needs_real_data, read_lines, record, refused, sgg, succeeds, write_lines
from PIL import Image, ImageColor
from vg150_fixture import write_vg150

from sgg import read_graphs
from sgg.core.masks import encode_mask
from sgg.formats import vg150
from sgg.visualization.style import colour

OBJECTS = [("man", [10.1, 20.2, 40.3, 60]), ("horse", [0, 30, 100, 80], 0.5)]


@pytest.fixture
def source(tmp_path):
    Image.new("RGB", (128, 96)).save(tmp_path / "a.jpg")
    first = record("x", OBJECTS, [(0, "riding", 1, 0.25), (0, "riding", 1)], image="a.jpg")
    first["objects"][0] |= {"attributes": ["tall"], "mask": encode_mask(np.eye(96, 128))}
    first["relations"][1]["by"] = "me"
    size = {"width": 128, "height": 96}
    return write_lines(tmp_path / "a.jsonl", [first | size | {"note": 1}, record("y", [], **size)])


def test_a_round_trip_through_coco_loses_nothing(tmp_path, source):
    succeeds("convert", source, "--out", tmp_path / "coco" / "a.json")
    succeeds("convert", tmp_path / "coco" / "a.json", "--out", tmp_path / "back.jsonl")
    assert read_lines(tmp_path / "back.jsonl") == read_lines(source)
    coco = json.loads((tmp_path / "coco" / "a.json").read_text())
    assert coco["annotations"][1]["bbox"] == [0, 30, 100, 50]


def test_a_round_trip_through_vg150_keeps_what_it_can_hold(tmp_path, source):
    for _ in range(2):  # its own companions may be replaced
        succeeds("convert", source, "--split", "test", "--out", tmp_path / "vg" / "VG-SGG.h5")
    (graph,), original = read_graphs(tmp_path / "vg", "test"), read_graphs(source)[0]
    assert (graph.id, graph.triplets()) == (original.id, original.triplets())
    assert graph.photo_path.samefile(original.photo_path)
    assert np.abs(graph.boxes - original.boxes).max() <= 128 / 1024 / 2
    assert graph.extras.objects == {0: {"attributes": ["tall"]}}
    assert read_graphs(tmp_path / "vg").ids.tolist() == ["x", "y"]


@pytest.mark.parametrize("storage", ["jpeg", "imdb"])
def test_vg150_survives_the_scene_graph_file(tmp_path, storage):
    succeeds("convert", write_vg150(tmp_path / "vg", storage), "--out", tmp_path / "all.jsonl")
    succeeds("convert", tmp_path / "all.jsonl", "--out", tmp_path / "new" / "VG-SGG.h5")
    for split in ("train", "test"):
        before, after = (read_graphs(tmp_path / name, split) for name in ("vg", "new"))
        assert before.ids.tolist() == after.ids.tolist()
        assert before.boxes.tolist() == after.boxes.tolist()
        assert [g.triplets() for g in before] == [g.triplets() for g in after]
        assert after.has_photo(0)
    with h5py.File(tmp_path / "new" / "VG-SGG.h5") as file:
        assert file["img_to_first_box"][:3].tolist() == [0, -1, 3]


@needs_real_data
def test_gqa_survives_coco(tmp_path):
    succeeds("convert", SHARED / "gqa", "--out", tmp_path / "direct.jsonl")
    succeeds("convert", SHARED / "gqa", "--out", tmp_path / "coco.json")
    succeeds("convert", tmp_path / "coco.json", "--out", tmp_path / "back.jsonl")
    assert read_lines(tmp_path / "back.jsonl") == read_lines(tmp_path / "direct.jsonl")


def test_cutting_the_vocabulary_renumbers_the_relations(tmp_path):
    objects = [(label, [0, 0, 9, 9]) for label in ("rare", "Cup", "cup", "mat", "mat")]
    relations = [(0, "by", 1), (0, "by", 2), (0, "by", 3), (1, "on", 3), (2, "on", 4), (1, "in", 2)]
    source = write_lines(tmp_path / "a.jsonl", [record("a", objects, relations)])
    succeeds(
        "convert", source, "--out", tmp_path / "b.jsonl", "--top-objects", 2, "--top-predicates", 1
    )
    (graph,) = read_graphs(tmp_path / "b.jsonl")
    assert graph.relations[:, :2].tolist() == [[0, 2], [1, 3]]
    assert graph.triplets() == [("Cup", "on", "mat")] * 2


def test_convert_never_replaces_what_it_was_not_asked_to(tmp_path, source):
    folder = write_vg150(tmp_path / "vg", "jpeg")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    refused("convert", source, "--out", source, "--top-objects", 1)
    refused("convert", source, "--out", folder / "mine.h5")
    refused("convert", folder / "VG-SGG.h5", "--out", folder / "image_data.json")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_check_lists_every_problem_with_its_place(tmp_path):
    Image.new("RGB", (128, 96)).save(tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:-100])
    odd = [("man", [5, 5, 5, 9]), ("Man ", [100, 0, 140, 9])]
    lines = [
        record("a", OBJECTS, [(0, "on", 1)], image="none.jpg"),
        record("b", OBJECTS, image="cut.jpg"),
        record("c", OBJECTS, image="good.jpg", width=96, height=128),
        record("d", odd, [(1, "on", 1)], image="good.jpg"),
    ]
    text = succeeds("check", write_lines(tmp_path / "a.jsonl", lines))
    for expected in [
        "4 images, 8 objects of 3 classes, 2 relations of 1 predicate",
        "line 1: missing image",
        "line 2: unreadable image",
        "line 3: size mismatch",
        "line 4, object 0: box [5.0, 5.0, 5.0, 9.0] has no size",
        "line 4, object 1: box [100.0, 0.0, 140.0, 9.0] is partly outside the 128 x 96 image",
        "line 4, relation 0: self-relation",
        "line 4, object 1: 'Man ' differs from 'man' only in case or spacing",
    ]:
        assert expected in text
    dangling = [record(name, OBJECTS, [(0, "on", 7)]) for name in "ef"]
    outcome = sgg("check", write_lines(tmp_path / "a.jsonl", lines + dangling))
    assert outcome.status == 2
    assert "line 6, relation 0: object 7 is out of range" in outcome.out


def svg_texts(path):
    return [text.text for text in ElementTree.parse(path).iterfind(".//{*}text")]


def test_boxes_and_nodes_share_numbers_and_colours_and_edges_have_labels(tmp_path, source):
    assert "Drawn without a photo: 1" in succeeds("draw", source, "--out", tmp_path / "out")
    assert {"1 man", "2 horse", "riding 0.25"} <= set(svg_texts(tmp_path / "out/x.graph.svg"))
    assert f'fillcolor="{colour(1)}"' in (tmp_path / "out/x.graph.dot").read_text()
    overlay = Image.open(tmp_path / "out/x.boxes.jpg")
    horse_bottom_edge = overlay.getpixel((600, int(80 * overlay.width / 128)))
    assert horse_bottom_edge == pytest.approx(ImageColor.getrgb(colour(1)), abs=30)
    assert len(list((tmp_path / "out").glob("*.*.*"))) == 8


def test_labels_and_ids_stay_text(tmp_path):
    labels = ['<img src="x"/>', 'a" ]; x -> y [', "\\N \\", "&amp; é"]
    objects = [(label, [0, 0, 9, 9]) for label in labels]
    ids = ["../../up", "a/same.jpg", "b/SAME.png", "-x"]
    lines = [record(name, objects, [(0, "<b>on</b>", 1)]) for name in ids]
    succeeds("draw", write_lines(tmp_path / "a.jsonl", lines), "--out", tmp_path / "out")
    drawings = list(tmp_path.rglob("*.svg"))
    assert [path.parent.name for path in drawings] == ["out"] * 4
    expected = [f"{number} {label}" for number, label in enumerate(labels, 1)] + ["<b>on</b>"]
    assert sorted(svg_texts(drawings[0])) == sorted(expected)


def test_drawing_without_graphviz_says_how_to_get_it(tmp_path, source, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install" in refused("draw", source, "--out", tmp_path / "out")


def test_no_validation_split_is_taken_from_an_exported_set(tmp_path, monkeypatch):
    monkeypatch.setattr(vg150, "VALIDATION_IMAGES", 1)
    lines = [record(name, OBJECTS, [(0, "on", 1)]) for name in "abc"]
    succeeds("convert", write_lines(tmp_path / "a.jsonl", lines), "--out", "vg/a.h5")
    assert len(read_graphs("vg/a.h5", "train")) == 3


def test_check_names_the_file_and_line_within_a_folder(tmp_path):
    for name in ("train", "test"):
        write_lines(tmp_path / f"{name}.jsonl", [record("a", OBJECTS, [(0, "on", 0)])])
    assert "train.jsonl, line 1, relation 0: self-relation" in succeeds("check", tmp_path)


def test_masks_are_drawn_without_a_photo_or_a_size(tmp_path):
    line = record("a", OBJECTS)
    line["objects"][0]["mask"] = encode_mask(np.ones((100, 300)))
    succeeds("draw", write_lines(tmp_path / "a.jsonl", [line]), "--out", "out")
    assert Image.open("out/a.boxes.jpg").size == (900, 300)


def test_a_crowded_diagram_keeps_the_rare_predicate_and_says_what_it_left_out(tmp_path):
    relations = [(s, "left of", o) for s in range(8) for o in range(8) if s != o] + [(0, "on", 1)]
    line = record("a", OBJECTS * 7, relations)
    succeeds("draw", write_lines(tmp_path / "a.jsonl", [line]), "--out", "out")
    assert {"on", "40 of 57 relations"} <= set(svg_texts("out/a.graph.svg"))
    assert svg_texts("out/a.graph.svg").count("left of") == 39
