"""The relation heads, under the names that `--algorithm` takes."""

from sgg.modeling.heads import (  # noqa: F401
    baseline,
    grcnn,
    imp,
    motifs,
    msdn,
    penet,
    reldn,
    transformer,
    vctree,
)
from sgg.modeling.heads.base import RELATION_HEADS, Logits, ProposedGraph, RelationHead

__all__ = ["RELATION_HEADS", "Logits", "ProposedGraph", "RelationHead"]
