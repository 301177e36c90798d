"""From a graph and its photo to a sample, and from a prediction back to a graph."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from sgg.core import GraphSet, InputError, SceneGraph
from sgg.core.graph import NO_SCORE
from sgg.core.masks import encode_mask
from sgg.core.validation import box_format_problems, flagged_rows, refuse_any
from sgg.modeling.structures import Prediction, Sample

MAX_OBJECTS = 1000  # memory grows with the square of an image's objects
MAX_WITHOUT_REPN = 200  # and here with the cube
MAX_PADDED = 128  # an image with more objects shares no batch
Resize = Callable[[Image.Image], Image.Image]


def require_few_objects(graphs: GraphSet, limit: int = MAX_OBJECTS) -> None:
    if (most := graphs.object_counts.max(initial=0)) > limit:
        place = graphs.place(int(graphs.object_counts.argmax()))
        raise InputError(f"{place}: {most:,} objects, but the limit is {limit:,} an image")


def require_usable_boxes(graphs: GraphSet) -> None:
    refuse_any(box_format_problems(graphs))
    require_few_objects(graphs)
    scores = graphs.scores
    outside = (scores != NO_SCORE) & ((scores < 0) | (scores > 1))
    for place, row in flagged_rows(graphs, "object", outside):
        raise InputError(f"{place}: the score must be from 0 to 1, not {scores[row]:g}")


def sample_of(graph: SceneGraph) -> Sample:
    """The graph's truth, in its own pixels. It has yet to be `placed`."""
    labels, relations = torch.tensor(graph.labels).long(), torch.tensor(graph.relations).long()
    boxes, scores = torch.tensor(graph.boxes).float(), torch.ones(len(labels))
    triplets = torch.cat([labels[relations[:, :2]], relations[:, 2:]], dim=1)
    return Sample((graph.width, graph.height), boxes, labels, scores, relations, triplets)


def placed(sample: Sample, photo: Image.Image | None, resize: Resize | None) -> Sample:
    """The sample on its resized photo. Without one, boxes of no stated size frame themselves."""
    if photo is not None and resize is not None:
        resized = resize(photo)
        size = torch.tensor(resized.size * 2).float()
        boxes = (sample.boxes * (size / torch.tensor(photo.size * 2))).clamp(size * 0, size)
        image = torch.from_numpy(np.array(resized)).permute(2, 0, 1)
        return replace(sample, size=resized.size, boxes=boxes, image=image)
    if all(sample.size) or len(sample.boxes) == 0:
        return sample if all(sample.size) else replace(sample, size=(1, 1))
    boxes = sample.boxes - sample.boxes[:, 0].min() * torch.tensor([1, 0, 1, 0])
    width, height = boxes[:, 2:].amax(dim=0).clamp(min=1).tolist()
    return replace(sample, size=(width, height), boxes=boxes)


def without_much_padding(samples: Sequence[Sample]) -> Iterator[list[Sample]]:
    """The samples in order, in parts, so that one crowded image does not pad all the others."""
    parts = groupby(enumerate(samples), lambda at: len(at[1].boxes) > MAX_PADDED and at[0] + 1)
    return ([sample for _, sample in part] for _, part in parts)


def in_photo(found: Prediction, sample: Sample, size: tuple[int, int]) -> Prediction:
    """One image's detections, moved from the sample's pixels to those of the photo of `size`."""
    corner = torch.tensor(size * 2).double()
    boxes = found.boxes * corner / torch.tensor(sample.size * 2)
    return found._replace(boxes=boxes.round(decimals=2).clamp(corner * 0, corner))


def graph_of(prediction: Prediction, blank: SceneGraph) -> SceneGraph:
    """One image's prediction, with the id, photo, size and vocabulary of `blank`."""
    extras = blank.photo_extras()
    if prediction.masks is not None:
        from detectron2.layers import paste_masks_in_image

        for row, (mask, box) in enumerate(zip(prediction.masks, prediction.boxes, strict=True)):
            whole = paste_masks_in_image(mask[None], box[None].float(), (blank.height, blank.width))
            extras.objects[row] = {"mask": encode_mask(whole[0].numpy())}
    return replace(
        blank,
        boxes=prediction.boxes.numpy(),
        labels=prediction.labels.numpy(),
        scores=short_scores(prediction.scores),
        relations=prediction.relations.numpy(),
        relation_scores=short_scores(prediction.relation_scores),
        extras=extras,
    )


def short_scores(scores: Tensor) -> np.ndarray:
    """Six significant digits: float32 has no more, and files would be a third larger."""
    return np.array([float(f"{score:.6g}") for score in scores.tolist()])
