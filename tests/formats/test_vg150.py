import json
import shutil

import h5py
import numpy as np
import pytest
from helpers import SHARED, needs_real_data
from PIL import Image
from vg150_fixture import PIXEL_BOXES, SIZE, colour, write_vg150

from sgg import InputError, read_graphs
from sgg.core.images import load_photo
from sgg.formats import vg150


def rewrite(folder, **arrays):
    with h5py.File(folder / "VG-SGG.h5", "a") as file:
        for key, change in arrays.items():
            values = file.pop(key)[()]
            if change is not None:
                file[key] = change(values)


@pytest.mark.parametrize("storage", ["jpeg", "imdb"])
def test_every_trap_is_handled(tmp_path, storage):
    folder = write_vg150(tmp_path, storage)
    train, test = read_graphs(folder, "train"), read_graphs(folder / "VG-SGG.h5", "test")
    assert (train.ids.tolist(), test.ids.tolist()) == (["1", "4"], ["5", "6"])
    for graph in (*train, *test):
        assert graph.boxes.tolist() == PIXEL_BOXES
        assert graph.label_names() == ["man", "horse", "c1"]
        assert graph.triplets()[:3] == [("man", p, "horse") for p in ("riding", "riding", "near")]
        assert graph.extras.objects == {0: {"attributes": ["tall"]}}
        photo = load_photo(graph)
        assert photo.size == (graph.width, graph.height) == SIZE
        assert photo.getpixel((127, 63)) == pytest.approx(colour(int(graph.id)), abs=3)


def test_validation_is_the_first_training_images_that_have_relations(tmp_path, monkeypatch):
    folder = write_vg150(tmp_path, "jpeg")
    assert len(read_graphs(folder, "val")) == 0  # too few to spare any
    monkeypatch.setattr(vg150, "VALIDATION_IMAGES", 1)
    assert [read_graphs(folder, s).ids.tolist() for s in ("val", "train")] == [["1"], ["4"]]


def test_home_made_files_have_other_types_shapes_ids_and_splits(tmp_path):
    folder = write_vg150(tmp_path, "jpeg")
    rewrite(
        folder,
        labels=lambda x: x.ravel().astype(np.float32),
        predicates=lambda x: x.ravel().astype(np.uint8),
        boxes_1024=lambda x: x.astype(np.float64),
        split=lambda x: np.int64([0, 0, 0, 1, 2, 2])[:, None],
    )
    entries = [{"image_id": f"shot-{i}", "width": 128, "height": 64} for i in range(6)]
    (folder / "image_data.json").write_text(json.dumps(entries), encoding="utf-8-sig")
    (graph,) = read_graphs(folder, "val")
    assert (graph.id, graph.boxes.tolist()) == ("shot-3", PIXEL_BOXES)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"labels": None}, "the array `labels` is missing"),
        ({"labels": lambda x: x + 90}, "`labels` holds 91"),
        ({"predicates": lambda x: x[1:]}, "`predicates` has 19 rows, not 20"),
        ({"img_to_last_box": lambda x: x + 1}, "image row 5: its box rows"),
        ({"relationships": lambda x: x + 3}, "image '1', relation 0: subject 3 is out of range"),
    ],
)
def test_a_damaged_file_is_refused_with_the_place(tmp_path, arrays, message):
    rewrite(write_vg150(tmp_path, "jpeg"), **arrays)
    with pytest.raises(InputError, match=message):
        read_graphs(tmp_path)


def test_an_image_list_that_cannot_be_aligned_is_refused(tmp_path):
    listing = write_vg150(tmp_path, "jpeg") / "image_data.json"
    listing.write_text(json.dumps(json.loads(listing.read_text())[1:]))
    with pytest.raises(InputError, match=r"lists 5 usable images, but .* has 6"):
        read_graphs(tmp_path)


@needs_real_data
def test_the_real_dictionaries_are_read(tmp_path):
    folder = write_vg150(tmp_path, "jpeg")
    shutil.copyfile(folder / "VG-SGG.h5", folder / "VG-SGG-with-attri.h5")
    for path in (SHARED / "formats/vg150").iterdir():
        shutil.copyfile(path, folder / path.name)
    graphs = read_graphs(folder, "test")
    assert (len(graphs.vocabulary.objects), len(graphs.vocabulary.predicates)) == (150, 50)
    assert graphs[0].triplets()[0] == ("animal", "above", "bench")
    assert graphs[0].extras.objects[0] == {"attributes": ["white"]}


CORNERS = np.tile([[16, 16, 48, 48], [4, 24, 128, 40], [60, 12, 64, 20]], (5, 1))


@pytest.mark.parametrize("scale", [1, 8])
def test_corners_in_place_of_centres_are_read_as_corners(tmp_path, scale):
    rewrite(write_vg150(tmp_path, "jpeg"), boxes_1024=lambda _: CORNERS * scale)
    if scale == 1:
        with h5py.File(tmp_path / "VG-SGG.h5", "a") as file:
            file["boxes_512"] = CORNERS
    assert read_graphs(tmp_path, "test")[0].boxes.tolist() == CORNERS[:3].tolist()


def test_a_corner_and_a_size_in_place_of_centres_are_refused(tmp_path):
    boxes = np.hstack([CORNERS[:, :2], CORNERS[:, 2:] - CORNERS[:, :2]]) * 8
    rewrite(write_vg150(tmp_path, "jpeg"), boxes_1024=lambda _: boxes)
    with pytest.raises(InputError, match="must be centre x, centre y"):
        read_graphs(tmp_path)


def test_photos_are_not_rotated_by_exif(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", SIZE).save(write_vg150(tmp_path, "jpeg") / "VG_100K/5.jpg", exif=exif)
    graph = read_graphs(tmp_path, "test")[0]
    assert (load_photo(graph).size, graph.boxes.tolist()) == (SIZE, PIXEL_BOXES)


def test_a_file_with_its_own_names_needs_no_image_data(tmp_path):
    folder = write_vg150(tmp_path, "jpeg")
    (folder / "image_data.json").unlink()
    with pytest.raises(InputError, match=r"needs image_data\.json"):
        read_graphs(folder)
    (folder / "VG-SGG.h5").rename(folder / "shed.h5")
    (folder / "VG-SGG-dicts.json").rename(folder / "names.json")
    graphs = read_graphs(folder, "test")
    assert (graphs.ids.tolist(), graphs.sizes.max(), len(graphs.cautions)) == (["4", "5"], 0, 1)
    assert graphs[0].triplets()[0] == ("man", "riding", "horse")
    with h5py.File(folder / "shed.h5", "a") as file:
        file["boxes_1024"][...] = file["boxes_512"] = CORNERS
    assert read_graphs(folder, "test")[0].boxes.tolist() == CORNERS[:3].tolist()
