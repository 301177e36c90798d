"""From a graph and its photo to tensors."""

import logging

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import transforms as T
from PIL import Image

from sgg.core import GraphSet, InputError, SceneGraph, Vocabulary
from sgg.core.images import load_photo
from sgg.core.masks import decode_mask
from sgg.core.vocabulary import lookup
from sgg.modeling.meta_arch import Sample
from sgg.pipeline.augmentation import fitting_window, jitter_colors, window_of
from sgg.pipeline.box_samples import Mirror
from sgg.training.schedule import Draw

logger = logging.getLogger(__name__)
MAX_SUBSTITUTES = 50


def make_sample(
    cfg: CfgNode,
    graph: SceneGraph,
    photo: Image.Image,
    shorter_side: int,
    longer_limit: int,
    flip: bool = False,
    with_masks: bool = False,
) -> Sample:
    """A `shorter_side` of 0 keeps the photo's size. Names are the caller's to mirror."""
    width, height = photo.size
    scale = (
        min(shorter_side / min(photo.size), longer_limit / max(photo.size)) if shorter_side else 1
    )
    new_height, new_width = (max(1, round(side * scale)) for side in (height, width))
    steps = [T.ResizeTransform(height, width, new_height, new_width, Image.Resampling.BILINEAR)]
    transform = T.TransformList(steps + [T.HFlipTransform(new_width)] * flip)
    pixels = transform.apply_image(np.asarray(photo))
    if cfg.INPUT.FORMAT == "BGR":
        pixels = pixels[..., ::-1]
    boxes = transform.apply_box(graph.boxes.copy()).clip(0, [new_width, new_height] * 2)
    masks = None
    if with_masks:
        masks = torch.zeros(len(boxes), new_height, new_width, dtype=torch.bool)
        for row in range(len(boxes)):
            if (mask := decode_mask(graph, row, photo.size)) is None:
                raise InputError(f"graph {graph.id!r}, object {row}: no `mask`")
            masks[row] = torch.from_numpy(transform.apply_segmentation(mask.view(np.uint8)) > 0)
    return Sample(
        torch.from_numpy(pixels.copy()).permute(2, 0, 1),
        torch.tensor(boxes, dtype=torch.float32),
        torch.tensor(graph.labels, dtype=torch.int64),
        torch.tensor(graph.relations, dtype=torch.int64),
        masks,
    )


class TrainingSamples:
    """Augmented samples. A frozen detector sees each photo at its test size, as it will later."""

    def __init__(self, cfg: CfgNode, graphs: GraphSet) -> None:
        self.cfg, self.graphs = cfg, graphs
        self.detector_is_frozen = cfg.MODEL.TRAINING == "relations"
        self.mirror = Mirror(cfg, graphs.vocabulary)
        self.groups = graphs.sizes[:, 0] > graphs.sizes[:, 1]
        self.window = None
        if cfg.MODEL.TRAINING == "detector" and all(cfg.INPUT.WINDOW):
            self.window = fitting_window(cfg.INPUT.WINDOW, graphs, cfg.INPUT.MIN_SIZE_TEST)
        # In shared memory, so that the loader's workers can report to the main process.
        self.unusable = torch.zeros(len(graphs), dtype=torch.bool).share_memory_()
        self.reported = 0

    def __call__(self, draw: Draw) -> Sample:
        """The drawn sample or, if its photo is unusable, a random other."""
        random, item = np.random.default_rng(draw.seed), draw.item
        for _ in range(MAX_SUBSTITUTES):
            try:
                return self._load(item, self.mirror.flips(draw), random)
            except InputError as error:
                self.unusable[item], cause = True, error
                item = int(random.integers(len(self.graphs)))
        raise InputError(f"{self.graphs.source}: hardly any image is usable: {cause}")

    def _load(self, item: int, flip: bool, random: np.random.Generator) -> Sample:
        graph, settings = self.graphs[item], self.cfg.INPUT
        flip = flip and self.mirror.rename(graph)
        if self.detector_is_frozen:
            sides = settings.MIN_SIZE_TEST, settings.MAX_SIZE_TEST
        elif settings.MIN_SIZE_TRAIN_SAMPLING == "range":
            least, most = settings.MIN_SIZE_TRAIN
            sides = int(random.integers(least, most + 1)), settings.MAX_SIZE_TRAIN
        else:
            sides = int(random.choice(settings.MIN_SIZE_TRAIN)), settings.MAX_SIZE_TRAIN
        with_masks = self.cfg.MODEL.MASK_ON and not self.detector_is_frozen
        photo = load_photo(graph)
        if not (inside := (graph.boxes[:, :2] < photo.size).all(axis=1)).all():
            # Where no size is stated, only the photo shows that a box lies beyond it.
            graph = graph.subgraph(np.flatnonzero(inside), np.arange(len(graph.relations)))
        sample = make_sample(self.cfg, graph, photo, *sides, flip, with_masks)
        if self.window is not None:
            sample = window_of(sample, *self.window, random=random)
        if settings.COLOR_JITTER and not self.detector_is_frozen:
            sample.image = jitter_colors(sample.image, settings.COLOR_JITTER, random)
        return sample

    def report_unusable(self) -> None:
        items = self.unusable.nonzero().flatten().tolist()
        if len(items) > self.reported:
            self.reported = len(items)
            try:
                self._load(items[0], False, np.random.default_rng(0))
            except InputError as error:
                logger.info(
                    "Unusable images left out of training: %d, such as %s", len(items), error
                )


class TestSamples(torch.utils.data.Dataset[tuple[Sample, tuple[int, int]] | InputError]):
    """Each graph's sample and its photo's size, or why there is none."""

    def __init__(self, cfg: CfgNode, graphs: GraphSet, vocabulary: Vocabulary) -> None:
        self.cfg, self.graphs = cfg, graphs
        self.model_labels = lookup(graphs.vocabulary.objects, vocabulary.objects)

    def __getitem__(self, item: int) -> tuple[Sample, tuple[int, int]] | InputError:
        graph, settings = self.graphs[item], self.cfg.INPUT
        try:
            photo = load_photo(graph)
        except InputError as error:
            return error
        objects = SceneGraph(graph.vocabulary, graph.boxes, graph.labels, np.empty(0))
        objects.labels = self.model_labels[graph.labels]
        sides = settings.MIN_SIZE_TEST, settings.MAX_SIZE_TEST
        return make_sample(self.cfg, objects, photo, *sides), photo.size
