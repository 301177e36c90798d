"""Running a model over a set of graphs."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import torch
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from sgg.config import CfgNode
from sgg.core import GraphSet, InputError, SceneGraph
from sgg.core.images import load_photo
from sgg.core.masks import with_encoded_masks
from sgg.data.samples import Resize, graph_of, in_photo, placed, sample_of, without_much_padding
from sgg.deploy.speed import FastModel
from sgg.evaluation import PROTOCOLS
from sgg.modeling.baselines import SceneGraphModel
from sgg.modeling.build import label_ids
from sgg.modeling.structures import Prediction, Sample


@dataclass
class TestSamples(Dataset[Any]):
    """Each graph's sample and its photo's size, or why there is none."""

    graphs: GraphSet
    label_ids: torch.Tensor  # the model's number for each of the graphs' classes
    resize: Resize | None

    def __getitem__(self, item: int) -> tuple[Sample, tuple[int, int]] | InputError:
        graph = self.graphs[item]
        try:
            photo = None if self.resize is None else load_photo(graph)
        except InputError as error:
            return error
        sample = placed(sample_of(graph), photo, self.resize)
        size = photo.size if photo else (graph.width, graph.height)
        return replace(sample, labels=self.label_ids[sample.labels]), size


def predict_graphs(
    cfg: CfgNode, model: SceneGraphModel, truth: GraphSet, tasks: Sequence[str], shared: bool = True
) -> Iterator[dict[str, SceneGraph] | InputError]:
    """In order, each image's graph for each task, or why its photo could not be used.

    If `shared`, all processes call this and split the work.
    """
    rank, processes = (comm.get_rank(), comm.get_world_size()) if shared else (0, 1)
    size, needs_masks = cfg.TEST.IMS_PER_BATCH, PROTOCOLS[cfg.TEST.PROTOCOL].needs_masks
    rounds = ceil(len(truth) / (size * processes))
    firsts = ((number * processes + rank) * size for number in range(rounds))
    batches = [list(range(first, min(first + size, len(truth)))) for first in firsts]
    # The model's names come first, so its ids hold; PredCls can then repeat any true label.
    truth = truth.with_vocabulary(model.vocabulary.merged(truth.vocabulary))
    # `to` packs a copied LSTM's weights again.
    fast = FastModel(deepcopy(model).to(model.device), cfg.TEST.MIXED_PRECISION)
    labels = label_ids(fast.model, list(truth.vocabulary.objects))
    loader = DataLoader(
        TestSamples(truth, labels, model.detector.resize),
        batch_sampler=batches,
        num_workers=cfg.DATALOADER.NUM_WORKERS if rounds > 1 else 0,
        collate_fn=list,
    )
    for indices, items in zip(batches, loader, strict=True):
        samples = [item[0] for item in items if not isinstance(item, InputError)]
        parts = (fast(part, tasks).values() for part in without_much_padding(samples))
        images = (
            dict(zip(tasks, x, strict=True)) for part in parts for x in zip(*part, strict=True)
        )
        results = [
            item
            if isinstance(item, InputError)
            else graphs_in_photo(next(images), truth[index], *item, gives_masks=needs_masks)
            for index, item in zip(indices, items, strict=True)
        ]
        for share in comm.all_gather(results) if shared else [results]:
            yield from share


def graphs_in_photo(
    predictions: dict[str, Prediction],
    truth: SceneGraph,
    sample: Sample,
    size: tuple[int, int],
    *,
    gives_masks: bool = False,
) -> dict[str, SceneGraph]:
    """With `gives_masks`, a task that is given the true boxes is given their masks too."""
    graphs, blank = {}, replace(truth, width=size[0], height=size[1])
    for task, found in predictions.items():
        if task == "sgdet":
            found = in_photo(found, sample, size)
        else:
            labels = torch.tensor(truth.labels) if task == "predcls" else found.labels
            found = found._replace(boxes=torch.tensor(truth.boxes), labels=labels)
        graphs[task] = graph_of(found, blank)
        if gives_masks and task != "sgdet":
            for row, keys in with_encoded_masks(truth).extras.objects.items():
                graphs[task].extras.objects[row] = {"mask": keys.get("mask")}
    return graphs
