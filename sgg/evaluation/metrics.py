"""The metrics. Each is a function of the outcomes and, if it takes one, of K."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sgg.core.registry import Registry
from sgg.evaluation.outcomes import CAUSES, Outcomes
from sgg.evaluation.tally import Formula, Share

# Each returns a Share, a Formula, a number (which has no interval), or None to be left out.
METRICS: Registry[Callable[..., Any]] = Registry("metric")


@METRICS.register("R")
def recall(outcomes: Outcomes, k: int) -> Share:
    return Share(outcomes.found.rank < k, outcomes.images, pooled=outcomes.protocol.pooled)


@METRICS.register("mR")
def mean_recall(outcomes: Outcomes, k: int) -> Share:
    return recall(outcomes, k)._replace(groups=outcomes.predicates)


def group_recall(group: str, outcomes: Outcomes, k: int) -> Share | None:
    members = outcomes.training.groups.get(group)
    if members is None:
        return None
    return mean_recall(outcomes, k)._replace(among=members[outcomes.predicates])


for _group in "head", "body", "tail":
    METRICS.register(f"mR_{_group}")(partial(group_recall, _group))


@METRICS.register("F1")
def harmonic_mean(outcomes: Outcomes, k: int) -> Formula:
    return lambda scores: 2 / (1 / scores[f"R@{k}"] + 1 / scores[f"mR@{k}"])


@METRICS.register("zR")
def zero_shot_recall(outcomes: Outcomes, k: int) -> Share:
    return recall(outcomes, k)._replace(among=outcomes.unseen)


def unconstrained(metric: Callable[..., Share], outcomes: Outcomes, k: int) -> Share | None:
    """`metric` without the graph constraint. Pooled protocols vary `per_pair` instead."""
    if outcomes.protocol.pooled:
        return None
    return metric(outcomes, k)._replace(hits=outcomes.found.free_rank < k)


METRICS.register("ngR")(partial(unconstrained, recall))
METRICS.register("ngmR")(partial(unconstrained, mean_recall))
METRICS.register("ngzR")(partial(unconstrained, zero_shot_recall))


def of_phrases(metric: Callable[..., Share], outcomes: Outcomes, k: int) -> Share | None:
    """`metric` on union boxes, which Lu et al. call phrase detection."""
    if not outcomes.protocol.exclusive:
        return None
    return metric(outcomes, k)._replace(hits=outcomes.found.phrase_rank < k)


METRICS.register("phrR")(partial(of_phrases, recall))
METRICS.register("phrzR")(partial(of_phrases, zero_shot_recall))


@METRICS.register("pairR")
def pair_recall(outcomes: Outcomes, k: int) -> Share:
    return recall(outcomes, k)._replace(hits=outcomes.found.pair_rank < k)


@METRICS.register("SGGen+")
def sggen_plus(outcomes: Outcomes, k: int) -> Share:
    found, single = outcomes.found, ~outcomes.found.crowds
    ranks = [found.object_rank[single], found.predicate_rank, found.constrained_rank]
    images = [outcomes.object_images[single], outcomes.images, outcomes.images]
    return Share(np.concatenate(ranks) < k, np.concatenate(images))


@METRICS.register("SGGen+O")
def sggen_plus_objects(outcomes: Outcomes, k: int) -> Share:
    found = outcomes.found
    return Share(found.object_rank < k, outcomes.object_images, among=~found.crowds)


@METRICS.register("SGGen+P")
def sggen_plus_predicates(outcomes: Outcomes, k: int) -> Share:
    return Share(outcomes.found.predicate_rank < k, outcomes.images)


@METRICS.register("SGGen+T")
def sggen_plus_triplets(outcomes: Outcomes, k: int) -> Share:
    return Share(outcomes.found.constrained_rank < k, outcomes.images)


@METRICS.register("ceiling")
def ceiling(outcomes: Outcomes) -> Share:
    detected = outcomes.found.cause > CAUSES.index("end mislabelled")
    return Share(detected, outcomes.images, pooled=outcomes.protocol.pooled)


METRICS.register("wmAP_rel")(lambda outcomes: outcomes.precisions[0])
METRICS.register("wmAP_phr")(lambda outcomes: outcomes.precisions[1])


@METRICS.register("score_wtd")
def open_images_score(outcomes: Outcomes) -> Formula | None:
    if not outcomes.protocol.average_precision:
        return None
    return lambda scores: 0.2 * scores["R@50"] + 0.4 * (scores["wmAP_rel"] + scores["wmAP_phr"])
