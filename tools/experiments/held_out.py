"""A held-out split whose detections are computed once, to score many relation stages on."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from sgg import InputError, evaluate, read_graphs
from sgg.modeling.boxes_model import BoxesModel
from sgg.modeling.nodes import Nodes
from sgg.pipeline.box_samples import TestBoxes
from sgg.pipeline.config import stored_config
from sgg.pipeline.models import Model, restore_model
from sgg.pipeline.priors import Priors
from sgg.pipeline.samples import TestSamples
from sgg.training.checkpoint import Checkpoint

BATCH = 8


def load_model(path: Path) -> Model:
    checkpoint = Checkpoint.load(path)
    return restore_model(stored_config(checkpoint), checkpoint).eval()


class HeldOut:
    def __init__(self, weights: Path, source: str, split: str = "val") -> None:
        checkpoint = Checkpoint.load(weights)
        cfg, vocabulary = stored_config(checkpoint), Priors.stored_in(checkpoint).vocabulary
        model = restore_model(cfg, checkpoint).for_inference(cfg.TEST.MIXED_PRECISION)
        self.relations: Any = model.relations
        truth = read_graphs(source, split)
        self.truth = truth.with_vocabulary(vocabulary.merged(truth.vocabulary))
        self.nodes: dict[str, list[Nodes]] = {task: [] for task in model.tasks}
        self.scales = [1.0] * len(truth)  # from the nodes' pixels to the photo's
        if isinstance(model, BoxesModel):
            boxes = TestBoxes(truth, vocabulary)
            self.nodes["predcls"] = [boxes[row][0].to(model.device) for row in range(len(truth))]
            return
        samples, tasks = TestSamples(cfg, truth, vocabulary), ("sgdet", "predcls")
        self.nodes = {task: [] for task in tasks}
        for row in range(len(truth)):
            if isinstance(item := samples[row], InputError):
                raise item
            found = model.nodes([item[0]], tasks)[1]
            self.scales[row] = item[1][0] / item[0].image.shape[2]
            for task in tasks:
                self.nodes[task] += found[task]

    def batches(self, task: str) -> Iterator[list[Nodes]]:
        nodes = self.nodes[task]
        return (nodes[first : first + BATCH] for first in range(0, len(nodes), BATCH))

    @torch.no_grad()
    def score(self, relations: Any, task: str) -> dict[str, float]:
        """The metrics of a relation stage that was trained on the same detector and vocabulary."""
        results = (
            result
            for batch in self.batches(task)
            for result in relations.predict(Nodes.join(batch)).per_image(batch)
        )
        predictions = (
            replace(
                graph,
                boxes=result.boxes.numpy() * scale if task == "sgdet" else graph.boxes,
                labels=result.labels.numpy() if task == "sgdet" else graph.labels,
                scores=result.scores.numpy(),
                relations=result.relations.numpy(),
                relation_scores=result.relation_scores.numpy(),
            )
            for graph, result, scale in zip(self.truth, results, self.scales, strict=True)
        )
        return evaluate(self.truth, predictions, task=task, resamples=0).metrics
