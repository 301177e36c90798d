"""From a config's `DATASETS` to graphs that are fit to train or test on."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from torch import Tensor

from sgg.checkpoint import Checkpoint
from sgg.config import CfgNode
from sgg.core import GraphSet, InputError
from sgg.core.errors import counted
from sgg.core.images import load_photo
from sgg.core.masks import has_masks
from sgg.core.validation import (
    box_format_problems,
    empty_boxes,
    refuse_any,
    repeated_ids,
    scored_relations,
    self_relations,
)
from sgg.core.vocabulary import lookup
from sgg.data.provenance import fingerprints
from sgg.data.samples import MAX_OBJECTS, MAX_WITHOUT_REPN, require_few_objects
from sgg.evaluation import PROTOCOLS
from sgg.formats import load_dataset
from sgg.modeling import Priors
from sgg.modeling.baselines import SceneGraphModel

logger = logging.getLogger(__name__)
PROBED_PHOTOS = 12


def load_split(cfg: CfgNode, split: str, workspace: Path) -> GraphSet:
    key, names, split = f"DATASETS.{split}", cfg.DATASETS[split], split.lower()
    if not names:
        raise InputError(f"{key} is not set; add `{key} path/to/{split}.jsonl` to the command")
    parts = [load_dataset(name, split, workspace, cfg.DATASETS.IMAGES) for name in names]
    for caution in (caution for part in parts for caution in part.cautions):
        logger.info("%s", caution)
    graphs = parts[0] if len(parts) == 1 else GraphSet.of(chain(*parts), " + ".join(names))
    if len(graphs.boxes) == 0:
        raise InputError(f"{graphs.source}: no objects, so it cannot serve as {key}")
    refuse_any(chain(box_format_problems(graphs), scored_relations(graphs)))
    if cfg.MODEL.TRAINING != "detector":
        require_few_objects(graphs, MAX_OBJECTS if cfg.MODEL.REPN.ENABLED else MAX_WITHOUT_REPN)
    return graphs


def missing_photos(graphs: GraphSet) -> np.ndarray:
    """A mask of the graphs whose photo is not there. If none is, a path is wrong."""
    missing = np.array([not graphs.has_photo(index) for index in range(len(graphs))])
    if missing.all():
        where = graphs[0].photo_path or "it has no `image`"
        hint = "; DATASETS.IMAGES names their folder"
        hint = hint if graphs[0].image else "; configs/sgg_boxes.yaml needs no photos"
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


def frozen_training(cfg: CfgNode, workspace: Path) -> str:
    """What MODEL.TRAINING auto stands for: photos are used if most training graphs have one."""
    graphs = load_split(cfg, "TRAIN", workspace)
    photos = sum(map(graphs.has_photo, range(len(graphs))))
    training = "relations" if 2 * photos > len(graphs) else "boxes"
    found = f"{graphs.source}: {photos:,} of {counted(len(graphs), 'photo')} found"
    logger.info("%s, so training %s photos", found, "without" if training == "boxes" else "on the")
    return training


def training_set(cfg: CfgNode, workspace: Path) -> tuple[GraphSet, Tensor]:
    """The training split, with spellings merged and the usual flaws gone, and its fingerprints."""
    graphs = load_split(cfg, "TRAIN", workspace)
    graphs, prints = graphs.with_vocabulary(graphs.vocabulary.merged()), fingerprints(graphs)
    empty, loops = empty_boxes(graphs), self_relations(graphs)
    crowds = graphs.crowds()
    crowds[graphs.end_rows()] = False  # one with a relation is treated as one object
    needs_photos = cfg.MODEL.TRAINING != "boxes"
    missing = missing_photos(graphs) if needs_photos else np.zeros(len(graphs), dtype=bool)
    flaws = {
        "empty box": int(empty.sum()),
        "crowd box": int(crowds.sum()),
        "self-relation": int(loops.sum()),
        "missing photo": int(missing.sum()),
        "unresolved annotation": len(graphs.dropped),
    }
    if any(flaws.values()):
        found = ", ".join(counted(number, noun) for noun, number in flaws.items() if number)
        logger.info("%s: left out of training: %s (`sgg check` lists them)", graphs.source, found)
        graphs = graphs.filtered(~(empty | crowds), ~loops)
    if cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS:
        missing |= graphs.object_counts == 0
    if missing.any():
        graphs = graphs.take(np.flatnonzero(~missing))
    if len(graphs.boxes) == 0:
        raise InputError(f"{graphs.source}: no box has an area; boxes are x1, y1, x2, y2")
    if cfg.MODEL.TRAINING != "detector" and len(graphs.relations) == 0:
        raise InputError(f"{graphs.source}: no relations; MODEL.TRAINING detector needs none")
    if cfg.MODEL.MASK_ON and not has_masks(graphs):
        raise InputError(f"{graphs.place(0)}: no `mask`; add masks or set MODEL.MASK_ON False")
    return graphs, prints


def numbered_like(graphs: GraphSet, checkpoint: Checkpoint) -> GraphSet:
    """The graphs under a trained detector's class numbers."""
    detector = Priors.stored_in(checkpoint).vocabulary
    used = [graphs.vocabulary.objects[label] for label in np.unique(graphs.labels)]
    if unknown := _missing_from(detector.objects, used):
        raise InputError(
            f"{checkpoint.path}: the detector's vocabulary lacks {len(unknown)} classes "
            f"of {graphs.source}, such as {unknown[0]!r}"
        )
    return graphs.with_vocabulary(replace(graphs.vocabulary, objects=detector.objects))


def _missing_from(known: Sequence[str], names: Sequence[str]) -> list[str]:
    return [name for name, at in zip(names, lookup(names, known), strict=True) if at < 0]


def scoring_set(
    cfg: CfgNode, split: str, workspace: Path, model: SceneGraphModel, limit: int | None
) -> GraphSet:
    """A validation or test split, checked now so that it cannot fail after hours of training."""
    graphs = load_split(cfg, split, workspace)
    if limit is not None:
        graphs = graphs[:limit]
    refuse_any(repeated_ids(graphs))
    if PROTOCOLS[protocol := cfg.TEST.PROTOCOL].needs_masks and model.finds_relations:
        if not has_masks(graphs):
            raise InputError(f"{graphs.place(0)}: no `mask`, which TEST.PROTOCOL {protocol} needs")
        if "sgdet" in model.tasks and not cfg.MODEL.MASK_ON:
            raise InputError(f"TEST.PROTOCOL {protocol} needs a detector with MODEL.MASK_ON True")
    if model.detector.resize is not None:
        missing_photos(graphs)
    kinds = {} if cfg.MODEL.RELATION.TEXT.ENCODER else {"objects": "object classes"}
    if cfg.MODEL.TRAINING != "detector":
        kinds["predicates"] = "predicates"
        if len(graphs.relations) == 0:
            raise InputError(f"{graphs.source}: no relations to score against")
    for kind, noun in kinds.items():
        names, known = getattr(graphs.vocabulary, kind), getattr(model.vocabulary, kind)
        unknown = _missing_from(known, names)
        if len(unknown) == len(names):
            raise InputError(
                f"{graphs.source}: the model's vocabulary ({', '.join(known[:3])}, ...) "
                f"has none of its {noun} ({', '.join(names[:3])}, ...)"
            )
        if unknown:
            listed = ", ".join(unknown[:5]) + (", ..." if len(unknown) > 5 else "")
            logger.info("%s: %s that the model cannot predict: %s", graphs.source, noun, listed)
    return graphs
