"""Running a model over a set of graphs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.layers import paste_masks_in_image
from torch.utils.data import DataLoader

from sgg.core import Extras, GraphSet, InputError, SceneGraph, Vocabulary
from sgg.core.masks import encode_mask
from sgg.modeling.meta_arch import Sample
from sgg.modeling.nodes import Result
from sgg.pipeline.box_samples import TestBoxes
from sgg.pipeline.models import Model
from sgg.pipeline.samples import TestSamples
from sgg.training import distributed

# Each task's graph for one image, or why its photo could not be used.
Answer = dict[str, SceneGraph] | InputError


def predict_graphs(
    cfg: CfgNode,
    model: Model,
    vocabulary: Vocabulary,
    truth: GraphSet,
    tasks: Sequence[str],
    shared: bool = True,
) -> Iterator[Answer]:
    """An answer per image, in order. If `shared`, all processes call and split the work."""
    rank, processes = (distributed.rank(), distributed.world_size()) if shared else (0, 1)
    size = cfg.TEST.IMS_PER_BATCH
    rounds = ceil(len(truth) / (size * processes))
    firsts = ((number * processes + rank) * size for number in range(rounds))
    batches = [list(range(first, min(first + size, len(truth)))) for first in firsts]
    is_blind = cfg.MODEL.TRAINING == "boxes"
    loader: DataLoader[Any] = DataLoader(
        TestBoxes(truth, vocabulary) if is_blind else TestSamples(cfg, truth, vocabulary),
        batch_sampler=batches,
        num_workers=cfg.DATALOADER.NUM_WORKERS if rounds > 1 else 0,
        collate_fn=list,
    )
    # The model's names come first, so its ids hold; PredCls can then repeat any true label.
    names = vocabulary.merged(truth.vocabulary)
    truth = truth.with_vocabulary(names)
    model.eval()
    for indices, items in zip(batches, loader, strict=True):
        samples = [item[0] for item in items if not isinstance(item, InputError)]
        with distributed.mixed_precision(model.device, cfg.TEST.MIXED_PRECISION):
            results = model.predict(samples, tasks) if samples else {}
        remaining = {task: iter(per_image) for task, per_image in results.items()}
        answers: list[Answer] = [
            item
            if isinstance(item, InputError)
            else {task: _graph(task, next(remaining[task]), truth[index], *item) for task in tasks}
            for index, item in zip(indices, items, strict=True)
        ]
        for share in distributed.all_gather(answers) if shared else [answers]:
            yield from share


def _short(scores: torch.Tensor) -> np.ndarray:
    """Six significant digits: float32 has no more, and files would be a third larger."""
    return np.array([float(f"{score:.6g}") for score in scores.tolist()])


def _graph(
    task: str, result: Result, truth: SceneGraph, sample: Sample, size: tuple[int, int]
) -> SceneGraph:
    width, height = size
    boxes, extras = truth.boxes, Extras()
    if task == "sgdet":
        scale = np.array([width / sample.image.shape[2], height / sample.image.shape[1]] * 2)
        boxes = (result.boxes.numpy() * scale).round(2).clip(0, [width, height] * 2)
    if result.masks is not None:
        for row, box in enumerate(torch.from_numpy(boxes).to(result.masks)):
            mask = paste_masks_in_image(result.masks[row, None], box[None], (height, width))
            extras.objects[row] = {"mask": encode_mask(mask[0].cpu().numpy())}
    return replace(
        truth,
        boxes=boxes,
        labels=truth.labels if task == "predcls" else result.labels.numpy(),
        scores=_short(result.scores),
        relations=result.relations.numpy(),
        relation_scores=_short(result.relation_scores),
        width=width,
        height=height,
        extras=extras,
    )
