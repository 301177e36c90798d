import json

import numpy as np
import pytest
from helpers import SHARED, needs_real_data, refused, succeeds
from PIL import Image

from sgg import InputError, read_graphs
from sgg.core.images import load_photo
from sgg.core.masks import decode_mask
from sgg.formats.sg_benchmark import resized

BOXES = [[10, 20, 40, 60], [0, 30, 100, 80]]
MAN, HORSE = {"x": 10, "y": 20, "w": 30, "h": 40}, {"x": 0, "y": 30, "w": 100, "h": 50}
VRD_TRIPLET = {
    "subject": {"category": 0, "bbox": [20, 60, 10, 40]},
    "predicate": 0,
    "object": {"category": 1, "bbox": [30, 80, 0, 100]},
}
COCO = {
    "images": [{"id": 3, "file_name": "7.jpg", "width": 128, "height": 96}],
    "categories": [{"id": 0, "name": "man"}, {"id": 5, "name": "horse"}],
    "annotations": [
        {"id": 11, "image_id": 3, "category_id": 0, "bbox": [*MAN.values()], "segmentation": []},
        {"id": 4, "image_id": 3, "category_id": 5, "bbox": [*HORSE.values()], "iscrowd": 0},
    ],
    "rel_categories": ["riding", "near"],
    "rel_annotations": [{"subject_id": 11, "object_id": 4, "predicate_id": 1}],
}
PSG_IMAGE = {
    "image_id": 7,
    "file_name": "7.jpg",
    "width": 128,
    "height": 96,
    "annotations": [{"bbox": box, "category_id": i} for i, box in enumerate(BOXES)],
    "segments_info": [{"id": 1, "category_id": 0}, {"id": 2, "category_id": 1}],
    "relations": [[0, 1, 0]],
}


def percent(box):
    return {
        "x": box["x"] / 1.28,
        "y": box["y"] / 0.96,
        "width": box["w"] / 1.28,
        "height": box["h"] / 0.96,
    }


