"""From a graph's labels and boxes to the relation stage's input, with no photo."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from sgg.core import GraphSet, InputError, SceneGraph, Vocabulary
from sgg.core.vocabulary import lookup, mirror_ids
from sgg.modeling.nodes import Example, Nodes, Truth
from sgg.training.schedule import Draw

if TYPE_CHECKING:
    from detectron2.config import CfgNode

MAX_OBJECTS = 1000  # memory grows with the square of an image's objects
MAX_WITHOUT_REPN = 200  # and here with the cube


def require_few_objects(graphs: GraphSet, limit: int = MAX_OBJECTS) -> None:
    if (most := graphs.object_counts.max(initial=0)) > limit:
        place = graphs.place(int(graphs.object_counts.argmax()))
        raise InputError(f"{place}: {most:,} objects, but the limit is {limit:,} an image")


def given_nodes(graph: SceneGraph, labels: np.ndarray, classes: int) -> Nodes:
    """The graph's boxes under the model's `labels`. With no stated size, they frame themselves."""
    boxes, size = graph.boxes, (graph.width, graph.height)
    if not all(size):
        left = boxes[:, 0].min() if len(boxes) else 0
        boxes = boxes - [left, 0, left, 0]
        size = boxes[:, 2:].max(axis=0, initial=1).tolist()
    return Nodes.from_labels(
        torch.tensor(boxes, dtype=torch.float32), torch.tensor(labels).long(), size, classes
    )


class Mirror:
    """Decides which draws are mirrored, and renames "left of" in them."""

    def __init__(self, cfg: "CfgNode", vocabulary: Vocabulary) -> None:
        self.enabled = cfg.INPUT.RANDOM_FLIP == "horizontal"
        self.labels = mirror_ids(vocabulary.objects)
        self.predicates = mirror_ids(vocabulary.predicates, cfg.MODEL.RELATION.MIRRORED)

    def flips(self, draw: Draw) -> bool:
        return self.enabled and draw.seed % 2 == 1

    def rename(self, graph: SceneGraph) -> bool:
        """Whether it could: "left of" needs a "right of" in the vocabulary."""
        labels, predicates = self.labels[graph.labels], self.predicates[graph.relations[:, 2]]
        if possible := bool((labels >= 0).all() and (predicates >= 0).all()):
            graph.labels = labels
            graph.relations = np.column_stack([graph.relations[:, :2], predicates])
        return possible


class TrainingBoxes:
    def __init__(self, cfg: "CfgNode", graphs: GraphSet) -> None:
        self.graphs, self.mirror = graphs, Mirror(cfg, graphs.vocabulary)
        # Images of a batch have about as many objects, so that little of it is padding.
        self.groups = np.log2(graphs.object_counts.clip(min=8) ** 2).astype(int)

    def __call__(self, draw: Draw) -> Example:
        graph = self.graphs[draw.item]
        if self.mirror.flips(draw) and self.mirror.rename(graph):
            width = graph.width or graph.extent()[0]
            graph.boxes = graph.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0]
        nodes = given_nodes(graph, graph.labels, len(graph.vocabulary.objects))
        labels, relations = (torch.tensor(x).long()[None] for x in (graph.labels, graph.relations))
        return Example(nodes, Truth(nodes.boxes, labels, relations))


class TestBoxes(torch.utils.data.Dataset[tuple[Nodes, tuple[int, int]]]):
    """Each graph's nodes, and its stated size."""

    def __init__(self, graphs: GraphSet, vocabulary: Vocabulary) -> None:
        self.graphs, self.classes = graphs, len(vocabulary.objects)
        self.model_labels = lookup(graphs.vocabulary.objects, vocabulary.objects)

    def __getitem__(self, item: int) -> tuple[Nodes, tuple[int, int]]:
        graph = self.graphs[item]
        nodes = given_nodes(graph, self.model_labels[graph.labels], self.classes)
        return nodes, (graph.width, graph.height)
