"""A scene-graph model's losses on a batch of samples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from torch import Tensor, nn

from sgg.config import CfgNode
from sgg.core import InputError
from sgg.data.augmentation import drop_nodes, jitter_boxes
from sgg.data.samples import without_much_padding
from sgg.modeling import CRITERIA, Batch, GraphRCNN, Nodes, Sample
from sgg.modeling.baselines import SceneGraphModel
from sgg.modeling.criterion import Targets
from sgg.modeling.layers import full_precision


class Objective(nn.Module):
    """Runs `model` and its criterion, as the stage whose config is `cfg` trains them."""

    def __init__(self, cfg: CfgNode, model: SceneGraphModel) -> None:
        super().__init__()
        self.model = model
        self.criterion = CRITERIA[cfg.MODEL.CRITERION.NAME].from_config(cfg, model.priors)
        if any(weight.requires_grad for weight in self.criterion.parameters()):
            raise InputError(
                f"the criterion {cfg.MODEL.CRITERION.NAME!r} has weights, which would be neither "
                "trained nor saved; move them into a relation head"
            )
        self.node_dropout, self.box_jitter = cfg.MODEL.RELATION.NODE_DROPOUT, cfg.INPUT.BOX_JITTER
        self.is_frozen = cfg.MODEL.TRAINING in ("relations", "boxes")
        wanted = ["predcls"] if cfg.MODEL.TRAINING == "boxes" else cfg.MODEL.RELATION.TASKS_TRAIN
        self.tasks = [
            task for task in wanted if task in model.tasks and isinstance(model, GraphRCNN)
        ]
        if isinstance(model, GraphRCNN) and not self.tasks:
            raise InputError(f"MODEL.RELATION.TASKS_TRAIN: the detector has only {model.tasks}")
        if trainable := tuple(cfg.SOLVER.TRAINABLE):
            weights = dict(model.named_parameters())
            for start in trainable:
                if not any(name.startswith(start) for name in weights):
                    raise InputError(f"SOLVER.TRAINABLE: no weight's name starts with {start!r}")
            for name, weight in weights.items():
                weight.requires_grad_(weight.requires_grad and name.startswith(trainable))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.is_frozen:
            self.model.detector.requires_grad_(False).eval()
        return self

    def forward(self, samples: Sequence[Sample]) -> dict[str, Tensor]:
        """Each loss is a mean over the samples."""
        totals: dict[str, Any] = defaultdict(float)
        for part in without_much_padding(samples):
            batch, share = Batch.of(part, self.model.device), len(part) / len(samples)
            if part[0].nodes:
                found = {
                    task: self._joined([one.nodes[task] for one in part]) for task in self.tasks
                }
            else:
                is_seen = batch.images or batch.looks
                features = self.model.detector.encode(batch) if is_seen else None
                found = self.model.detector(batch, self.tasks, features)
                if not self.is_frozen:
                    for name, loss in self.model.detector.losses(features).items():
                        totals[name] += loss * share
            for nodes in found.values():
                for name, loss in self._relation_losses(nodes, batch).items():
                    totals[name] += loss * (share / len(found))
        return dict(totals)

    def _joined(self, cached: list[Nodes]) -> Nodes:
        nodes = Nodes.join(cached).to(self.model.device)
        return replace(nodes, features=nodes.features.float(), context=nodes.context.float())

    def _relation_losses(self, nodes: Nodes, batch: Batch) -> dict[str, Tensor]:
        with full_precision(self.model.device):
            nodes = drop_nodes(nodes, self.node_dropout)
            targets = Targets(nodes, batch)
            outputs = self.model(
                jitter_boxes(nodes, self.box_jitter),
                sample_pairs=partial(self.criterion.sample_pairs, targets),
                leave_out=batch.triplets,
            )
            return self.criterion(outputs, targets, self.model.head)