# One picture of a man riding a horse, in each format. The first file is the one to open.
SAMPLES = {
    "coco": {"a.json": COCO},
    "gqa": {
        "a.json": {
            "7": {
                "width": 128,
                "height": 96,
                "objects": {
                    "9": MAN | {"name": "man", "relations": [{"name": "riding", "object": "1"}]},
                    "1": HORSE | {"name": "horse", "relations": [{"name": "x", "object": "5"}]},
                },
            }
        }
    },
    "psg": {
        "a.json": {
            "data": [PSG_IMAGE],
            "thing_classes": ["man"],
            "stuff_classes": ["horse"],
            "predicate_classes": ["riding"],
        }
    },
    "vrd": {
        "a.json": {"7.gif": [VRD_TRIPLET]},
        "objects.json": ["man", "horse"],
        "predicates.json": ["riding"],
        "a_image_metadata.json": {"7.gif": {"width": 500, "height": 500}},
    },
    "scene graphs": {
        "a.json": [
            {
                "image_id": 7,
                "objects": [
                    MAN | {"object_id": 1, "names": ["Man", "guy"]},
                    HORSE | {"object_id": 2, "name": "horse ", "merged_object_ids": [8]},
                ],
                "relationships": [
                    {"subject_id": 1, "predicate": "RIDING", "object_id": 8},
                    {"subject_id": 1, "predicate": "near", "object_id": 99},
                ],
            }
        ]
    },
    "relationships": {
        "a.json": [
            {
                "image_id": 7,
                "relationships": [
                    {
                        "subject": MAN | {"object_id": 1, "name": "man"},
                        "predicate": "Riding",
                        "object": HORSE | {"object_id": 2, "names": ["horse"]},
                    }
                ],
            }
        ]
    },
    "hico-det": {
        "a.json": {
            "annotation": [
                {
                    "boxes_h": BOXES[:1] * 2,
                    "boxes_o": BOXES[1:] * 2,
                    "verb": [0, 1],
                    "object": [0, 0],
                }
            ],
            "filenames": ["7.jpg"],
            "size": [[128, 96]],
            "objects": ["horse"],
            "verbs": ["no_interaction", "riding"],
        }
    },
    "pysgg": {
        "a.json": [
            {
                "img_fn": "7",
                "img_size": [128, 96],
                "bbox": BOXES,
                "det_labels": [1, 0],
                "rel": [[0, 1, 0]],
            }
        ],
        "categories_dict.json": {"obj": ["horse", "man"], "rel": ["riding"]},
    },
    "scene-graph-benchmark": {
        "a.json": {
            "0": {
                "bbox": (np.array(BOXES) * 600 / 96).tolist(),
                "bbox_labels": [2, 1],
                "bbox_scores": [0.5, 0.25],
                "rel_pairs": [[0, 1]],
                "rel_labels": [1],
                "rel_scores": [0.5],
            }
        },
        "custom_data_info.json": {
            "idx_to_files": ["/elsewhere/7.jpg"],
            "ind_to_classes": ["__background__", "horse", "man"],
            "ind_to_predicates": ["__background__", "riding"],
        },
    },
    "label studio": {
        "a.json": [
            {
                "data": {"image": "/data/upload/1/0a1b2c3d-7.jpg"},
                "annotations": [
                    {
                        "result": [
                            {"id": name, "type": "rectanglelabels"}
                            | {"original_width": 128, "original_height": 96}
                            | {"value": percent(box) | {"rectanglelabels": [name]}}
                            for name, box in (("man", MAN), ("horse", HORSE))
                        ]
                        + [
                            {
                                "type": "relation",
                                "from_id": "man",
                                "to_id": "horse",
                                "labels": ["riding"],
                            }
                        ]
                    }
                ],
            }
        ]
    },
    "sgdet-annotate": {
        "a.json": {
            "image-name": "C:\\Users\\me\\7.jpg",
            "boxes_1024": [[200, 320, 240, 320], [400, 440, 800, 400]],
            "labels": [2, 1],
            "relationships": [[0, 1]],
            "predicates": [1],
            "attribute": [[0] * 10] * 2,
        },
        "labels.json": {"horse": 1, "man": 2},
        "relationships.json": {"riding": 1},
    },
}


def lay_out(folder, files, **style):
    (folder / "images").mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (128, 96)).save(folder / "images" / "7.jpg")
    for name, content in files.items():
        text = json.dumps(content, indent=style.get("indent"))
        (folder / name).write_text(text, style.get("encoding"), newline=style.get("newline"))
    return folder / next(iter(files))


@pytest.mark.parametrize("style", [{}, {"indent": 1, "encoding": "utf-8-sig", "newline": "\r\n"}])
@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_is_recognised_as_a_file_and_as_a_folder(tmp_path, name, style):
    for source in lay_out(tmp_path, SAMPLES[name], **style), tmp_path:
        graphs = read_graphs(source)
        (graph,) = graphs
        assert graph.triplets() == [("person" if name == "hico-det" else "man", "riding", "horse")]
        assert graph.boxes.tolist() == BOXES
        assert load_photo(graph).size == (graph.width, graph.height) == (128, 96)
        assert len(graphs.dropped) == (name in ("gqa", "scene graphs"))


@pytest.mark.parametrize("name", SAMPLES)
def test_no_damage_to_a_file_gives_a_traceback(tmp_path, name):
    def mutations(value):
        if isinstance(value, dict | list):
            for key in list(value) if isinstance(value, dict) else range(len(value)):
                without = value.copy()
                del without[key]
                yield without
                for changed in mutations(value[key]):
                    copy = value.copy()
                    copy[key] = changed
                    yield copy
        yield from (None, "text", -7, [], {})

    path, refusals = lay_out(tmp_path, SAMPLES[name]), 0
    for content in mutations(SAMPLES[name]["a.json"]):
        path.write_text(json.dumps(content))
        try:
            read_graphs(path)
        except InputError as error:
            refusals += 1
            assert str(tmp_path) in str(error)
    assert refusals > 20


