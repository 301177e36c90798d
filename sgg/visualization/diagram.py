"""The graph as a Graphviz diagram with labelled edges."""

from itertools import pairwise

import graphviz
import numpy as np

from sgg.core import SceneGraph
from sgg.visualization.style import colour, object_captions, object_marks, shown, with_score

FONT = "Helvetica,Arial,DejaVu Sans,sans-serif"
LONERS_PER_ROW = 4
MAX_EDGES = 40  # GQA has hundreds an image, nearly all "left" or "right", which nobody can read


def _literal(text: str) -> str:
    """Graphviz reads entities, backslash escapes and <...> in labels."""
    return graphviz.escape(text.replace("&", "&amp;"))


def diagram(graph: SceneGraph, max_edges: int | None = None) -> graphviz.Digraph:
    """Pass `graph.confident()` for predictions. A crowded graph keeps its rarer predicates."""
    total, predicates = len(graph.relations), graph.relations[:, 2]
    order = np.lexsort((np.bincount(predicates)[predicates], -graph.relation_scores))
    graph = graph.subgraph(np.arange(len(graph.boxes)), np.sort(order[: max_edges or MAX_EDGES]))
    dot = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "nodesep": "0.35", "ranksep": "0.35", "pad": "0.15"},
        node_attr={"shape": "box", "style": "rounded,filled", "fontname": FONT, "fontsize": "14"},
        edge_attr={"fontname": FONT, "fontsize": "12", "arrowsize": "0.8"},
    )
    if len(graph.relations) < total:
        dot.attr(label=f"{len(graph.relations)} of {total} relations", fontname=FONT)
    elif len(graph.boxes) == 0:
        dot.attr(label="no objects", fontname=FONT)
    marks = object_marks(graph)
    for row, caption in enumerate(object_captions(graph)):
        label = _literal(with_score(caption, graph.scores[row], "\n"))
        dot.node(f"n{row + 1}", label, fillcolor=colour(marks[row]), color="#333333")
    for (subject, target, predicate), score in zip(
        graph.relations, graph.relation_scores, strict=True
    ):
        label = _literal(with_score(shown(graph.vocabulary.predicates[predicate]), score))
        ink = colour(
            marks[subject], brightness=0.5
        )  # shared by an edge and its label, to pair them
        dot.edge(f"n{subject + 1}", f"n{target + 1}", label, color=ink, fontcolor=ink)
    # Unrelated objects go in rows, not one tall column. Graphviz's `pack` would drop edge labels.
    loners = np.setdiff1d(np.arange(len(graph.boxes)), graph.relations[:, :2]) + 1
    for position, (left, right) in enumerate(pairwise(loners), 1):
        if position % LONERS_PER_ROW:
            dot.edge(f"n{left}", f"n{right}", style="invis")
    return dot
