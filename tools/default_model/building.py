"""The two training runs, and the checkpoint that ships."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from detectron2.data import MetadataCatalog

from sgg import SceneGraph, Vocabulary, read_graphs, write_graphs
from sgg.checkpoint import Checkpoint
from sgg.cli import main as sgg
from sgg.config import as_config
from sgg.core.vocabulary import mirror_ids
from sgg.deploy.speed import FastModel
from sgg.inference import DEFAULT_DETECTOR
from sgg.modeling import Priors, build_model
from sgg.modeling.build import embed_names
from sgg.modeling.detectors.hub_detector import HubDetector
from tools.default_model.calibration import fit_detector, fit_edges, name_priors, proposed_edges
from tools.default_model.data import VRD_JUDGED, graphs_of_boxes, graphs_with_photos, name_counts
from tools.default_model.names import KIND, PREDICATES, SYNONYMS

BOXES, PIXELS = "configs/default_model_boxes.yaml", "configs/default_model.yaml"
TUNING_PHOTOS = 60  # the first of GQA's sample; the others are for measuring
# Chosen on those photos. sgg/inference/showing.py explains each.
SHOWING = {
    "listing_power": 0.25,
    "size_power": 0.15,
    "least_chance": 0.92,
    "leniency": 0.5,
    "edges": 12,
    "fewest": 7,
    "repetition": 0.7,
    "isolation": 0.8,
    "objects": 10,
}


def trained(
    folder: Path, config: str, graphs: Callable[[], Iterable[SceneGraph]], *settings: object
) -> Checkpoint:
    if not (final := folder / "model_final.pth").exists():
        write_graphs(data := folder.with_suffix(".jsonl"), graphs())
        arguments = ["--config-file", config, "DATASETS.TRAIN", data, "OUTPUT_DIR", folder]
        if status := sgg([str(argument) for argument in (*arguments, *settings)]):
            raise SystemExit(status)
    return Checkpoint.load(final)


def both_stages(data: Path, work: Path) -> tuple[Checkpoint, Checkpoint]:
    first = trained(work / "boxes", BOXES, lambda: graphs_of_boxes(data))
    # The pixels' layers start by adding nothing.
    dim, zeros = first.config["MODEL.RELATION.DIM"], {}
    for layer, inputs in ("appearance.1", 768), ("union", 128):
        zeros[f"encoder.{layer}.weight"] = torch.zeros(dim, inputs)
        zeros[f"encoder.{layer}.bias"] = torch.zeros(dim)
    replace(first, model=first.model | zeros).save(start := work / "start.pth")
    return first, trained(
        work / "pixels", PIXELS, lambda: graphs_with_photos(data), "MODEL.WEIGHTS", start
    )


def packaged(first: Checkpoint, stage: Checkpoint, data: Path) -> Checkpoint:
    """The relation stage under the names of names.ini, with its scores calibrated."""
    synonyms = [f"{name}: {' / '.join(others)}" for name, others in SYNONYMS.items() if others]
    config = stage.config | {"MODEL.DETECTOR.SYNONYMS": synonyms}
    names, no_counts = Vocabulary(tuple(SYNONYMS), PREDICATES), torch.zeros(0, 4).long()
    priors = Priors(names, no_counts, mirror_ids(PREDICATES).tolist())
    model: Any = build_model(as_config(config), priors).eval()
    learnt = {
        name: stage.model[name] for name, _ in model.named_parameters() if "detector." not in name
    }
    model.load_state_dict(model.state_dict() | learnt)
    embed_names(model)
    # With these vectors, the usual labels of other detectors and of `--boxes` need no text encoder.
    coco = MetadataCatalog.get("coco_2017_train").thing_classes
    (reader := model.label_embedding.encoder)([*KIND, *coco, *HubDetector(DEFAULT_DETECTOR).names])

    tuning = read_graphs(data / "gqa")[:TUNING_PHOTOS]
    model.detector.zero_shot.embed_names()
    model.detector.class_offsets = name_priors(name_counts(data))
    fast = FastModel(model, mixed=True)
    fit_detector(model.detector, [*tuning, *read_graphs(data / "genome/photos.jsonl")[:30]])
    vrd = read_graphs(data / "vrd", "test")[:VRD_JUDGED]
    vectors = (
        first.model["label_embedding.vectors"],
        first.model["head.predicate_classifier.vectors"],
    )
    seen = *vectors, first.metadata["triplet_counts"]
    edges = chain.from_iterable(proposed_edges(fast, graph, seen) for graph in (*tuning, *vrd))
    showing = SHOWING | {"weights": fit_edges(edges, reader.dim), "seen": seen}
    extra = {"showing": showing, "pixels_are_optional": True, "text_vectors": reader.known}
    return Checkpoint(config, {}, priors.metadata() | extra, model.state_dict(), stage.step)
