"""Starting a run from every part of a trained model that fits."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from sgg.config import CfgNode
from sgg.core import InputError, Vocabulary
from sgg.core.vocabulary import lookup
from sgg.modeling import build_model
from sgg.modeling.baselines import SceneGraphModel

logger = logging.getLogger(__name__)
PROBE_PREDICATES = 100


def warm_start(
    cfg: CfgNode,
    model: SceneGraphModel,
    weights: Mapping[str, Tensor],
    names: Vocabulary,
    source: object,
) -> None:
    """Copy what fits of `weights`, whose vocabulary is `names`, and log what did not."""
    own, fresh, partial = model.state_dict(), set(), set()
    learnt = dict(model.named_parameters())
    if not model.detector.is_trainable:
        learnt = {name: x for name, x in learnt.items() if not name.startswith("detector.")}
    has_backbone = not names.objects or any(".backbone." in name for name in weights)
    growth = _growth(cfg, model) if names.objects and names != model.vocabulary else {}
    classes = lookup(model.vocabulary.objects, names.objects)
    predicates = lookup(model.vocabulary.predicates, names.predicates)
    # By how much an axis grows in the probe: where each entry was, and how many there were.
    axes = {
        1: (classes.tolist(), len(names.objects)),
        4: ([4 * row + side for row in classes for side in range(4)], 4 * len(names.objects)),
        PROBE_PREDICATES: (predicates.tolist(), len(names.predicates)),
    }
    for name, tensor in own.items():
        stored, found = weights.get(name), torch.ones_like(tensor, dtype=torch.bool)
        for axis, grown in enumerate(growth.get(name, ())):
            if grown and stored is not None:
                rows, count = axes.get(grown, ([], -2))
                rows = rows + [count] * (stored.shape[axis] == count + 1)  # the background
                if stored.shape[axis] not in (count, count + 1) or len(rows) != tensor.shape[axis]:
                    stored = None
                    break
                index = torch.tensor(rows)
                stored = stored.index_select(axis, index.relu())
                found.movedim(axis, 0)[index < 0] = False
        if stored is not None and stored.shape == tensor.shape:
            tensor.copy_(stored.where(found, tensor))
            partial |= set() if found.all() else {_part(name)}
        elif has_backbone and tensor.dim() == 4 and ".backbone." in name and ".fpn_" not in name:
            shape, name = list(tensor.shape), name.removeprefix("detector.rcnn.")
            raise InputError(f"{source}: does not fit this backbone: no {name} of shape {shape}")
        elif tensor.dim() > 1 and name in learnt:
            fresh.add(_part(name))
    if not any(name in own for name in weights):
        raise InputError(f"{source}: no part of it fits this model")
    listed = f"new layers in: {', '.join(sorted(fresh)) or 'none'}"
    listed += f"; new classes or predicates in: {', '.join(sorted(partial))}" if partial else ""
    logger.info("Starting from %s; %s", source, listed)


def _part(name: str) -> str:
    return ".".join(name.removeprefix("detector.rcnn.").split(".")[:-1][:2])


def _growth(cfg: CfgNode, model: SceneGraphModel) -> dict[str, list[int]]:
    """How each weight's axes grow with the vocabulary. That works for a plug-in's too."""
    old, more = model.priors, tuple(f"probe {number}" for number in range(PROBE_PREDICATES))
    names = Vocabulary(old.vocabulary.objects + more[:1], old.vocabulary.predicates + more)
    larger = replace(old, vocabulary=names, mirrored=old.mirrored + [-1] * len(more))
    probe = build_model(cfg, larger).state_dict()
    return {
        name: [new - own for new, own in zip(probe[name].shape, tensor.shape, strict=True)]
        for name, tensor in model.state_dict().items()
    }
