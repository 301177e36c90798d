"""Saving and loading models, and reading other programs' weights."""

from sgg.checkpoint.storage import Checkpoint

__all__ = ["Checkpoint"]
