"""The relation heads, under the names that `--algorithm` takes."""

from sgg.modeling.heads.base import RelationHead
from sgg.modeling.heads.baseline import BaselineHead
from sgg.modeling.heads.grcnn import GraphRCNNHead
from sgg.modeling.heads.imp import IMPHead
from sgg.modeling.heads.motifs import MotifsHead
from sgg.modeling.heads.msdn import MSDNHead
from sgg.modeling.heads.reldn import RelDNHead

RELATION_HEADS: dict[str, type[RelationHead]] = {
    "sg_baseline": BaselineHead,
    "sg_imp": IMPHead,
    "sg_msdn": MSDNHead,
    "sg_reldn": RelDNHead,
    "sg_motifs": MotifsHead,
    "sg_grcnn": GraphRCNNHead,
}
