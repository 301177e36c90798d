"""Scoring any model's scene graphs. docs/evaluation.md defines the metrics and protocols."""

from sgg.evaluation.detection import detection_report
from sgg.evaluation.evaluator import compare, evaluate, recall_ceiling
from sgg.evaluation.metrics import METRICS
from sgg.evaluation.outcomes import Outcomes
from sgg.evaluation.protocols import PROTOCOLS, Protocol
from sgg.evaluation.report import Comparison, Report
from sgg.evaluation.tally import Share

__all__ = [
    "METRICS",
    "PROTOCOLS",
    "Comparison",
    "Outcomes",
    "Protocol",
    "Report",
    "Share",
    "compare",
    "detection_report",
    "evaluate",
    "recall_ceiling",
]
