"""A model that reads text, under other names or without its photos."""

from collections.abc import Sequence
from dataclasses import replace

from sgg.checkpoint import Checkpoint
from sgg.core import InputError
from sgg.modeling import GraphRCNN
from sgg.modeling.baselines import SceneGraphModel
from sgg.modeling.detectors.everyday import EverydayDetector
from sgg.modeling.features.text_labels import TextLabels, TextPredicates, spoken

PIXEL_LAYERS = "encoder.appearance.", "encoder.thin_map.", "encoder.union."
MAX_NAMES, MAX_LETTERS = 5000, 100


def without_pixels(checkpoint: Checkpoint) -> Checkpoint:
    """The relation stage alone, for one whose `PIXEL_LAYERS` were added to finished weights."""
    blind = {"MODEL.DETECTOR.NAME": "given", "MODEL.RELATION.USE_PIXELS": False}
    dropped = "detector.", *PIXEL_LAYERS
    weights = {name: x for name, x in checkpoint.model.items() if not name.startswith(dropped)}
    return replace(checkpoint, config=checkpoint.config | blind, model=weights)


def checked_names(names: Sequence[str] | None, kind: str) -> tuple[str, ...]:
    """Each name once, in its first spelling."""
    if names is None:
        return ()
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        raise InputError(f"`{kind}` is a list of names, not {names!r:.60}")
    distinct: dict[str, str] = {}
    for name in names:
        if not 0 < len(said := spoken(name)) <= MAX_LETTERS:
            raise InputError(f"{kind}: a name has 1 to {MAX_LETTERS} letters, unlike {name!r:.60}")
        distinct.setdefault(said, name.strip())
    if not 0 < len(distinct) <= MAX_NAMES:
        raise InputError(f"{kind}: give 1 to {MAX_NAMES:,} names, not {len(distinct):,}")
    return tuple(distinct.values())


def look_for(model: SceneGraphModel, names: tuple[str, ...]) -> None:
    """Makes `names` the classes of a model whose detector is an `EverydayDetector`."""
    assert isinstance(model.detector, EverydayDetector)
    assert isinstance(model.label_embedding, TextLabels)
    model.detector.look_for(names)
    model.label_embedding.embed(names)
    model.vocabulary = replace(model.vocabulary, objects=names)


def ask_for(model: SceneGraphModel, phrases: tuple[str, ...]) -> None:
    """Makes `phrases` the predicates of a model that has `TextPredicates`."""
    assert isinstance(model, GraphRCNN)
    assert isinstance(model.head.predicate_classifier, TextPredicates)
    model.head.predicate_classifier.ask(phrases)
    model.ranking.logit_adjustment = 0  # the phrases have no training counts
    model.vocabulary = replace(model.vocabulary, predicates=phrases)
