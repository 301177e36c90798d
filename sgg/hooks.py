"""What the top package lends to the lowest, which may import nothing above itself."""

from collections.abc import Callable
from typing import Any

DISPLAYS: dict[str, Callable[[Any], str]] = {}  # how a notebook shows a graph, by media type
