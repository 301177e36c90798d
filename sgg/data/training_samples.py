"""A training split's augmented samples."""

import logging
import os
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
import torch
from PIL import Image

from sgg.config import CfgNode
from sgg.core import GraphSet, InputError, SceneGraph
from sgg.core.images import load_photo
from sgg.core.masks import decode_mask
from sgg.core.vocabulary import mirror_ids
from sgg.data.augmentation import fitting_window, jitter_colors, mirrored, window_of
from sgg.data.sampler import Draw
from sgg.data.samples import Resize, placed, sample_of
from sgg.modeling.detectors.interface import resize_shorter_side
from sgg.modeling.structures import Sample

logger = logging.getLogger(__name__)
MAX_SUBSTITUTES = 50
ZOOMS = 1.5, 3.0  # the least and the most of a zoomed view
MAX_ZOOMED_VIEWS = 30  # of one photo


class TrainingSamples:
    """Turns draws into samples, as one stage of training needs them.

    Args:
        cfg: the stage's config.
        graphs: the training split.
        mirrored_predicates: `Priors.mirrored`.
        test_resize: a frozen detector sees each photo so, as it will later.
        fixed_views: whether the detector's backbone is frozen even while its head learns. A photo
            then has a few views, which are the same at every draw and so can be cached.
    """

    def __init__(
        self,
        cfg: CfgNode,
        graphs: GraphSet,
        mirrored_predicates: list[int],
        test_resize: Resize | None = None,
        fixed_views: bool = False,
    ) -> None:
        self.cfg, self.graphs, self.test_resize = cfg, graphs, test_resize
        label_ids = torch.tensor(mirror_ids(graphs.vocabulary.objects)).long()
        self.mirror_ids = label_ids, torch.tensor(mirrored_predicates).long()
        # Images of a batch have about one shape, or as many objects, so that little is padding.
        self.groups = (
            graphs.sizes[:, 0] > graphs.sizes[:, 1]
        ) * cfg.DATALOADER.ASPECT_RATIO_GROUPING
        if cfg.MODEL.TRAINING == "boxes":
            self.groups = np.log2(graphs.object_counts.clip(min=8) ** 2).astype(int)
        self.fixed_views = fixed_views or cfg.MODEL.TRAINING == "relations"
        self.window, self.zoomed_views = None, 0
        if cfg.MODEL.TRAINING == "detector" and fixed_views:
            self.zoomed_views = min(ceil(cfg.INPUT.ZOOMED_VIEWS / len(graphs)), MAX_ZOOMED_VIEWS)
        elif cfg.MODEL.TRAINING == "detector" and all(cfg.INPUT.WINDOW):
            self.window = fitting_window(cfg.INPUT.WINDOW, graphs, cfg.INPUT.MIN_SIZE_TEST)
        # In shared memory, so that the loader's workers can report to the main process.
        self.unusable = torch.zeros(len(graphs), dtype=torch.bool).share_memory_()
        self.reported = 0

    def __call__(self, draws: Sequence[Draw]) -> list[Sample]:
        return list(map(self._usable, draws))

    def view(self, draw: Draw) -> int:
        """0 is the photo and 1 its mirror image. Higher numbers are zoomed, and mirrored if odd."""
        view = draw.seed % (2 + self.zoomed_views)
        return 0 if view == 1 and self.cfg.INPUT.RANDOM_FLIP == "none" else view

    def _usable(self, draw: Draw) -> Sample:
        """The drawn sample or, if its photo is unusable, a random other."""
        random, item = np.random.default_rng(draw.seed), draw.item
        for _ in range(MAX_SUBSTITUTES):
            try:
                return self._load(self.graphs[item], self.view(draw), random)
            except InputError as error:
                self.unusable[item], cause = True, error
                item = int(random.integers(len(self.graphs)))
        raise InputError(f"{self.graphs.source}: hardly any image is usable: {cause}")

    def _load(self, graph: SceneGraph, view: int, random: np.random.Generator) -> Sample:
        photo = None if self.cfg.MODEL.TRAINING == "boxes" else load_photo(graph)
        if photo and not (inside := (graph.boxes[:, :2] < photo.size).all(axis=1)).all():
            # Where no size is stated, only the photo shows that a box lies beyond it.
            graph = graph.subgraph(np.flatnonzero(inside), np.arange(len(graph.relations)))
        detector_learns = photo is not None and not self.fixed_views
        resize = self._random_resize(random) if detector_learns else self.test_resize
        sample = placed(sample_of(graph), photo, resize)
        if photo and detector_learns and self.cfg.MODEL.MASK_ON:
            sample.masks = _masks(graph, photo.size, sample)
        if view % 2 and self.cfg.INPUT.RANDOM_FLIP == "horizontal":
            sample = mirrored(sample, *self.mirror_ids)
        if view > 1:
            # Seeded by the photo's name, so that the view stays in the cache as the set grows.
            random = np.random.default_rng([zlib.crc32(os.fsencode(graph.image)), view])
            side = ceil(max(sample.size) / np.exp(random.uniform(*np.log(ZOOMS))))
            sample = window_of(sample, side, side, random=random)
        if self.window is not None:
            sample = window_of(sample, *self.window, random=random)
        if sample.image is not None and detector_learns and (jitter := self.cfg.INPUT.COLOR_JITTER):
            sample = replace(sample, image=jitter_colors(sample.image, jitter, random))
        return sample

    def _random_resize(self, random: np.random.Generator) -> Resize:
        sizes, is_range = self.cfg.INPUT.MIN_SIZE_TRAIN, self.cfg.INPUT.MIN_SIZE_TRAIN_SAMPLING
        side = (
            random.integers(sizes[0], sizes[1] + 1) if is_range == "range" else random.choice(sizes)
        )
        limit = self.cfg.INPUT.MAX_SIZE_TRAIN
        return partial(resize_shorter_side, shorter=int(side), longer_limit=limit)

    def report_unusable(self) -> None:
        items = self.unusable.nonzero().flatten().tolist()
        if len(items) > self.reported:
            self.reported = len(items)
            try:
                self._load(self.graphs[items[0]], 0, np.random.default_rng(0))
            except InputError as error:
                message = "Unusable images left out of training: %d, such as %s"
                logger.info(message, len(items), error)


def _masks(graph: SceneGraph, photo_size: tuple[int, int], sample: Sample) -> torch.Tensor:
    width, height = map(int, sample.size)
    masks = np.zeros((len(graph.boxes), height, width), dtype=bool)
    for row in range(len(masks)):
        if (mask := decode_mask(graph, row, photo_size)) is None:
            raise InputError(f"graph {graph.id!r}, object {row}: no `mask`")
        masks[row] = Image.fromarray(mask).resize((width, height), Image.Resampling.NEAREST)
    return torch.from_numpy(masks)
