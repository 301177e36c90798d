"""A held-out split whose detections are computed once, to score many settings on."""

from pathlib import Path

import torch

from sgg import InputError, evaluate, read_graphs
from sgg.checkpoint import Checkpoint
from sgg.deploy.devices import choose_device, mixed_precision
from sgg.deploy.speed import FastModel
from sgg.engine.prediction import TestSamples, graphs_in_photo
from sgg.modeling import Batch, Nodes, load_model
from sgg.modeling.build import label_ids


class HeldOut:
    """The graphs of `source`, with the objects that the model `weights` finds in their photos."""

    @torch.no_grad()
    def __init__(self, weights: Path, source: str, split: str = "val") -> None:
        checkpoint, device = Checkpoint.load(weights), choose_device("auto")
        self.model = model = load_model(checkpoint).to(device)
        mixed = FastModel(model, checkpoint.config.get("TEST.MIXED_PRECISION", True)).mixed
        truth = read_graphs(source, split)
        self.truth = truth.with_vocabulary(model.vocabulary.merged(truth.vocabulary))
        labels = label_ids(model, list(self.truth.vocabulary.objects))
        samples, self.items = TestSamples(self.truth, labels, model.detector.resize), []
        self.nodes: dict[str, list[Nodes]] = {task: [] for task in model.tasks if task != "sgcls"}
        for row in range(len(truth)):
            if isinstance(item := samples[row], InputError):
                raise item
            with mixed_precision(device, mixed):
                found = model.detector(Batch.of([item[0]], device), list(self.nodes))
            item[0].image = None
            self.items.append(item)
            for task, nodes in found.items():
                self.nodes[task].append(Nodes.join([nodes]))

    @torch.no_grad()
    def score(self, task: str, model: torch.nn.Module | None = None) -> dict[str, float]:
        """The metrics of its own model as that is now, or of another with the same detector."""
        model = (model or self.model).to(self.model.device)
        predictions = (
            graphs_in_photo({task: model(nodes).per_image()[0]}, graph, *item)[task]
            for nodes, graph, item in zip(self.nodes[task], self.truth, self.items, strict=True)
        )
        return evaluate(self.truth, predictions, task=task, resamples=0).metrics
