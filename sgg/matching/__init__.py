"""Graph matching, for NumPy arrays and torch tensors alike."""

from sgg.matching.assignment import hungarian
from sgg.matching.objects import match_objects, match_one_to_one, match_pairs

__all__ = ["hungarian", "match_objects", "match_one_to_one", "match_pairs"]
