"""`label_studio_export.json` is Label Studio 1.23's export of generated scenes.

Its first four tasks are GRAPHS, of which two were submitted unchanged in the browser. The fifth is
an upload, with reversed relations and a rotated box, saved while the view was turned.
"""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import record, refused, succeeds, write_lines
from PIL import Image

from sgg import read_graphs

EXPORT = Path(__file__).with_name("label_studio_export.json")
GRAPHS = [
    (
        "shed/a.jpg",
        [
            ("kettle", [100, 80, 220, 200]),
            ("stove", [60, 190, 420, 380]),
            ("pot & <lid>", [500, 40, 560, 240]),
        ],
        [(0, "on", 1), (0, "above", 1), (2, "beside", 1), (1, "beside", 2)],
    ),
    (
        "shed/day 1/é b.jpg",
        [("stove", [300, 160, 700, 360]), ("kettle", [400.5, 60, 520, 170])],
        [(1, "on", 0)],
    ),
]


@pytest.fixture
def drafts():
    Path("shed/day 1").mkdir(parents=True)
    for name, *_ in GRAPHS:
        Image.new("RGB", (800, 400)).save(name)
    lines = [record(*graph, image=graph[0], scene=graph[0][5]) for graph in GRAPHS]
    return write_lines(Path("drafts.jsonl"), lines)


def assert_same(graphs, expected):
    for graph, same in zip(graphs, expected, strict=True):
        assert (graph.id, graph.image, graph.extras) == (same.id, same.image, same.extras)
        assert (graph.triplets(), graph.boxes.tolist()) == (same.triplets(), same.boxes.tolist())


def test_the_tasks_are_those_that_label_studio_took_and_gave_back(drafts):
    assert "DOCUMENT_ROOT" in succeeds("convert", drafts, "--to", "label-studio", "--out", "t.json")
    exported = json.loads(EXPORT.read_text())
    for task, taken in zip(json.loads(Path("t.json").read_text()), exported, strict=False):
        assert task["data"] == taken["data"]
        assert task["predictions"][0]["result"] == taken["annotations"][0]["prediction"]["result"]
    labels = [tag.get("value") for tag in ElementTree.parse("t.xml").iter("Label")]
    assert labels == ["kettle", "pot & <lid>", "stove"]
    assert_same(read_graphs("t.json"), read_graphs(drafts))
    graphs = read_graphs(shutil.copy(EXPORT, "export.json"))
    assert_same(graphs[:2], read_graphs(drafts))
    assert (len(graphs), len(graphs.dropped)) == (3, 3)  # skipped, untouched, unlabelled relation


def test_directions_rotated_boxes_and_uploads(drafts):
    Image.new("RGB", (800, 400)).save("shed/a b.jpg")
    graph = read_graphs(EXPORT, images="shed")[2]
    assert graph.photo_path.samefile("shed/a b.jpg")
    assert graph.relations[:, :2].tolist() == [[1, 0], [1, 0], [2, 1], [1, 2]]
    # 60 x 200 pixels, turned by 30 degrees about (500, 40).
    cosine = np.sqrt(3) / 2
    assert graph.boxes[2] == pytest.approx(
        [400, 40, 500 + 60 * cosine, 70 + 200 * cosine], abs=1e-3
    )


def test_the_latest_annotation_counts_and_an_address_loses_its_token():
    task = json.loads(EXPORT.read_text())[0]
    task["data"] = {"photo": "https://host/set/a.jpg?token=secret"}
    task["annotations"].append({"result": [], "updated_at": "2001-01-01T00:00:00Z"})
    Path("a.json").write_text(json.dumps([task]))
    graphs = read_graphs("a.json")
    assert (graphs[0].id, len(graphs.boxes), graphs[0].extras.graph) == ("set/a.jpg", 3, {})
    assert "replaces another" in graphs.dropped[0]


def test_guesses_missing_photos_and_an_edited_configuration_are_refused(drafts):
    to = "--to", "label-studio", "--out", "t.json"
    for _ in range(2):
        succeeds("convert", drafts, *to)
    Path("t.xml").write_text(Path("t.xml").read_text().replace("stove", "oven"))
    assert "t.xml: exists" in refused("convert", drafts, *to)
    write_lines(drafts, [record("a", GRAPHS[0][1], [(0, "on", 1, 0.5)], image="gone.jpg")])
    assert "--confident" in refused("convert", drafts, *to)
    assert "--images" in refused("convert", drafts, "--confident", *to)
