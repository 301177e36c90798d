"""Graphviz's placing of a scene's nodes and edges, which the page draws for itself."""

import json
import re
from typing import Any
from unicodedata import east_asian_width

import numpy as np

from sgg.core.graph import NO_SCORE
from sgg.visualization.diagram import legible_relations, loner_links, run_dot
from sgg.visualization.scene import Scene
from sgg.visualization.style import object_captions, shown, with_score

MIDDLE_EDGES = 12  # beyond the default part
NODE_FONT, EDGE_FONT = 14, 13  # as in page.css
POINTS_PER_INCH = 72
Layout = dict[str, Any]


def layouts(scene: Scene, max_edges: int | None) -> list[Layout]:
    """From the default part to everything. One large layout would leave the few edges tiny."""
    nodes, edges = _statements(scene)
    sources = []
    for objects, relations in _parts(scene, max_edges):
        links = loner_links(objects, scene.graph.relations[relations])
        sources += [
            'digraph {rankdir=LR nodesep=0.2 ranksep=0.2 node [shape=box fixedsize=true label=""]',
            *(nodes[row] for row in objects),
            *(edges[row] for row in relations),
            *(f"{left} -> {right} [style=invis]" for left, right in links),
            "}",
        ]
    # One process lays out them all: starting it costs more than a layout.
    documents = re.split(rb"(?m)^(?=\{)", run_dot("\n".join(sources), "-Tjson0"))[1:]
    return [_geometry(json.loads(document)) for document in documents]


def _statements(scene: Scene) -> tuple[list[str], list[str]]:
    """DOT for each node and edge, with blanks for text: loading fonts would double the time."""
    graph, nodes, edges = scene.graph, [], []
    for row, caption in enumerate(object_captions(graph)):
        missed = row >= scene.predicted_objects
        width = (_width(caption, NODE_FONT) + 14) / POINTS_PER_INCH
        height = 0.48 if missed or graph.scores[row] != NO_SCORE else 0.36
        nodes.append(f"{row} [width={width:.2f} height={height}]")
    for row, (subject, target, predicate) in enumerate(graph.relations.tolist()):
        text = with_score(shown(graph.vocabulary.predicates[predicate]), graph.relation_scores[row])
        width = _width("+ " * bool(scene.marks[row]) + text, EDGE_FONT) + 4
        blank = f'<td width="{width}" height="{EDGE_FONT + 3}"></td>'
        label = f'<table border="0" cellspacing="0"><tr>{blank}</tr></table>'
        edges.append(f"{subject} -> {target} [id={row} label=<{label}>]")
    return nodes, edges


def _width(text: str, font_size: int) -> int:
    """An estimate, since the reader's browser picks the font."""
    return round(font_size * sum(1 if east_asian_width(letter) in "WF" else 0.5 for letter in text))


def _parts(scene: Scene, max_edges: int | None) -> list[tuple[np.ndarray, np.ndarray]]:
    graph, everything = scene.graph, np.arange(len(scene.graph.boxes))

    def legible(rows: np.ndarray) -> np.ndarray:
        return rows[legible_relations(graph.subgraph(everything, rows), max_edges)]

    missed = np.array(list(scene.causes), dtype=int)
    usual = np.append(legible(np.arange(scene.default_relations)), legible(missed))
    spare = np.arange(scene.default_relations, len(graph.relations) - len(missed))
    parts = {}
    for extra, objects in (
        (0, scene.default_objects),
        (MIDDLE_EDGES, scene.default_objects),
        (len(spare), scene.predicted_objects),
    ):
        relations = np.append(usual, spare[:extra])
        nodes = np.union1d(np.arange(objects), graph.relations[relations, :2])
        parts[len(nodes), len(relations)] = nodes, relations
    return list(parts.values())


def _geometry(document: dict[str, Any]) -> Layout:
    """By the scene's rows: nodes as x, y, width, height; edges as label, arrow's tip, curve."""

    def points(text: str) -> list[int]:
        pairs = (pair.split(",")[-2:] for pair in text.split())
        return [number for x, y in pairs for number in (round(float(x)), -round(float(y)))]

    nodes = {
        node["name"]: points(node["pos"])
        + [round(POINTS_PER_INCH * float(node[side])) for side in ("width", "height")]
        for node in document.get("objects", ())
    }
    edges = {
        edge["id"]: points(f"{edge['lp']} {edge['pos']}")
        for edge in document.get("edges", ())
        if edge.get("id") and edge.get("lp") and edge.get("pos")
    }
    return {"nodes": nodes, "edges": edges}
