"""A graph as HTML for a notebook: no script and no file, so that it survives saving and sharing."""

from base64 import b64encode
from contextlib import suppress
from html import escape

from sgg.core import InputError, SceneGraph
from sgg.core.errors import counted
from sgg.core.images import load_photo
from sgg.visualization.diagram import diagram, has_graphviz, legible_relations, run_dot
from sgg.visualization.overlay import overlay
from sgg.visualization.pictures import jpeg
from sgg.visualization.shown import default_rows
from sgg.visualization.style import object_captions, shown, with_score

PANE = "max-width:49%;max-height:520px;background:#fff;border-radius:6px"


def notebook_html(graph: SceneGraph) -> str:
    part, photo = graph.subgraph(*default_rows(graph)), None
    with suppress(InputError):
        photo = load_photo(graph)
    captions, triplets = object_captions(part), _triplets(part)
    left = _image("jpeg", jpeg(overlay(part, photo), 85), ", ".join(captions))
    if has_graphviz():
        right = _image("svg+xml", run_dot(diagram(part).source, "-Tsvg"), "; ".join(triplets))
    else:
        right = f"<ul>{''.join(f'<li>{escape(triplet)}</li>' for triplet in triplets)}</ul>"
    summary = (
        f"{len(part.boxes)} of {counted(len(graph.boxes), 'object')}, "
        f"{len(triplets)} of {counted(len(graph.relations), 'relation')}"
    )
    return (
        '<figure style="margin:0">'
        f'<div style="display:flex;gap:2%;align-items:center">{left}{right}</div>'
        f"<figcaption>{summary}</figcaption></figure>"
    )


def _triplets(graph: SceneGraph) -> list[str]:
    captions, predicates, triplets = object_captions(graph), graph.vocabulary.predicates, []
    for row in legible_relations(graph):
        subject, target, predicate = graph.relations[row]
        triplet = f"{captions[subject]} {shown(predicates[predicate])} {captions[target]}"
        triplets.append(with_score(triplet, graph.relation_scores[row], ", "))
    return triplets


def _image(kind: str, content: bytes, description: str) -> str:
    source = f"data:image/{kind};base64,{b64encode(content).decode()}"
    return f'<img src="{source}" alt="{escape(description)}" style="{PANE}">'
