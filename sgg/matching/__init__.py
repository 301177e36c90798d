"""Graph matching, for NumPy arrays and torch tensors alike. docs/matching.md is the guide."""

from sgg.matching.alignment import align
from sgg.matching.assignment import hungarian
from sgg.matching.graphs import Graph, GraphAffinity
from sgg.matching.multi_graph import cao, mgm_floyd
from sgg.matching.objects import match_objects, match_one_to_one, match_pairs
from sgg.matching.random_walk import rrwm
from sgg.matching.scores import accuracy, affinity_score, consistency
from sgg.matching.soft_assignment import sinkhorn

__all__ = [
    "Graph",
    "GraphAffinity",
    "accuracy",
    "affinity_score",
    "align",
    "cao",
    "consistency",
    "hungarian",
    "match_objects",
    "match_one_to_one",
    "match_pairs",
    "mgm_floyd",
    "rrwm",
    "sinkhorn",
]
