"""Repeat-factor sampling (Gupta, Dollár, Girshick, CVPR 2019), by predicate."""

import numpy as np

from sgg.core import GraphSet
from sgg.core.ragged import first_occurrences, owners


def repeat_factors(graphs: GraphSet, threshold: float) -> np.ndarray | None:
    """[graphs]: how often an epoch shows each: √(threshold / f), and at least once.

    f is the share of the images that have the image's rarest predicate. A threshold of 0
    repeats nothing, and gives None.
    """
    if not threshold:
        return None
    images, predicates = owners(graphs.relation_starts), graphs.relations[:, 2]
    shares = np.bincount(predicates, first_occurrences(images, predicates)) / len(graphs)
    factors = np.ones(len(graphs))
    np.maximum.at(factors, images, np.sqrt(threshold / shares[predicates]))
    return factors


def repeated(order: np.ndarray, factors: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """An epoch of the items in `order`, each factor rounded at random. All epochs are as long."""
    ends = factors[order].cumsum()
    places = (np.arange(round(ends[-1])) + random.random()) * ends[-1] / round(ends[-1])
    return random.permutation(order[np.searchsorted(ends, places)])
