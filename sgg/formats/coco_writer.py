"""Writing COCO with relations. Every id counts from 1."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from sgg.core import GraphSet
from sgg.core.files import atomic_file
from sgg.core.graph import NO_SCORE
from sgg.formats.photos import known_size

Entries = Iterator[dict[str, Any]]


def write_coco(path: Path, graphs: GraphSet) -> None:
    sections = {
        "images": _images(graphs, path.parent.resolve()),
        "annotations": _annotations(graphs),
        "rel_annotations": _relations(graphs),
        "categories": _categories(graphs.vocabulary.objects),
        "rel_categories": _categories(graphs.vocabulary.predicates),
    }
    with atomic_file(path) as file:
        file.write(b'{"info":{}')
        for key, entries in sections.items():
            file.write(f',\n"{key}":['.encode())
            for number, entry in enumerate(entries):
                file.write((b",\n" if number else b"\n") + msgspec.json.encode(entry))
            file.write(b"]")
        file.write(b"}\n")


def _categories(names: tuple[str, ...]) -> Entries:
    return ({"id": number, "name": name} for number, name in enumerate(names, 1))


def _scored(score: float) -> dict[str, float]:
    return {} if score == NO_SCORE else {"score": float(score)}


def _images(graphs: GraphSet, folder: Path) -> Entries:
    for number, graph in enumerate(graphs, 1):
        (width, height), image = known_size(graph), graph.image_from(folder)
        entry = {"id": number, "file_name": image, "width": width, "height": height}
        yield graph.extras.graph | entry | ({} if graph.id == image else {"graph_id": graph.id})


def _annotations(graphs: GraphSet) -> Entries:
    for index, graph in enumerate(graphs):
        for row, (x1, y1, x2, y2) in enumerate(graph.boxes.tolist()):
            others = dict(graph.extras.objects.get(row, {}))
            if "mask" in others:
                others["segmentation"] = others.pop("mask")
            width, height = round(x2 - x1, 9), round(y2 - y1, 9)
            yield (
                {"iscrowd": 0}
                | others
                | _scored(graph.scores[row])
                | {
                    "id": int(graphs.object_starts[index]) + row + 1,
                    "image_id": index + 1,
                    "category_id": int(graph.labels[row]) + 1,
                    "bbox": [x1, y1, width, height],
                    "area": round(width * height, 4),
                }
            )


def _relations(graphs: GraphSet) -> Entries:
    for index, graph in enumerate(graphs):
        first_object = int(graphs.object_starts[index]) + 1
        for row, (subject, target, predicate) in enumerate(graph.relations.tolist()):
            yield (
                graph.extras.relations.get(row, {})
                | _scored(graph.relation_scores[row])
                | {
                    "id": int(graphs.relation_starts[index]) + row + 1,
                    "image_id": index + 1,
                    "subject_id": first_object + subject,
                    "object_id": first_object + target,
                    "predicate_id": predicate + 1,
                }
            )
