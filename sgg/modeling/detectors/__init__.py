"""Where objects come from, under the names that MODEL.DETECTOR.NAME takes."""

from typing import Any

from sgg.config import CfgNode
from sgg.core import InputError
from sgg.core.registry import Registry
from sgg.modeling.detectors.everyday import EverydayDetector
from sgg.modeling.detectors.hub_detector import HubDetector
from sgg.modeling.detectors.interface import Detector
from sgg.modeling.detectors.open_vocabulary import OpenVocabularyDetector
from sgg.modeling.detectors.tuned import TunedDetector
from sgg.modeling.priors import Priors

__all__ = ["DETECTORS", "Detector"]


def require_detectron2() -> None:
    try:
        import detectron2  # noqa: F401
    except ImportError as error:
        raise InputError(
            "an R-CNN needs Detectron2: use ./run, or `conda install -c conda-forge detectron2`"
        ) from error


class _RCNN:
    """Imports Detectron2 only for a model that needs it."""

    @staticmethod
    def from_config(cfg: CfgNode, priors: Priors) -> Detector:
        require_detectron2()
        from sgg.modeling.detectors.rcnn import RCNNDetector

        return RCNNDetector.from_config(cfg, priors)


DETECTORS: Registry[Any] = Registry("detector")
DETECTORS.update(
    rcnn=_RCNN,
    hub=HubDetector,
    open_vocabulary=OpenVocabularyDetector,
    tuned=TunedDetector,
    everyday=EverydayDetector,
    given=Detector,
)
