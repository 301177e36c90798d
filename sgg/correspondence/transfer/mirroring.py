"""What names and relations become on an object that faces the other way."""

from dataclasses import replace

import numpy as np

from sgg.core import GraphSet, SceneGraph, Vocabulary
from sgg.core.sides import mirror_predicates
from sgg.core.vocabulary import swap_sides

# An annotation is often a single graph, whose boxes are too few to show which words have a side.
SIDES = (
    ("left", "right"),
    ("west", "east"),
    ("links von", "rechts von"),
    ("links neben", "rechts neben"),
    ("gauche", "droite"),
    ("izquierda", "derecha"),
    ("sinistra", "destra"),
    ("esquerda", "direita"),
    ("左", "右"),
)


def mirrored_name(name: str) -> str:
    return swap_sides(name, SIDES)


def mirrored_names(graph: SceneGraph, source: GraphSet) -> SceneGraph:
    """`graph`, one of `source`, with its names as in a mirror and its boxes where they were.

    A relation is dropped if its predicate has a side and no opposite is known.
    """
    names, partners = source.vocabulary.predicates, mirror_predicates(source).tolist()
    predicates = [
        mirrored_name(name) if partner in (own, -1) else names[partner]
        for own, (name, partner) in enumerate(zip(names, partners, strict=True))
    ]
    holds = [p >= 0 or new != old for p, new, old in zip(partners, predicates, names, strict=True)]
    rows = np.flatnonzero([holds[predicate] for predicate in graph.relations[:, 2]])
    renamed = Vocabulary(tuple(map(mirrored_name, graph.vocabulary.objects)), tuple(predicates))
    return replace(graph, vocabulary=renamed).subgraph(np.arange(len(graph.boxes)), rows)
