"""The relation heads, under the names that `--algorithm` takes."""

from sgg.modeling.heads import baseline, grcnn, imp, motifs, msdn, reldn  # noqa: F401
from sgg.modeling.heads.base import RELATION_HEADS, Logits, ProposedGraph, RelationHead

__all__ = ["RELATION_HEADS", "Logits", "ProposedGraph", "RelationHead"]
