"""The graph as a Graphviz diagram with labelled edges."""

import graphviz
import numpy as np

from sgg.core import SceneGraph
from sgg.visualization.style import colour, object_captions, shown, with_score

FONT = "Helvetica,Arial,DejaVu Sans,sans-serif"
CROWDED = 80  # `dot` takes minutes to lay out several hundred labelled edges; `sfdp` does not


def _literal(text: str) -> str:
    """Graphviz reads entities, backslash escapes and <...> in labels."""
    return graphviz.escape(text.replace("&", "&amp;"))


def diagram(graph: SceneGraph) -> graphviz.Digraph:
    """Everything in `graph`; pass `graph.confident()` for predictions."""
    dot = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "nodesep": "0.25", "ranksep": "0.35", "pad": "0.15"},
        node_attr={"shape": "box", "style": "rounded,filled", "fontname": FONT, "fontsize": "14"},
        edge_attr={"fontname": FONT, "fontsize": "12", "color": "#555555", "arrowsize": "0.8"},
    )
    if len(graph.relations) > CROWDED:
        dot.attr(layout="sfdp", overlap="scale")
    elif len(graph.boxes) == 0:
        dot.attr(label="no objects", fontname=FONT)
    if len(graph.relations) == 0 or len(np.unique(graph.relations[:, :2])) < len(graph.boxes) - 2:
        dot.attr(pack="12", packmode="node")  # unrelated objects would otherwise form a tall column
    for row, caption in enumerate(object_captions(graph)):
        label = _literal(with_score(caption, graph.scores[row], "\n"))
        dot.node(f"n{row + 1}", label, fillcolor=colour(row), color="#333333")
    for (subject, target, predicate), score in zip(
        graph.relations, graph.relation_scores, strict=True
    ):
        label = _literal(with_score(shown(graph.vocabulary.predicates[predicate]), score))
        dot.edge(f"n{subject + 1}", f"n{target + 1}", label)
    return dot