def test_vrd_merges_equal_objects_and_keeps_empty_images(tmp_path):
    files = SAMPLES["vrd"] | {"a.json": {"none.jpg": [], "7.jpg": [VRD_TRIPLET] * 2}}
    graphs = read_graphs(lay_out(tmp_path, files))
    assert (graphs.object_counts.tolist(), graphs.relation_counts.tolist()) == ([0, 2], [0, 2])


def test_psg_compares_test_ids_as_strings(tmp_path):
    content = SAMPLES["psg"]["a.json"] | {
        "data": [PSG_IMAGE, PSG_IMAGE | {"image_id": "8"}, PSG_IMAGE | {"image_id": 9}],
        "test_image_ids": ["7", 8],
    }
    path = lay_out(tmp_path, {"psg.json": content})
    assert [read_graphs(path, s).ids.tolist() for s in ("train", "test")] == [["9"], ["7", "8"]]


def test_coco_background_is_no_class_and_polygons_become_masks(tmp_path):
    polygon = {"category_id": 1, "segmentation": [[10, 20, 40, 20, 40, 60, 10, 60]]}
    content = COCO | {
        "categories": [{"id": 0, "name": "__background__"}, {"id": 1, "name": "man"}],
        "annotations": [item | polygon for item in COCO["annotations"]],
        "rel_categories": [{"id": 0, "name": "background"}, {"id": 1, "name": "near"}],
    }
    lay_out(tmp_path / "train", {"_annotations.coco.json": content})
    (graph,) = read_graphs(tmp_path, "train")
    assert (graph.vocabulary.objects, graph.vocabulary.predicates) == (("man",), ("near",))
    mask = decode_mask(graph, 0, (128, 96))
    assert mask.sum() == mask[20:60, 10:40].sum() == 30 * 40


def test_an_unknown_format_or_an_ambiguous_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="not in a known format"):
        read_graphs(lay_out(tmp_path, {"x.json": {"hello": 1}}))
    lay_out(tmp_path, {"a.json": COCO, "b.json": COCO})
    with pytest.raises(InputError, match=r"several sets \(a.json, b.json\)"):
        read_graphs(tmp_path)
    lay_out(tmp_path, {"train.json": COCO})
    with pytest.raises(InputError, match="has no test split"):
        read_graphs(tmp_path, "test")


@needs_real_data
@pytest.mark.parametrize(
    ("source", "images", "relations"),
    [
        ("vrd:train", 4000, 30355),  # the counts of VRD's paper
        ("vrd:test", 1000, 7638),
        ("hicodet", 9658, 29110),
        ("formats/open_images", 1537, 3991 - 2573),
        ("gqa", 127, 7807),
        ("formats/vg_raw/scene_graphs.json", 20, 723),
        ("formats/vg_raw/relationships.json", 20, 723),
        ("robot:val", 67, 857),
    ],
)
def test_real_files_are_read_whole(source, images, relations):
    graphs = read_graphs(SHARED / source)
    assert (len(graphs), len(graphs.relations), graphs.dropped) == (images, relations, ())


@needs_real_data
def test_sgdet_annotate_agrees_with_the_robot_set_made_from_it():
    robot = read_graphs(SHARED / "robot/train.jsonl")[:5]
    for graph, same in zip(read_graphs(SHARED / "formats/sgdet_annotate"), robot, strict=True):
        assert graph.triplets() == same.triplets()
        assert np.abs(graph.boxes - same.boxes).max() < 0.7


@pytest.mark.parametrize("name", ["7.jpg", "7.png", "7.webp"])
@pytest.mark.parametrize(
    ("kind", "size"),
    [("sgdet-annotate", (96, 128)), ("vrd", (128, 96)), ("relationships", (128, 96))],
)
def test_only_vrd_and_visual_genome_ignore_exif_even_once_converted(tmp_path, kind, size, name):
    path = lay_out(tmp_path / "set", SAMPLES[kind])
    (tmp_path / "set/images/7.jpg").unlink()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (128, 96)).save(tmp_path / "set/images" / name, exif=exif)
    for copy in "b.jsonl", "c.json", "d.h5":
        (graph,) = read_graphs(path)
        assert load_photo(graph).size == (graph.width, graph.height) == size
        succeeds("convert", path, "--out", path := copy)
    assert load_photo(read_graphs(path)[0]).size == size


