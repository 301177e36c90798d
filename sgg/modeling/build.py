"""Building a model from a config, or from a checkpoint alone."""

import traceback
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from sgg.checkpoint import Checkpoint
from sgg.config import CfgNode, as_config
from sgg.config.keys import DEFAULTS
from sgg.core import InputError
from sgg.core.vocabulary import lookup
from sgg.modeling.baselines import FrequencyBaseline, SceneGraphModel
from sgg.modeling.detectors import DETECTORS
from sgg.modeling.features.encoder import GraphEncoder
from sgg.modeling.features.text_labels import TextEncoder, TextLabels, TextPredicates, spoken
from sgg.modeling.graph_rcnn import GraphRCNN
from sgg.modeling.heads import RELATION_HEADS
from sgg.modeling.priors import Priors
from sgg.modeling.relation.frequency import FrequencyBias
from sgg.modeling.relation.ranking import Ranking
from sgg.modeling.relation.repn import AllPairs, RePN
from sgg.modeling.relation.tde import TotalDirectEffect


def build_model(cfg: CfgNode, priors: Priors) -> SceneGraphModel:
    """An untrained model, on the CPU."""
    try:
        return _build(cfg, priors)
    except InputError:
        raise
    except (AssertionError, AttributeError, LookupError, ValueError) as error:
        # Detectron2 checks its own keys with these, often with no message but the line itself.
        line = traceback.extract_tb(error.__traceback__)[-1].line
        is_sentence = error.args and " " in str(error.args[0])
        cause = error.args[0] if is_sentence else f"{error!r} in `{line}`"
        raise InputError(f"the config's MODEL keys do not make a model: {cause}") from error


def _build(cfg: CfgNode, priors: Priors) -> SceneGraphModel:
    own, classes = cfg.MODEL.RELATION, len(priors.vocabulary.objects)
    detector = DETECTORS[cfg.MODEL.DETECTOR.NAME].from_config(cfg, priors)
    if cfg.MODEL.TRAINING == "detector":
        return SceneGraphModel(priors=priors, detector=detector)
    ranking = Ranking.from_config(cfg, priors)
    if own.FREQUENCY_ONLY:
        return FrequencyBaseline(priors=priors, detector=detector, ranking=ranking)
    if cfg.TEST.TDE_WEIGHT != 1 and not own.TDE:
        raise InputError("TEST.TDE_WEIGHT needs a model trained with MODEL.RELATION.TDE True")
    label_embedding: nn.Linear | TextLabels
    reader = TextEncoder(own.TEXT.ENCODER, own.TEXT.DIM)
    if reader.name:
        label_embedding = TextLabels(classes, own.LABEL_DIM, reader, own.TEXT.NOISE)
    else:
        label_embedding = nn.Linear(classes + 1, own.LABEL_DIM, bias=False)
        nn.init.normal_(label_embedding.weight, std=0.5)
    model = GraphRCNN(
        priors=priors,
        detector=detector,
        label_embedding=label_embedding,
        repn=RePN.from_config(cfg) if cfg.MODEL.REPN.ENABLED else AllPairs(),
        encoder=GraphEncoder.from_config(cfg, priors, detector),
        head=RELATION_HEADS[own.ALGORITHM].from_config(cfg, priors),
        frequency_bias=FrequencyBias(priors, own.FREQUENCY_TRUST) if own.FREQUENCY_BIAS else None,
        ranking=ranking,
        tde=TotalDirectEffect(own.DIM, cfg.TEST.TDE_WEIGHT) if own.TDE else None,
    )
    if own.TEXT.PREDICATES:
        if not (reader.name and hasattr(model.head, "predicate_classifier")) or own.CHIRAL:
            raise InputError(
                "MODEL.RELATION.TEXT.PREDICATES needs a TEXT.ENCODER, CHIRAL False, "
                "and a head with a linear predicate classifier"
            )
        sizes = len(priors.vocabulary.predicates), own.DIM
        model.head.predicate_classifier = TextPredicates(*sizes, reader, own.TEXT.PREDICATE_NOISE)
    return model


def embed_names(model: SceneGraphModel) -> None:
    """Gives the parts that read text the vectors of the model's vocabulary."""
    for part in model.modules():
        if isinstance(part, TextLabels):
            part.embed(model.vocabulary.objects)
        elif isinstance(part, TextPredicates):
            part.embed(model.vocabulary.predicates)


def load_model(checkpoint: Checkpoint, changes: Mapping[str, Any] | None = None) -> SceneGraphModel:
    """The trained model, on the CPU. `changes` are config keys, such as a threshold."""
    priors = Priors.stored_in(checkpoint)
    try:
        model = build_model(as_config({**DEFAULTS, **checkpoint.config, **(changes or {})}), priors)
    except (InputError, AssertionError, TypeError, RuntimeError) as error:
        raise InputError(f"{checkpoint.path}: {error}") from error
    if isinstance(model, GraphRCNN):
        checkpoint.restore(model)
    else:
        checkpoint.restore(model.detector, "detector.")
    if isinstance(text := getattr(model, "label_embedding", None), TextLabels):
        text.encoder.known |= checkpoint.metadata.get("text_vectors", {})
    return model.eval()


def label_ids(model: SceneGraphModel, names: list[str]) -> torch.Tensor:
    """The model's number for each name. One that reads text learns new names; another gives -1."""
    known = model.vocabulary.objects
    if isinstance(text := getattr(model, "label_embedding", None), TextLabels):
        names, said = list(map(spoken, names)), tuple(map(spoken, known))
        if new := tuple(name for name in dict.fromkeys(names) if name not in said):
            text.embed(new, keep=len(known))
            model.vocabulary = replace(model.vocabulary, objects=known + new)
            model.detector.classes += len(new)
        known = said + new
    return torch.from_numpy(lookup(names, known)).long()
