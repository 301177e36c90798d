"""What every detector offers."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from PIL import Image
from torch import Tensor, nn

from sgg.config import CfgNode
from sgg.core import GraphSet
from sgg.modeling.priors import Priors
from sgg.modeling.structures import Batch, Nodes


def resize_shorter_side(photo: Image.Image, shorter: int, longer_limit: int) -> Image.Image:
    """A `shorter` of 0 keeps the photo's size."""
    scale = min(shorter / min(photo.size), longer_limit / max(photo.size)) if shorter else 1
    width, height = (max(1, round(side * scale)) for side in photo.size)
    return photo.resize((width, height), Image.Resampling.BILINEAR)


class Detector(nn.Module):
    """The objects of a batch of images. This base class only passes on the given boxes.

    A subclass that finds boxes has `detect`. One that has pixel features for any box has
    `describe`, and so can serve another detector's boxes too.

    Args:
        classes: the number of object classes.
    """

    tasks: tuple[str, ...] = ("predcls",)  # the hardest first
    resize: Callable[[Image.Image], Image.Image] | None = None  # None if it reads no photos
    feature_dim = context_dim = 0  # the widths of `Nodes.features` and `Nodes.context`
    is_trainable = False  # whether it has `losses`; otherwise it comes ready
    # From an image to the output of the submodules that never learn. A run may cache it.
    look: Callable[[Tensor], dict[str, Tensor]] | None = None

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    @classmethod
    def from_config(cls, cfg: CfgNode, priors: Priors) -> Self:
        return cls(len(priors.vocabulary.objects))

    def forward(self, batch: Batch, tasks: Sequence[str], features: Any = None) -> dict[str, Nodes]:
        """Each task's objects, from one pass of the backbone, or from its earlier `features`."""
        if batch.images and features is None:
            features = self.encode(batch)
        nodes = {"sgdet": self.detect(features)} if "sgdet" in tasks else {}
        if "sgcls" in tasks or "predcls" in tasks:
            given = Nodes.from_boxes(batch.boxes, batch.sizes, self.classes, batch.valid)
            nodes["sgcls"] = self.describe(features, given) if batch.images else given
            nodes["predcls"] = nodes["sgcls"].with_labels(batch.labels, batch.scores)
        return {task: nodes[task] for task in tasks}

    def initialise(self, cfg: CfgNode, graphs: GraphSet) -> None:
        """Called before a run that has no weights for the detector, with its training graphs."""

    def encode(self, batch: Batch) -> Any:
        """The features of `batch.images`, in any form. Only in training may it read the truth."""
        return batch

    def losses(self, features: Any) -> dict[str, Tensor]:
        return {}

    def detect(self, features: Any) -> Nodes:
        """The objects found, with the padding last."""
        raise NotImplementedError

    def describe(self, features: Any, nodes: Nodes) -> Nodes:
        """The given boxes, with their pixel features and class probabilities filled in."""
        return nodes

    def masks(self, nodes: Nodes, labels: Tensor) -> Tensor | None:
        """[b, n, side, side] probabilities, each spanning its box, if there are any."""
        return None

    def backbones(self) -> list[tuple[nn.Module, bool]]:
        """The parts that may run in bfloat16, and whether batch norms can be folded in each."""
        return []
