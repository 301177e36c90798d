"""Scene-graph generation with Graph R-CNN: train, evaluate and draw."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sgg.hooks import DISPLAYS

if TYPE_CHECKING:
    from sgg.core import GraphSet, InputError, SceneGraph, Vocabulary
    from sgg.evaluation import compare, evaluate
    from sgg.formats import read_graphs, register_dataset, write_graphs
    from sgg.inference.predictor import Predictor

__all__ = [
    "GraphSet",
    "InputError",
    "Predictor",
    "SceneGraph",
    "Vocabulary",
    "compare",
    "evaluate",
    "read_graphs",
    "register_dataset",
    "write_graphs",
]

DISPLAYS["text/html"] = lambda graph: import_module("sgg.visualization.notebook").notebook_html(
    graph
)


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command starts without loading NumPy.
    if name == "Predictor":
        return import_module("sgg.inference.predictor").Predictor
    if name in __all__:
        for package in ("core", "formats", "evaluation"):
            module = import_module(f"sgg.{package}")
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module 'sgg' has no attribute {name!r}")
