"""The relation heads, under the names that `--algorithm` takes."""

from sgg.modeling.heads.base import RelationHead
from sgg.modeling.heads.grcnn import GraphRCNNHead

RELATION_HEADS: dict[str, type[RelationHead]] = {
    "sg_grcnn": GraphRCNNHead,
}
