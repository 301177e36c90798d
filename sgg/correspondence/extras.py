"""The libraries of the `correspondence` extra."""

from importlib import import_module
from typing import Any

from sgg.core import InputError


def optional(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs `{module}`, which cannot be imported: "
            'use ./run, or `pip install ".[correspondence]"` in a clone'
        ) from error


def opencv() -> Any:
    return optional("cv2", "training a correspondence model")
