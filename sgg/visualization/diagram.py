"""The graph as a Graphviz diagram with labelled edges."""

import shutil
import subprocess
from itertools import pairwise

import graphviz
import numpy as np

from sgg.core import InputError, SceneGraph
from sgg.visualization.style import colour, object_captions, object_marks, shown, with_score

FONT = "Helvetica,Arial,DejaVu Sans,sans-serif"
LONERS_PER_ROW = 4
MAX_EDGES = 40  # GQA has hundreds an image, nearly all "left" or "right", which nobody can read
NO_GRAPHVIZ = (
    "diagrams need Graphviz's `dot` program: use ./run, or install it with "
    "`conda install -c conda-forge graphviz` or your system's package manager"
)


def _literal(text: str) -> str:
    """Graphviz reads entities, backslash escapes and <...> in labels."""
    return graphviz.escape(text.replace("&", "&amp;"))


def legible_relations(graph: SceneGraph, max_edges: int | None = None) -> np.ndarray:
    """The rows that a diagram has room for: the best and, among equals, the rarer predicates."""
    predicates = graph.relations[:, 2]
    order = np.lexsort((np.bincount(predicates)[predicates], -graph.relation_scores))
    return np.sort(order[: max_edges or MAX_EDGES])


def diagram(graph: SceneGraph, max_edges: int | None = None) -> graphviz.Digraph:
    """Pass `graph.confident()` for predictions. A crowded graph keeps its rarer predicates."""
    total = len(graph.relations)
    graph = graph.subgraph(np.arange(len(graph.boxes)), legible_relations(graph, max_edges))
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
    for row, (subject, target, predicate) in enumerate(graph.relations.tolist()):
        name = shown(graph.vocabulary.predicates[predicate])
        label = _literal(with_score(name, graph.relation_scores[row]))
        ink = colour(marks[subject], brightness=0.5)  # pairs an edge with its label
        ends = f"n{subject + 1}", f"n{target + 1}"
        dot.edge(*ends, label, color=ink, fontcolor=ink)
    for left, right in loner_links(np.arange(len(graph.boxes)), graph.relations):
        dot.edge(f"n{left + 1}", f"n{right + 1}", style="invis")
    return dot


def loner_links(objects: np.ndarray, relations: np.ndarray) -> list[tuple[int, int]]:
    """Invisible edges that put unrelated objects in rows. Graphviz's `pack` drops edge labels."""
    links = pairwise(np.setdiff1d(objects, relations[:, :2]).tolist())
    return [link for position, link in enumerate(links, 1) if position % LONERS_PER_ROW]


def has_graphviz() -> bool:
    return shutil.which("dot") is not None


def require_graphviz() -> None:
    if not has_graphviz():
        raise InputError(NO_GRAPHVIZ)


def run_dot(source: str, *options: str) -> bytes:
    result = subprocess.run(["dot", *options], input=source.encode(), capture_output=True)
    if result.returncode:
        raise InputError(
            f"Graphviz failed: {' '.join(result.stderr.decode(errors='replace').split())}"
        )
    return result.stdout