def test_reltr_s_ends_are_positions_and_its_stray_rows_are_counted(tmp_path):
    plain = {key: COCO[key] for key in ("images", "categories", "annotations")}
    rel = {
        "train": {"3": [[1, 0, 1]]},
        "val": {"3": [[0, 1, 2], [0, 11, 1]], "8": [[0, 1, 1]]},
        "rel_categories": ["__background__", "near", "riding"],
    }
    lay_out(tmp_path, {"train.json": plain, "val.json": plain, "test.json": plain, "rel.json": rel})
    train, val, test = (read_graphs(tmp_path, split) for split in ("train", "val", "test"))
    assert train[0].triplets() == [("horse", "near", "man")]
    assert (val[0].triplets(), len(val.dropped)) == ([("man", "riding", "horse")], 2)
    assert val.vocabulary.predicates == ("near", "riding")
    assert "has no relations for this split" in test.dropped[0]
    with pytest.raises(InputError, match="could be `train` or `val`"):
        read_graphs(lay_out(tmp_path, {"x.json": plain}))


def test_an_id_given_to_different_objects_changes_no_triplet(tmp_path):
    def end(name, box):
        return box | {"object_id": 0, "name": name}

    hat = {"x": 15, "y": 18, "w": 9, "h": 9}
    relations = [
        {"subject": end("man", MAN), "predicate": "riding", "object": end("horse", HORSE)},
        {"subject": end("hat", hat), "predicate": "on", "object": end("man", MAN)},
        {"subject_id": 0, "predicate": "near", "object_id": 0},
    ]
    files = {
        "a.json": [{"image_id": 1, "relationships": relations}],
        "image_data.json": [{"image_id": 1, "image_name": "7.jpg"}],
    }
    graphs = read_graphs(lay_out(tmp_path, files))
    assert graphs[0].triplets() == [("man", "riding", "horse"), ("hat", "on", "man")]
    assert (len(graphs.boxes), len(graphs.dropped), graphs.has_photo(0)) == (3, 1, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"relationships": COCO["rel_annotations"]}, "`relationships` seems to hold the relations"),
        (
            {"annotations": [COCO["annotations"][0] | {"conf": 0.5}]},
            "object 0: `conf` seems to hold the object score",
        ),
    ],
)
def test_coco_with_relations_or_scores_under_another_key_is_refused(tmp_path, change, message):
    content = {key: value for key, value in COCO.items() if key != "rel_annotations"} | change
    with pytest.raises(InputError, match=message):
        read_graphs(lay_out(tmp_path, {"a.json": content}))


def test_scene_graph_benchmark_s_triplets_are_scored_whole_and_need_their_photo(tmp_path):
    path = lay_out(tmp_path, SAMPLES["scene-graph-benchmark"])
    assert read_graphs(path).relation_scores.tolist() == [0.5 * 0.25 * 0.5]
    assert [resized(*size) for size in ((800, 400), (375, 500), (1000, 333))] == [
        (1000, 500),
        (600, 800),
        (1000, 333),
    ]
    Image.new("RGB", (48, 96)).save(tmp_path / "images/7.jpg")
    with pytest.raises(InputError, match="leaves the 500 x 1000 frame"):
        read_graphs(path)
    (tmp_path / "images/7.jpg").unlink()
    with pytest.raises(InputError, match="--images"):
        read_graphs(path)


OPEN_IMAGES = """\
ImageID,LabelName1,LabelName2,XMin1,XMax1,YMin1,YMax1,XMin2,XMax2,YMin2,YMax2,RelationshipLabel
7,/m/1,/m/2,0.25,0.5,0.125,0.75,0,1,0.5,1,riding
8,/m/1,/m/2,0.25,0.5,0.125,0.75,0,1,0.5,1,riding

7,/m/2,/m/3,0,1,0.5,1,0,1,0.5,1,is
"""


