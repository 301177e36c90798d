"""Which part of a graph is shown by default, in the pictures, the page and notebooks alike."""

from dataclasses import replace
from typing import Any

import numpy as np

from sgg.core import Extras, SceneGraph
from sgg.mrf.selection import select


def default_rows(
    graph: SceneGraph, price: float = 0, **limits: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the objects and of the relations. The other arguments are `select`'s."""

    def numbered(count: int) -> dict[int, dict[str, int]]:
        return {row: {"row": row} for row in range(count)}

    def rows(kept: dict[int, dict[str, int]]) -> np.ndarray:
        return np.array([keys["row"] for keys in kept.values()], dtype=int)

    # Extras follow their rows into a subgraph, and so tell where each came from.
    tags = Extras({}, numbered(len(graph.boxes)), numbered(len(graph.relations)))
    part = select(replace(graph, extras=tags), price=price, **limits)
    return rows(part.extras.objects), rows(part.extras.relations)
