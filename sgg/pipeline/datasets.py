"""From a config's `DATASETS` to graphs that are fit to train or test on."""

import logging
import os
from itertools import chain
from pathlib import Path

import numpy as np
from detectron2.config import CfgNode

from sgg.core import GraphSet, InputError, Vocabulary
from sgg.core.errors import counted
from sgg.core.graph import locate
from sgg.core.images import load_photo
from sgg.core.validation import (
    box_format_problems,
    empty_boxes,
    refuse_any,
    repeated_ids,
    self_relations,
)
from sgg.core.vocabulary import lookup
from sgg.formats import load_dataset
from sgg.pipeline.box_samples import MAX_OBJECTS, MAX_WITHOUT_REPN, require_few_objects

logger = logging.getLogger(__name__)
PROBED_PHOTOS = 12


def load_split(cfg: CfgNode, split: str, workspace: Path) -> GraphSet:
    key = f"DATASETS.{split.upper()}"
    names = cfg.DATASETS[split.upper()]
    if not names:
        raise InputError(f"{key} is not set; add `{key} path/to/{split}.jsonl` to the command")
    parts = [load_dataset(name, split, workspace) for name in names]
    graphs = parts[0] if len(parts) == 1 else GraphSet.of(chain(*parts), " + ".join(names))
    if len(graphs.boxes) == 0:
        raise InputError(f"{graphs.source}: no objects, so it cannot serve as {key}")
    refuse_any(box_format_problems(graphs))
    if cfg.MODEL.TRAINING != "detector":
        require_few_objects(graphs, MAX_OBJECTS if cfg.MODEL.REPN.ENABLED else MAX_WITHOUT_REPN)
    return graphs


def shared_photos_note(graphs: GraphSet, training: GraphSet) -> list[str]:
    def photos(part: GraphSet) -> set[str]:
        folder = str(part.folder)
        return {os.path.normpath(locate(folder, image)) for image in part.images.tolist() if image}

    shared = len(photos(graphs) & photos(training))
    note = f"{shared:,} of the {len(graphs):,} images of {graphs.source} were trained on"
    return [f"{note}, so the scores flatter the model"] if shared else []


def missing_photos(cfg: CfgNode, graphs: GraphSet) -> np.ndarray:
    """A mask of the graphs whose photo is not there. If none is, a path is wrong."""
    if cfg.MODEL.TRAINING == "boxes":
        return np.zeros(len(graphs), dtype=bool)
    missing = np.array([not graphs.has_photo(index) for index in range(len(graphs))])
    if missing.all():
        where = graphs[0].photo_path or "it has no `image`"
        hint = "" if graphs[0].image else "; configs/sgg_boxes.yaml needs no photos"
        raise InputError(f"{graphs.place(0)}: photo not found ({where}), nor is any other" + hint)
    # A flaw of most photos, such as resizing after annotation, should not surface days later.
    present, causes = np.flatnonzero(~missing), []
    probed = present[:: max(1, len(present) // PROBED_PHOTOS)].tolist()
    for index in probed:
        try:
            load_photo(graphs[index])
        except InputError as error:
            causes.append(f"{graphs.place(index)}: {error}")
    if len(causes) > len(probed) / 2:
        raise InputError(f"{causes[0]}; most other photos are unusable too")
    return missing


def training_set(cfg: CfgNode, workspace: Path) -> GraphSet:
    """The training split with spellings merged, and without the usual flaws."""
    graphs = load_split(cfg, "train", workspace)
    graphs = graphs.with_vocabulary(graphs.vocabulary.merged())
    empty, loops, missing = empty_boxes(graphs), self_relations(graphs), missing_photos(cfg, graphs)
    flaws = {
        "empty box": int(empty.sum()),
        "self-relation": int(loops.sum()),
        "missing photo": int(missing.sum()),
        "unresolved annotation": len(graphs.dropped),
    }
    if any(flaws.values()):
        found = ", ".join(counted(number, noun) for noun, number in flaws.items() if number)
        logger.info("%s: left out of training: %s (`sgg check` lists them)", graphs.source, found)
        graphs = graphs.filtered(~empty, ~loops)
    if cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS:
        missing |= graphs.object_counts == 0
    if missing.any():
        graphs = graphs.take(np.flatnonzero(~missing))
    if len(graphs.boxes) == 0:
        raise InputError(f"{graphs.source}: no box has an area; boxes are x1, y1, x2, y2")
    if cfg.MODEL.TRAINING != "detector" and len(graphs.relations) == 0:
        raise InputError(f"{graphs.source}: no relations; MODEL.TRAINING detector needs none")
    if cfg.MODEL.MASK_ON and not any("mask" in keys for keys in graphs[0].extras.objects.values()):
        raise InputError(f"{graphs.place(0)}: no `mask`; add masks or set MODEL.MASK_ON False")
    return graphs


def scoring_set(
    cfg: CfgNode, split: str, workspace: Path, vocabulary: Vocabulary, limit: int | None
) -> GraphSet:
    """A validation or test split, checked now so that it cannot fail after hours of training."""
    graphs = load_split(cfg, split, workspace)
    if limit is not None:
        graphs = graphs[:limit]
    refuse_any(repeated_ids(graphs))
    missing_photos(cfg, graphs)
    kinds = {} if cfg.MODEL.RELATION.TEXT.ENCODER else {"objects": "object classes"}
    if cfg.MODEL.TRAINING != "detector":
        kinds["predicates"] = "predicates"
        if len(graphs.relations) == 0:
            raise InputError(f"{graphs.source}: no relations to score against")
    for kind, noun in kinds.items():
        names, known = getattr(graphs.vocabulary, kind), getattr(vocabulary, kind)
        unknown = [name for name, at in zip(names, lookup(names, known), strict=True) if at < 0]
        if len(unknown) == len(names):
            raise InputError(
                f"{graphs.source}: the model's vocabulary ({', '.join(known[:3])}, ...) "
                f"has none of its {noun} ({', '.join(names[:3])}, ...)"
            )
        if unknown:
            listed = ", ".join(unknown[:5]) + (", ..." if len(unknown) > 5 else "")
            logger.info("%s: %s that the model cannot predict: %s", graphs.source, noun, listed)
    return graphs
