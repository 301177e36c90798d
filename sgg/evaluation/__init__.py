"""Scoring any model's scene graphs. docs/evaluation.md defines the metrics and protocols."""

from sgg.evaluation.detection import detection_report
from sgg.evaluation.evaluator import compare, evaluate
from sgg.evaluation.report import Comparison, Report

__all__ = ["Comparison", "Report", "compare", "detection_report", "evaluate"]
