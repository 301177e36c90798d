"""Generated photos, graphs and models. Random weights say nothing of accuracy."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from PIL import Image

from sgg import GraphSet, read_graphs, write_graphs
from sgg.modeling.meta_arch import GraphRCNN, Sample
from sgg.modeling.pretrained import initialise
from sgg.pipeline.config import scene_graph_config
from sgg.pipeline.models import build_model
from sgg.pipeline.priors import Priors
from sgg.training.checkpoint import Checkpoint
from sgg.training.config import find_config, flatten
from tools.benchmark.synthetic import VOCABULARY, true_graph

LOGIT_SPREAD = 3  # enough for every region to favour some classes, and so for 64 objects


def write_photos(folder: Path, count: int, size: tuple[int, int] = (640, 480)) -> GraphSet:
    """JPEGs as large as a camera's of that size, and `graphs.jsonl` with 12 objects in each."""
    random, graphs = np.random.default_rng(count), []
    folder.mkdir(parents=True)
    for number in range(count):
        graph = true_graph(random, f"{number}.jpg", objects=12, relations=8)
        graph.folder, (graph.width, graph.height) = folder, size
        blots = Image.fromarray(random.integers(256, size=(48, 64, 3), dtype=np.uint8))
        blots.resize(size, Image.Resampling.BICUBIC).save(folder / graph.image, quality=90)
        graphs.append(graph)
    write_graphs(folder / "graphs.jsonl", graphs)
    return read_graphs(folder / "graphs.jsonl").with_vocabulary(VOCABULARY)


def config(name: str, settings: dict[str, Any] | None = None) -> CfgNode:
    return scene_graph_config(find_config(name), list((settings or {}).items()))


def priors() -> Priors:
    return Priors.count(GraphSet.of([true_graph(np.random.default_rng(0), "", 2000, 30_000)]))


@torch.no_grad()
def random_model(cfg: CfgNode) -> GraphRCNN:
    model = build_model(cfg, priors()).eval()
    assert isinstance(model, GraphRCNN)
    initialise(model.detector, "", use_hub=False)
    noise, box = torch.randint(256, (3, 96, 96)).byte(), torch.tensor([[8.0, 8, 80, 80]])
    probe = Sample(noise, box, torch.tensor([0]), torch.empty(0, 3))
    features = model.nodes([probe], ["sgcls"])[1]["sgcls"][0].features
    classifier = model.detector.rcnn.roi_heads.box_predictor.cls_score
    classifier.weight *= LOGIT_SPREAD / classifier(features).std()
    return model


def write_checkpoint(cfg: CfgNode, path: Path) -> Path:
    Checkpoint(flatten(cfg), {}, priors().metadata(), random_model(cfg).state_dict()).save(path)
    return path
