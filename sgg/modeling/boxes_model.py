"""The relation stage alone, on given labels and boxes."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Self

import torch
from torch import Tensor, nn

from sgg.modeling.frequency import FrequencyStage
from sgg.modeling.layers import full_precision
from sgg.modeling.nodes import Example, Nodes, Result
from sgg.modeling.relation_stage import RelationStage
from sgg.modeling.text_labels import TextLabels


class BoxesModel(nn.Module):
    tasks = ("predcls",)

    def __init__(self, relations: RelationStage | FrequencyStage) -> None:
        super().__init__()
        self.relations = relations

    @property
    def device(self) -> torch.device:
        return self.relations.ranking.prior.device

    @property
    def text_labels(self) -> TextLabels | None:
        """None for a closed vocabulary."""
        labels = getattr(self.relations, "label_embedding", None)
        return labels if isinstance(labels, TextLabels) else None

    def for_inference(self, mixed: bool) -> Self:
        """A copy, as `GraphRCNN` gives; with no detector, there is nothing to speed up."""
        return deepcopy(self).to(self.device).eval()

    def forward(self, batch: Sequence[Example]) -> dict[str, Tensor]:
        with full_precision(self.device):
            return self.relations(list(batch))

    @torch.no_grad()
    def predict(
        self, samples: Sequence[Nodes], tasks: Sequence[str] = tasks
    ) -> dict[str, list[Result]]:
        prediction = self.relations.predict(Nodes.join(samples).to(self.device))
        return dict.fromkeys(tasks, prediction.per_image(samples))
