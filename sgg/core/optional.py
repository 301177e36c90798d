"""Libraries that only some features need."""

from importlib import import_module
from typing import Any

from sgg.core.errors import InputError


def import_optional(module: str, purpose: str, extra: str) -> Any:
    """`extra` is the one in pyproject.toml that installs the module."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs `{module}`, which cannot be imported: "
            f'use ./run, or `pip install ".[{extra}]"` in a clone'
        ) from error
