from dataclasses import replace

import numpy as np
import pytest
from helpers import NAMES, random_graph
from PIL import Image

from sgg import GraphSet, InputError, SceneGraph
from sgg.core import Extras, images
from sgg.core.files import atomic_file
from sgg.core.images import load_image, load_photo
from sgg.core.masks import decode_mask, encode_mask
from sgg.core.vocabulary import mirror_ids


def test_filtering_columns_equals_cutting_each_graph():
    random = np.random.default_rng(0)
    graphs = [random_graph(random, str(i), i % 5, 2 * (i % 5)) for i in range(12)]
    for graph in graphs:
        graph.extras = Extras(objects={row: {"track": row} for row in range(len(graph.boxes))})
    columns = GraphSet.of(graphs)
    filtered = columns.filtered(columns.labels != 0, columns.relations[:, 2] != 1)[::-1]
    for graph, actual in zip(graphs[::-1], filtered, strict=True):
        rows = np.flatnonzero(graph.labels != 0), np.flatnonzero(graph.relations[:, 2] != 1)
        expected = graph.subgraph(*rows)
        assert (actual.id, actual.extras) == (expected.id, expected.extras)
        assert actual.relations.tolist() == expected.relations.tolist()
        assert actual.boxes.tolist() == expected.boxes.tolist()


def test_the_confident_part_has_one_good_edge_between_two_objects():
    graph = SceneGraph(
        NAMES,
        boxes=np.zeros((4, 4)),
        labels=[0, 1, 2, 2],
        scores=[0.9, 0.1, 0.3, 0.8],
        relations=[[2, 0, 2], [0, 2, 1], [0, 2, 0], [0, 1, 0]],
        relation_scores=[0.2, 0.25, 0.15, 0.01],
    )
    shown = graph.confident()
    assert shown.triplets() == [("cat", "on", "mat")]
    assert shown.scores.tolist() == [0.9, 0.3, 0.8]
    graph.boxes[[0, 3]] = [0, 0, 9, 9]
    assert graph.confident().scores.tolist() == [0.9, 0.3]


def test_mirrored_names_are_found():
    names = ["to the left of", "on", "To the Right of", "left_hand", "right_hand", "upright"]
    assert mirror_ids([*names, "leftOf", "rightOf", "left ear"]).tolist() == [
        2,
        1,
        0,
        4,
        3,
        5,
        7,
        6,
        -1,
    ]


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with (
        pytest.raises(InputError, match="file: cannot write: Disk full"),
        atomic_file(path) as file,
    ):
        file.write(b"half")
        raise OSError(28, "Disk full")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "old")]


def test_photos_load_upright_and_in_rgb(tmp_path):
    upright = np.arange(6, dtype=np.uint8).reshape(2, 3) * 40
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(upright.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for name in ("turned.png", "deep.png"):
        assert np.array_equal(load_image(tmp_path / name), np.dstack([upright] * 3))


def test_a_photo_of_another_size_or_an_absurd_one_is_refused(tmp_path, monkeypatch):
    Image.new("RGB", (30, 20)).save(tmp_path / "a.png")
    graph = replace(random_graph(np.random.default_rng(0), "a"), image="a.png", folder=tmp_path)
    with pytest.raises(InputError, match="is 30 x 20, but its graph says 100 x 100"):
        load_photo(graph)
    monkeypatch.setattr(images, "MAX_PIXELS", 500)
    with pytest.raises(InputError, match="more than 500 pixels"):
        load_image(tmp_path / "a.png")


def test_masks_decode_from_both_kinds_of_rle_and_faults_are_named():
    mask = np.array([[0, 1, 1], [0, 0, 1]], dtype=bool)

    def decoded(rle):
        extras = Extras(objects={0: {"mask": rle}})
        return decode_mask(SceneGraph(NAMES, [[0, 0, 3, 2]], [0], [], extras=extras), 0, (3, 2))

    assert np.array_equal(decoded(encode_mask(mask)), mask)
    assert np.array_equal(decoded({"size": [2, 3], "counts": [2, 1, 1, 2]}), mask)
    for bad in ({"size": [9, 9], "counts": "0"}, {"size": [2, 3], "counts": [2, 99]}, "text"):
        with pytest.raises(InputError, match="object 0: the mask"):
            decoded(bad)
