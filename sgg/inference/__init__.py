"""From photos to graphs: `Predictor`, the `predict` command and the shipped weights."""

from pathlib import Path

DEFAULT_WEIGHTS = Path(__file__).with_name("default_model.pth")
DEFAULT_DETECTOR = "facebook/detr-resnet-50"
