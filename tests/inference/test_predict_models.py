"""Each kind of checkpoint and detector behind `Predictor`, against what it gives elsewhere."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import SHARED, needs_real_data, read_lines, refused, succeeds, write_lines
from tiny_hub import TEXT_DIM, write_detector, write_text_encoder

from sgg import InputError, Predictor, Vocabulary, read_graphs
from sgg.checkpoint import Checkpoint
from sgg.config import as_config, flatten, load_config
from sgg.core.images import load_photo
from sgg.modeling.detectors.hub_detector import HubDetector


def same_graphs(first, second):
    for one, other in zip(read_graphs(first), read_graphs(second), strict=True):
        assert one.label_names() == other.label_names() and (one.boxes == other.boxes).all()
        assert one.relation_scores == pytest.approx(other.relation_scores, abs=1e-5)
        assert one.triplets()[0] == other.triplets()[0]
        assert one.extras.objects.keys() >= other.extras.objects.keys()


def train_on_boxes(config, scenes, *settings):
    data = "DATASETS.TRAIN", scenes, "DATASETS.TEST", scenes
    run = "SOLVER.MAX_ITER", 4, "SOLVER.IMS_PER_BATCH", 2, "OUTPUT_DIR", "run"
    succeeds("--config-file", f"configs/{config}.yaml", *data, *run, *settings)
    return "predict", "--weights", "run/model_final.pth", "--out", "out", "--no-pictures"


def test_an_rcnn_checkpoint_answers_as_in_its_own_test(trained, scenes):
    command = "predict", "--weights", trained / "model_final.pth", "--no-pictures"
    photos = [graph.photo_path for graph in read_graphs(scenes)]
    succeeds(*command, *photos, "--out", "found")
    same_graphs("found/graphs.jsonl", trained / "predictions.jsonl")
    succeeds(*command, "--boxes", scenes, "--out", "given")
    same_graphs("given/graphs.jsonl", trained / "predictions_predcls.jsonl")


def test_an_rcnn_labels_boxes_that_have_no_label(trained, scenes):
    lines = [
        {"image": str(graph.photo_path), "objects": [{"box": box} for box in graph.boxes.tolist()]}
        for graph in read_graphs(scenes)
    ]
    command = "predict", "--boxes", write_lines(Path("boxes.jsonl"), lines), "--no-pictures"
    succeeds(*command, "--weights", trained / "model_final.pth", "--out", "given")
    sgcls = read_graphs(trained / "predictions_sgcls.jsonl")
    for graph, expected in zip(read_graphs("given/graphs.jsonl"), sgcls, strict=True):
        assert graph.label_names() == expected.label_names() and len(graph.relations)
    write_lines(Path("boxes.jsonl"), [lines[0] | {"image": "gone.jpg"}])
    assert "cannot label boxes without their photo" in refused(*command, "--out", "default")


def test_an_rcnn_gives_pixel_features_to_another_detectors_boxes(trained, scenes):
    weights, photo = trained / "model_final.pth", read_graphs(scenes)[0].photo_path
    borrowed = Predictor.load(weights, detector=weights, min_object_score=0.001)(photo)
    given = Predictor.load(weights)(photo, boxes=borrowed)
    assert len(given.relations) and given.triplets() == borrowed.triplets()


def test_a_detector_alone(trained, scenes):
    checkpoint, photo = Checkpoint.load(trained / "model_final.pth"), read_graphs(scenes)[0]
    whole = Predictor(checkpoint)(photo.photo_path)
    weights = {k: v for k, v in checkpoint.model.items() if k.startswith("detector.")}
    config = checkpoint.config | {"MODEL.TRAINING": "detector"}
    replace(checkpoint, config=config, model=weights).save(Path("detector.pth"))
    alone = Predictor.load("detector.pth")
    found = alone(photo.photo_path)
    assert (found.boxes == whole.boxes).all() and len(found.relations) == 0
    with pytest.raises(InputError, match="holds only a detector"):
        alone(boxes=photo)
    with pytest.raises(InputError, match="not a scene-graph checkpoint"):
        Predictor(replace(checkpoint, metadata={}))


@pytest.mark.parametrize("settings", [(), ("--use_freq_prior",)])
def test_a_closed_vocabulary_relates_only_labels_that_it_knows(scenes, settings):
    command = train_on_boxes("sgg_boxes", scenes, *settings)
    succeeds(*command, "--boxes", scenes)
    same_graphs("out/graphs.jsonl", "run/predictions.jsonl")
    predictor, graph = Predictor.load("run/model_final.pth"), read_graphs(scenes)[0]
    graph.labels = np.array([len(graph.vocabulary.objects), *graph.labels[1:]])
    graph.vocabulary = Vocabulary((*graph.vocabulary.objects, "yak"), graph.vocabulary.predicates)
    ends = predictor(boxes=graph).relations[:, :2]
    assert set(ends.flat) == set(range(1, len(graph.boxes))) and "yak" in predictor.unknown_labels
    detector = "--detector", write_detector(Path("detector"))
    assert "knows none of the labels" in refused(*command, graph.photo_path, *detector)


def test_an_open_vocabulary_needs_its_text_encoder_only_for_new_names(scenes):
    text = "MODEL.RELATION.TEXT.ENCODER", write_text_encoder(Path("text"))
    command = train_on_boxes(
        "sgg_open_vocabulary", scenes, *text, "MODEL.RELATION.TEXT.DIM", TEXT_DIM
    )
    checkpoint, graph = Checkpoint.load(Path("run/model_final.pth")), read_graphs(scenes)[0]
    # Read afresh, the names give what their stored vectors gave.
    strange = [f"class {label}" for label in range(len(checkpoint.metadata["objects"]))]
    forgetful = Predictor(replace(checkpoint, metadata=checkpoint.metadata | {"objects": strange}))
    expected = Predictor(checkpoint)(boxes=graph).relation_scores
    assert forgetful(boxes=graph).relation_scores == pytest.approx(expected, abs=1e-6)
    assert len(checkpoint.model["label_embedding.vectors"].unique(dim=0)) == len(strange)
    shutil.rmtree("text")
    succeeds(*command, "--boxes", scenes)
    same_graphs("out/graphs.jsonl", "run/predictions.jsonl")
    config = "--config-file", "configs/sgg_open_vocabulary.yaml"
    assert "SCORE_LAYERS must be 0" in refused(*config, "MODEL.AGCN.SCORE_LAYERS", 1)


@pytest.mark.parametrize(("mixed", "pixels"), [(False, 0.02), (True, 3)])
def test_the_hub_detector_agrees_with_plain_transformers(scenes, monkeypatch, mixed, pixels):
    if not mixed:
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    folder, photo = write_detector(Path("d")), load_photo(read_graphs(scenes)[0]).resize((90, 60))
    found = Predictor.load(detector="d", min_object_score=0)(photo)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    network = transformers.AutoModelForObjectDetection.from_pretrained(folder)
    with torch.no_grad():
        centres, sides = network(**processor(photo, return_tensors="pt")).pred_boxes[0].split(2, 1)
    plain = torch.cat([centres - sides / 2, centres + sides / 2], 1).clamp(0, 1).numpy()
    gaps = abs(found.boxes[:, None] - plain * (photo.size * 2)).max(axis=2).min(axis=1)
    assert len(gaps) > 1 and gaps.max() < pixels and "N/A" not in found.label_names()


def test_a_model_that_is_no_trained_detector_is_refused():
    folder = write_detector(Path("d"))
    transformers.AutoModel.from_pretrained(folder).save_pretrained(folder)
    with pytest.raises(InputError, match="not a trained detector"):
        HubDetector("d")
    Path("d/code.py").write_text("open('ran', 'w')")
    own_code = {"model_type": "mine", "auto_map": {"AutoConfig": "code.Config"}}
    Path("d/config.json").write_text(json.dumps(own_code))
    with pytest.raises(InputError, match="cannot load it"):
        HubDetector("d")
    assert not Path("ran").exists()


def test_a_detectron2_coco_config_feeds_the_shipped_stage(trained, scenes):
    from detectron2.config import CfgNode
    from detectron2.modeling import GeneralizedRCNN

    cfg = CfgNode(as_config(flatten(load_config(trained / "run_config.yaml"))))
    cfg.MODEL.WEIGHTS, cfg.MODEL.ROI_HEADS.NUM_CLASSES = "coco.pth", 80
    Path("coco.yaml").write_text(cfg.dump())
    weights = GeneralizedRCNN(cfg).state_dict()
    weights["roi_heads.box_predictor.cls_score.bias"][17] = 20
    torch.save({"model": weights}, "coco.pth")
    photo = read_graphs(scenes)[0].photo_path
    graph = Predictor.load(detector="coco.yaml")(photo)
    assert set(graph.label_names()) == {"horse"} and len(graph.relations) > 0
    torch.save({k: v for k, v in weights.items() if k.startswith("backbone")}, "coco.pth")
    with pytest.raises(InputError, match="not this detector, trained"):
        Predictor.load(detector="coco.yaml")(photo)


def test_vcoco_on_a_worked_example():
    person, knife, cake, nothing = [0, 0, 50, 90], [40, 30, 60, 35], [55, 30, 80, 50], [0, 0, 0, 0]
    image = {
        "file_name": "1.jpg",
        "boxes_h": [person] * 4,
        "boxes_o": [knife, knife, cake, nothing],
    }
    image |= {"actions": [0, 1, 2, 0], "objects": [2, 2, 3, 0]}
    names = {"classes": ["hold obj", "cut instr", "cut obj"], "action_to_object": []}
    names["objects"] = ["background", "person", "knife", "cake"]
    Path("v.json").write_text(json.dumps({"annotations": [image], **names}))
    succeeds("convert", "v.json", "--out", "v.jsonl")
    (line,) = read_lines("v.jsonl")
    assert [entry["box"] for entry in line["objects"]] == [person, knife, cake]
    assert read_graphs("v.json")[0].triplets() == [
        ("person", "hold obj", "knife"),
        ("person", "cut instr", "knife"),
        ("person", "cut obj", "cake"),
    ]
    for fault, cause in ({"actions": [0]}, "differ in number"), ({"objects": [9] * 4}, "number 9"):
        Path("v.json").write_text(json.dumps({"annotations": [image | fault], **names}))
        assert cause in refused("check", "v.json")


@needs_real_data
def test_real_vcoco_has_a_relation_for_each_action():
    annotations = json.loads((SHARED / "vcoco/instances_vcoco_test.json").read_text())
    counts = [len(image["actions"]) for image in annotations["annotations"]]
    assert read_graphs(SHARED / "vcoco", "test").relation_counts.tolist() == counts
