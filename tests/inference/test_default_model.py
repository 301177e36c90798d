"""The default model's recipe on tiny random networks, and the shipped weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from detectron2.data import MetadataCatalog
from helpers import ROOT, read_lines, refused, succeeds, write_lines
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from tiny_hub import TEXT_DIM, write_owl, write_text_encoder

from sgg import InputError, Predictor, SceneGraph, Vocabulary, read_graphs
from sgg.checkpoint import Checkpoint
from sgg.checkpoint.hub import REVISIONS
from sgg.core.boxes import pairwise_iou
from sgg.inference import DEFAULT_WEIGHTS
from sgg.inference.adapting import PIXEL_LAYERS
from sgg.modeling.detectors.everyday import DOUBLE_IOU
from sgg.modeling.features.text_labels import spoken


@pytest.fixture(scope="module")
def stages(scenes, tmp_path_factory):
    """The checkpoints after the stage on boxes, and after the one on pixels."""
    home = tmp_path_factory.mktemp("default")
    common = "DATASETS.TRAIN", scenes, "SOLVER.MAX_ITER", 3, "SOLVER.IMS_PER_BATCH", 2
    common += "MODEL.RELATION.TEXT.ENCODER", write_text_encoder(home / "text")
    common += "MODEL.RELATION.TEXT.DIM", TEXT_DIM, "MODEL.REPN.TOP_K", 256
    paths = [home / name / "model_final.pth" for name in ("boxes", "pixels")]
    own = "MODEL.DETECTOR.MODEL", write_owl(home / "owl"), "MODEL.WEIGHTS", paths[0]
    for config, path, extra in zip(("_boxes", ""), paths, ((), own), strict=True):
        config = "--config-file", ROOT / f"configs/default_model{config}.yaml"
        succeeds(*config, *common, *extra, "OUTPUT_DIR", path.parent)
    first, second = map(Checkpoint.load, paths)
    # A checkpoint names no folder in full.
    for checkpoint in first, second:
        checkpoint.config["MODEL.RELATION.TEXT.ENCODER"] = str(home / "text")
    second.config["MODEL.DETECTOR.MODEL"] = str(home / "owl")
    second.metadata["pixels_are_optional"] = True
    return first, second


@pytest.fixture
def graph(scenes):
    return read_graphs(scenes)[0]


def scores_of(graph):
    rows = zip(graph.relations.tolist(), graph.relation_scores, strict=True)
    return {(s, graph.vocabulary.predicates[p], o): score for (s, o, p), score in rows}


def test_without_its_photo_the_model_is_the_first_stage(stages, graph):
    first, second = stages
    changed = [name for name, x in first.model.items() if not x.equal(second.model[name])]
    assert not changed and any(name.startswith(PIXEL_LAYERS) for name in second.model)
    expected, blind = scores_of(Predictor(first)(boxes=graph)), replace(graph, image="")
    no_detector = replace(second, config=second.config | {"MODEL.DETECTOR.MODEL": "./nowhere"})
    assert scores_of(Predictor(no_detector)(boxes=blind)) == pytest.approx(expected, rel=1e-4)
    assert scores_of(Predictor(second)(boxes=graph)) != pytest.approx(expected, rel=1e-4)


def test_an_asked_phrase_scores_as_the_trained_one_whatever_else_is_asked(stages, graph):
    own = scores_of(Predictor(stages[0])(boxes=graph))
    best = max(own, key=own.get)
    for phrases in [best[1]], [best[1].upper(), best[1]]:
        asked = scores_of(Predictor(stages[0], predicates=phrases)(boxes=graph))
        assert {name for _, name, _ in asked} == {phrases[0]}
        assert asked[best[0], phrases[0], best[2]] == pytest.approx(own[best], rel=1e-4)


def test_each_thing_is_found_once_and_new_labels_change_nothing(stages, graph):
    predict = Predictor(stages[1], min_object_score=0)
    found = predict(graph.photo_path)
    overlaps = np.triu(pairwise_iou(found.boxes, found.boxes), 1)
    assert len(found.boxes) > 2 and overlaps.max() <= DOUBLE_IOU + 0.01
    names = Vocabulary(tuple(f"odd {name}" for name in graph.vocabulary.objects))
    strange = replace(graph, vocabulary=names, relations=[], relation_scores=[])
    assert len(predict(boxes=strange).relations)
    assert predict(graph.photo_path).triplets() == found.triplets()


def test_asking_for_its_own_names_finds_the_same(stages, graph):
    names = stages[1].metadata["objects"]
    own = Predictor(stages[1], min_object_score=0)(graph.photo_path)
    asked = Predictor(stages[1], min_object_score=0, objects=names[::-1])(graph.photo_path)
    assert asked.label_names() == own.label_names() and asked.triplets()[0] == own.triplets()[0]


def test_the_command_takes_names_phrases_and_boxes_without_labels(stages, graph, scenes):
    stages[1].save(Path("tiny.pth"))
    for key in "MODEL.DETECTOR.MODEL", "MODEL.RELATION.TEXT.ENCODER":
        Path(Path(stages[1].config[key]).name).symlink_to(stages[1].config[key])
    Path("names.txt").write_bytes("\ufeffYak\r\n\r\ncafé table\r\n".encode())
    command = "predict", "--weights", "tiny.pth", "--no-pictures", "--objects", "names.txt"
    photo = graph.photo_path, "--min-object-score", 0, "--out", "out"
    for phrases in "licking, far from", "under":  # other phrases start afresh
        succeeds(*command, *photo, "--predicates", phrases)
        (found,) = read_graphs("out/graphs.jsonl")
        assert {*found.label_names()} <= {"Yak", "café table"}
        assert {name for _, name, _ in found.triplets()} == {*phrases.split(", ")}
    line = {"image": str(graph.photo_path), "objects": [{"box": x} for x in graph.boxes.tolist()]}
    succeeds(*command, "--boxes", write_lines(Path("b.jsonl"), [line]), "--out", "named")
    (named,) = read_lines("named/graphs.jsonl")
    assert {x["label"] for x in named["objects"]} <= {"Yak", "café table"} and named["relations"]


def test_names_that_cannot_be_used_are_refused(trained, graph):
    command = "predict", graph.photo_path, "--out", "out"
    rcnn = "--weights", trained / "model_final.pth"
    assert "only the objects that it knows" in refused(*command, *rcnn, "--objects", "yak")
    assert "only the predicates" in refused(*command, *rcnn, "--predicates", "licking")
    assert "give 1 to 5,000 names, not 0" in refused(*command, "--objects", " , ")
    assert "nowhere.txt: cannot read" in refused(*command, "--predicates", "nowhere.txt")
    for wrong in "yak", [1], ["_"], ["y" * 101]:
        with pytest.raises(InputError, match="objects"):
            Predictor.load(objects=wrong)


def test_the_shipped_model_is_small_and_knows_enough_names():
    checkpoint = Checkpoint.load(DEFAULT_WEIGHTS)
    stored, coco = checkpoint.metadata, MetadataCatalog.get("coco_2017_train").thing_classes
    assert DEFAULT_WEIGHTS.stat().st_size < 25e6 and len({*stored["objects"]}) >= 500
    assert {"to the left of", "to the right of", "in front of", "behind"} <= {*stored["predicates"]}
    assert {*map(spoken, coco)} <= stored["text_vectors"].keys()
    assert not [x for x in checkpoint.config.values() if str(x).startswith(("/", "['/"))]


def test_the_shipped_model_tells_left_from_right():
    boxes, names = [[100, 200, 200, 300], [260, 200, 360, 300]], Vocabulary(("cup", "bowl"))
    predict = Predictor.load(predicates=["to the left of", "to the right of"])
    scores = scores_of(predict(boxes=SceneGraph(names, boxes, [0, 1], [], width=640, height=480)))
    assert scores[0, "to the left of", 1] > 2 * scores[0, "to the right of", 1]
    assert scores[1, "to the right of", 0] > 2 * scores[1, "to the left of", 0]


def test_the_real_models_on_a_real_photo():
    name = Checkpoint.load(DEFAULT_WEIGHTS).config["MODEL.DETECTOR.MODEL"]
    if not isinstance(try_to_load_from_cache(name, "config.json", revision=REVISIONS[name]), str):
        pytest.skip(f"{name} is a large download, which `sgg predict` has not made here")
    photo = Image.open(ROOT / "docs/predict.jpg")
    found = Predictor.load()(photo.crop((0, 0, 900, photo.height)))  # without the diagram
    assert {("cup", "on", "plate"), ("plate", "on", "table")} <= {*found.confident().triplets()}
