"""Generated photos, graphs and models. Random weights say nothing of accuracy."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from sgg import GraphSet, read_graphs, write_graphs
from sgg.checkpoint import Checkpoint
from sgg.config import CfgNode, find_config, flatten, load_config
from sgg.deploy.devices import choose_device
from sgg.modeling import Batch, Sample
from sgg.modeling.build import build_model
from sgg.modeling.priors import Priors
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
    return load_config(find_config(name), settings)


def priors() -> Priors:
    return Priors.count(GraphSet.of([true_graph(np.random.default_rng(0), "", 2000, 30_000)]))


@torch.no_grad()
def random_model(cfg: CfgNode) -> Any:
    torch.manual_seed(0)
    model: Any = build_model(cfg, priors()).eval()
    cfg.MODEL.TIMM.PRETRAINED = False
    model.detector.initialise(cfg, GraphSet.of([]))
    noise, box = torch.randint(256, (3, 96, 96)).byte(), torch.tensor([[8.0, 8, 80, 80]])
    none = torch.empty(0, 3).long()
    probe = Sample((96, 96), box, torch.tensor([0]), torch.ones(1), none, none, noise)
    features = model.detector(Batch.of([probe]), ["sgcls"])["sgcls"].features
    classifier = model.detector.rcnn.roi_heads.box_predictor.cls_score
    classifier.weight *= LOGIT_SPREAD / classifier(features).std()
    return model.to(choose_device("auto"))


def write_checkpoint(cfg: CfgNode, path: Path) -> Path:
    Checkpoint(flatten(cfg), {}, priors().metadata(), random_model(cfg).state_dict()).save(path)
    return path
