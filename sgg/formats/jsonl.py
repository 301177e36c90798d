"""The scene-graph file: JSON Lines, one image a line."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sgg.core import Extras, GraphSet, InputError, SceneGraph
from sgg.core.files import StrPath, atomic_file, reading
from sgg.core.graph import NO_SCORE
from sgg.core.graph_set import each_graph
from sgg.core.ragged import owners
from sgg.core.vocabulary import NO_LABEL
from sgg.formats.json_text import decoding, fields_of
from sgg.formats.left_out import header_losses
from sgg.formats.photos import relocated
from sgg.formats.records import GraphRecord, Record, pack_records, plain_record
from sgg.formats.source_file import SourceFile

MAX_LINE_LENGTH = 128 * 2**20
_decode_plain = msgspec.json.Decoder(GraphRecord, strict=False).decode


def recognises(file: SourceFile) -> bool:
    keys = {key.lower() for key in file.keys}
    is_graph = bool(keys & {"id", "image", "objects"}) and not keys & {"annotations", "data"}
    if file.path.suffix.lower() in (".jsonl", ".ndjson"):
        return True
    # Other programs' files of one line have such keys too, but not our objects.
    first = re.match(rb"\[\s*(\{[^{}]*\})", file.fields.get("objects", b""))
    item = fields_of(first[1]) if first else {}
    return file.is_lines and (is_graph or not keys) and ("label" in item or _is_bare_box(item))


def read(file: SourceFile) -> GraphSet:
    graphs = read_jsonl(file.path)
    return graphs if file.request.photos is None else relocated(graphs, file.photos())


def read_jsonl(path: Path) -> GraphSet:
    line_numbers = []

    def records() -> Iterator[Record]:
        with reading(path), path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
                if len(line) == MAX_LINE_LENGTH:
                    raise InputError(f"{path}, line {number}: longer than the limit of 128 MiB")
                if line.isspace():
                    continue
                line_numbers.append(number)
                try:
                    yield _decode_plain(line), None
                except msgspec.DecodeError:
                    yield _decode_with_extras(line, f"{path}, line {number}")

    graphs = replace(pack_records(records(), path), lines=np.array(line_numbers, dtype=int))
    if NO_LABEL in (names := graphs.vocabulary.objects) and len(names) > 1:
        row = np.argmax(graphs.labels == names.index(NO_LABEL))
        place = graphs.place(int(owners(graphs.object_starts)[row]))
        raise InputError(f"{place}: missing required field `label`; label every box, or none")
    return graphs


def _decode_with_extras(line: str, place: str) -> tuple[GraphRecord, Extras]:
    """The slower way, for a line that has further keys or a fault."""
    with decoding(place, line.encode()):
        content = msgspec.json.decode(line, type=dict[str, Any])
    for entry in content["objects"] if isinstance(content.get("objects"), list) else []:
        if _is_bare_box(entry):
            entry["label"] = NO_LABEL
    return plain_record(content, place)


def _is_bare_box(entry: object) -> bool:
    """Any other key may be the label under another name."""
    return isinstance(entry, dict) and entry.keys() <= {"box", "score", "mask", "track", "id"}


def encode_graph(graph: SceneGraph, folder: Path) -> bytes:
    """One line of a file that lies in `folder`."""
    every_score = np.concatenate([graph.scores, graph.relation_scores])
    if not (np.isfinite(graph.boxes).all() and (every_score < np.inf).all()):
        raise InputError(f"graph {graph.id!r}: a box or score is NaN or infinite")
    image = graph.image_from(folder)
    header = {
        "id": graph.id if graph.id != image else "",
        "image": image,
        "width": int(graph.width),
        "height": int(graph.height),
    }
    objects: list[dict[str, Any]] = [
        {"label": label, "box": box}
        for label, box in zip(graph.label_names(), graph.boxes.tolist(), strict=True)
    ]
    relations: list[dict[str, Any]] = [
        {"subject": subject, "predicate": graph.vocabulary.predicates[predicate], "object": target}
        for subject, target, predicate in graph.relations.tolist()
    ]
    for entries, scores, extras in (
        (objects, graph.scores, graph.extras.objects),
        (relations, graph.relation_scores, graph.extras.relations),
    ):
        for entry, score in zip(entries, scores.tolist(), strict=True):
            if score != NO_SCORE:
                entry["score"] = score
        for row, keys in extras.items():
            entries[row] |= keys
    content = {key: value for key, value in header.items() if value}
    body = {"objects": objects, "relations": relations}
    return msgspec.json.encode(content | graph.extras.graph | body) + b"\n"


@contextmanager
def graph_writer(path: StrPath) -> Iterator[Callable[[SceneGraph], object]]:
    """Stream graphs to a file that appears, whole, when the block ends."""
    folder = Path(path).parent.resolve()
    with atomic_file(path) as file:
        yield lambda graph: file.write(encode_graph(graph, folder))


def write_graphs(path: StrPath, graphs: Iterable[SceneGraph]) -> None:
    """Write a scene-graph file. `image` is rewritten so that it still finds the photo."""
    with graph_writer(path) as write:
        for graph in each_graph(graphs, path):
            write(graph)


def write(path: Path, graphs: GraphSet, _split: str | None) -> list[str]:
    write_graphs(path, graphs)
    return header_losses(graphs)
