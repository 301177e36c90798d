"""Writing Label Studio's tasks, with each graph as a draft, and its labelling configuration."""

import hashlib
import os
import shlex
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import msgspec

from sgg.core import GraphSet, InputError, SceneGraph, Vocabulary
from sgg.core.errors import printable
from sgg.core.files import atomic_file, reading
from sgg.core.graph import locate
from sgg.core.photo_headers import real_size
from sgg.core.validation import refuse_any, scored_relations
from sgg.formats.label_studio import GRAPH_ID, LOCAL_FILES
from sgg.formats.left_out import header_losses, key_losses, score_losses


def write(path: Path, graphs: GraphSet, _split: str | None) -> list[str]:
    refuse_any(scored_relations(graphs))
    root, configuration = photo_folder(graphs).parent, path.with_suffix(".xml")
    if configuration.exists() and not _is_as_written(configuration):
        raise InputError(f"{configuration}: exists and holds other work; choose another --out")
    graph_keys: set[str] = set()
    with atomic_file(configuration) as settings, atomic_file(path) as file:
        settings.write(_signed(_configuration(graphs.vocabulary)))
        for number, graph in enumerate(graphs):
            file.write((b",\n" if number else b"[\n") + msgspec.json.encode(_task(graph, root)))
            graph_keys.update(graph.extras.graph)
        file.write(b"\n]\n")
    return [*score_losses(graphs), *key_losses(graphs, graph_keys), *header_losses(graphs)]


def photo_folder(graphs: GraphSet) -> Path:
    """The one folder that Label Studio must be allowed to show."""
    for index in range(len(graphs)):
        if not os.path.isfile(locate(graphs.folder, graphs.images[index])):
            raise InputError(
                f"{graphs.place(index)}: Label Studio needs its photo, which is not found; "
                "say where the photos are with --images"
            )
    paths = (os.path.abspath(locate(graphs.folder, image)) for image in graphs.images.tolist())
    return Path(os.path.commonpath([os.path.dirname(path) for path in paths]))


def instructions(path: Path, graphs: GraphSet) -> str:
    folder = photo_folder(graphs)
    return (
        "Start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
        f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shlex.quote(str(folder.parent))}\n"
        f"In a new project, paste {path.with_suffix('.xml')} as the labelling configuration, "
        f"add {folder} as a Local files storage without syncing it, and import {path}"
    )


def _task(graph: SceneGraph, root: Path) -> dict[str, Any]:
    if (size := real_size(graph)) is None:
        raise InputError(f"{graph.photo_path}: not an image")
    (width, height), results = size, list[dict[str, Any]]()
    percents = (graph.boxes * 100 / [width, height, width, height]).tolist()
    for row, (label, (x1, y1, x2, y2)) in enumerate(
        zip(graph.label_names(), percents, strict=True)
    ):
        box = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
        results.append(
            {"id": f"box{row}", "type": "rectanglelabels", "from_name": "label", "to_name": "image"}
            | {"original_width": width, "original_height": height, "image_rotation": 0}
            | {"value": box | {"rectanglelabels": [label]}}
        )
    # Label Studio keeps one relation from a box to another, which may have several labels.
    by_ends: dict[tuple[int, int], dict[str, None]] = defaultdict(dict)
    for subject, target, predicate in graph.relations.tolist():
        by_ends[subject, target][graph.vocabulary.predicates[predicate]] = None
    for (subject, target), labels in by_ends.items():
        ends = {"from_id": f"box{subject}", "to_id": f"box{target}", "direction": "right"}
        results.append({"type": "relation", **ends, "labels": list(labels)})
    photo = Path(os.path.relpath(str(graph.photo_path), root)).as_posix()
    data = graph.extras.graph | {"image": f"{LOCAL_FILES}?d={quote(photo)}", GRAPH_ID: graph.id}
    return {"data": data, "predictions": [{"model_version": "draft", "result": results}]}


def _configuration(names: Vocabulary) -> bytes:
    def tags(tag: str, values: tuple[str, ...]) -> list[str]:
        for value in values:
            if value != printable(value) or "$" in value:  # `$name` is a task's variable there
                raise InputError(f"Label Studio cannot show the name {value!r}; rename it")
        return [f"    <{tag} value={quoteattr(value)}/>" for value in values]

    lines = [
        "<View>",
        '  <Image name="image" value="$image" zoomControl="true"/>',
        '  <RectangleLabels name="label" toName="image" canRotate="false">',
        *tags("Label", names.objects),
        "  </RectangleLabels>",
        "  <Relations>",
        *tags("Relation", names.predicates),
        "  </Relations>",
        "</View>\n",
    ]
    return "\n".join(lines).encode()


def _signed(content: bytes) -> bytes:
    return content + f"<!-- {hashlib.sha256(content).hexdigest()[:8]} -->\n".encode()


def _is_as_written(configuration: Path) -> bool:
    """The user named only the tasks, so a file that they made or edited is not replaced."""
    with reading(configuration):
        content = configuration.read_bytes()
    return content == _signed(content.rpartition(b"<!--")[0])
