"""Graph R-CNN and its parts. Start reading at graph_rcnn.py."""

from sgg.modeling import reweighting  # noqa: F401
from sgg.modeling.build import build_model, load_model
from sgg.modeling.criterion import CRITERIA, Criterion
from sgg.modeling.detectors import DETECTORS, Detector
from sgg.modeling.graph_rcnn import GraphRCNN
from sgg.modeling.priors import Priors
from sgg.modeling.relation.agcn import AGCN
from sgg.modeling.relation.repn import RePN
from sgg.modeling.structures import Batch, Nodes, Sample

__all__ = ["AGCN", "CRITERIA", "DETECTORS", "Batch", "Criterion", "Detector", "GraphRCNN"]
__all__ += ["Nodes", "Priors", "RePN", "Sample", "build_model", "load_model"]