def test_open_images_rows_share_objects_and_take_sizes_from_photos(tmp_path):
    lay_out(tmp_path, {"x.json": {}})
    (tmp_path / "vrd.csv").write_text(OPEN_IMAGES.replace(",", ";"), "utf-8-sig", newline="\r\n")
    (tmp_path / "classes.csv").write_text('/m/1,man\n/m/2,"horse, wild"\n/m/3,Wooden\n')
    (graph,) = graphs = read_graphs(tmp_path)
    assert (graph.triplets(), len(graphs.dropped)) == ([("man", "riding", "horse, wild")], 1)
    assert graph.boxes.tolist() == [[32, 12, 64, 72], [0, 48, 128, 96]]
    assert graph.extras.objects == {1: {"attributes": ["Wooden"]}}
    (tmp_path / "images/7.jpg").unlink()
    assert "not in pixels" in succeeds("convert", tmp_path, "--out", "out/a.jsonl")
    assert read_graphs("out/a.jsonl").sizes.tolist() == [[0, 0]] * 2
    (tmp_path / "vrd.csv").write_text(OPEN_IMAGES.replace("0.75", "75"))
    with pytest.raises(InputError, match="line 2: coordinates must be fractions"):
        read_graphs(tmp_path)


def test_a_coco_results_list_takes_its_names_from_the_annotations(tmp_path):
    results = [{"image_id": 3, "category_id": 5, "bbox": [*HORSE.values()], "score": 0.5}]
    path = lay_out(tmp_path, {"results.json": results})
    with pytest.raises(InputError, match="copy or link the COCO annotation file"):
        read_graphs(path)
    lay_out(tmp_path, {"a.json": COCO})
    (graph,) = read_graphs(path)
    assert (graph.id, graph.label_names(), graph.boxes.tolist()) == ("7.jpg", ["horse"], BOXES[1:])
    assert len(read_graphs(tmp_path).relations) == 1
    assert "part of the input" in refused("convert", path, "--out", "a.json")
    lay_out(tmp_path, {"b.json": COCO | {"images": [{"id": 3, "file_name": "8.jpg"}]}})
    with pytest.raises(InputError, match="fit both"):
        read_graphs(path)


def test_batches_are_one_set_and_a_stray_file_is_left_out(tmp_path):
    files = SAMPLES["sgdet-annotate"]
    image = files["a.json"] | {"width": 128, "height": 96}
    strays = {"b.json": image | {"labels": [9, 9]}, "c.json": image | {"relationships": [[0, 5]]}}
    good = {f"{name}.json": image for name in "adef"}
    lay_out(tmp_path / "set/one", files | good | strays | {"0 notes.json": {"by": "me"}})
    lay_out(tmp_path / "set/two", {"a.json": image})
    graphs = read_graphs("set")
    assert graphs.ids.tolist() == ["one/a", "one/d", "one/e", "one/f", "two/a"]
    assert (len(graphs.dropped), graphs[4].photo_path.parts[-3]) == (3, "two")
    lay_out(tmp_path / "set/two", strays)
    with pytest.raises(InputError, match="2 of 3 files cannot be read"):
        read_graphs("set")
    lay_out(tmp_path / "set/three", {"a.json": COCO})
    with pytest.raises(InputError, match="only in its subfolders"):
        read_graphs("set")


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        (
            {"image_path": "a", "objects": [{"name": "cat", "box": [0]}], "relationships": []},
            ["`image_path`", "nearest is the scene-graph file", "`label`", "`relations`"],
        ),
        (SAMPLES["relationships"]["a.json"][0], ["nearest is raw Visual Genome", "a list"]),
        ({"images": [{"file_name": "a"}], "annotations": []}, ["nearest is COCO", "`categories`"]),
        ({"hello": 1}, ["`hello`", "known formats are"]),
    ],
)
def test_an_unknown_file_is_compared_with_the_nearest_format(tmp_path, content, parts):
    for source in lay_out(tmp_path, {"a.json": content}), tmp_path:
        message = refused("check", source)
        assert all(part in message for part in [*parts, "docs/readers.md"]), message
