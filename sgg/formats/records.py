"""A graph as the scene-graph file spells it, and the packing of such records into columns."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from sgg.core import Extras, GraphSet, InputError, Vocabulary
from sgg.core.graph import NO_SCORE
from sgg.core.graph_set import PackedExtras, text_column
from sgg.core.misplaced_keys import refuse_misplaced
from sgg.core.ragged import starts_of
from sgg.formats.json_text import convert

Name = Annotated[str, msgspec.Meta(min_length=1)]
Index = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
Length = Annotated[float, msgspec.Meta(ge=0, lt=2**31)]
Box = tuple[float, float, float, float]


class ObjectRecord(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """An entry of a line's `objects`."""

    label: Name
    box: Box
    score: float | None = None


class RelationRecord(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """An entry of a line's `relations`. Its ends are positions in `objects`."""

    subject: Index
    predicate: Name
    object: Index
    score: float | None = None


class GraphRecord(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """One line of a scene-graph file."""

    id: str | int | None = None
    image: str | None = None
    width: Length | None = None
    height: Length | None = None
    objects: list[ObjectRecord] = []
    relations: list[RelationRecord] = []


Record = tuple[GraphRecord, Extras | None]


def plain_record(line: Any, place: str) -> tuple[GraphRecord, Extras]:
    """A decoded line of the scene-graph file as a record and its further keys."""

    def pop_unknown(entry: Any, kind: type[msgspec.Struct]) -> dict[str, Any]:
        if not isinstance(entry, dict):
            return {}  # reported, with its position, by the conversion below
        fields = kind.__struct_fields__
        unknown = {key: entry.pop(key) for key in list(entry) if key not in fields}
        for key in unknown:
            if (meant := key.strip().lower()) in fields and meant not in entry:
                raise InputError(f"{place}: the key {key!r} must be written {meant!r}")
        return unknown

    def pop_by_row(key: str, kind: type[msgspec.Struct]) -> dict[int, dict[str, Any]]:
        entries = line[key] if isinstance(line.get(key), list) else []
        return {
            row: keys for row, entry in enumerate(entries) if (keys := pop_unknown(entry, kind))
        }

    extras = Extras(
        pop_unknown(line, GraphRecord),
        pop_by_row("objects", ObjectRecord),
        pop_by_row("relations", RelationRecord),
    )
    if not line:
        raise InputError(f"{place}: not a scene graph: it has no `id`, `image` or `objects`")
    record: GraphRecord = convert(line, GraphRecord, place)
    require_nothing_misplaced(record, extras, place)
    return record, extras


def require_nothing_misplaced(
    record: GraphRecord, extras: Extras, place: str, relations_key: str = "relations"
) -> None:
    if not record.objects:
        refuse_misplaced(extras.graph, "objects", "`objects`", place)
    if not record.relations:
        for others in extras.graph, *extras.objects.values():
            refuse_misplaced(others, "relations", f"`{relations_key}`", place)
    elif record.relations[0].score is None:
        refuse_misplaced(extras.graph, "scores", "each entry's `score`", place)
    for noun, entries, by_row in (
        ("object", record.objects, extras.objects),
        ("relation", record.relations, extras.relations),
    ):
        for row, others in by_row.items():
            if entries[row].score is None:
                refuse_misplaced(others, f"{noun} score", "`score`", f"{place}, {noun} {row}")


def pack_records(
    records: Iterable[Record],
    source: Path,
    vocabulary: Vocabulary | None = None,
    dropped: Iterable[str] = (),
) -> GraphSet:
    """Turn a stream of records into columns. Without a `vocabulary`, names are sorted.

    `dropped` is read last, so the stream may add to it.
    """
    object_ids: dict[str, int] = defaultdict(count().__next__)
    predicate_ids: dict[str, int] = defaultdict(count().__next__)
    ids, images, sizes, object_counts, relation_counts = [], [], [], [], []
    boxes, scores, relation_scores = array("d"), array("d"), array("d")
    labels, subjects, objects, predicates = array("i"), array("i"), array("i"), array("i")
    extras = PackedExtras()
    for record, record_extras in records:
        images.append(record.image or "")
        ids.append(images[-1] if record.id in (None, "") else str(record.id))
        sizes.append((round(record.width or 0), round(record.height or 0)))
        nodes, edges = record.objects, record.relations
        object_counts.append(len(nodes))
        boxes.fromlist(list(chain.from_iterable([node.box for node in nodes])))
        labels.fromlist([object_ids[node.label] for node in nodes])
        scores.fromlist([NO_SCORE if node.score is None else node.score for node in nodes])
        relation_counts.append(len(edges))
        subjects.fromlist([edge.subject for edge in edges])
        objects.fromlist([edge.object for edge in edges])
        predicates.fromlist([predicate_ids[edge.predicate] for edge in edges])
        relation_scores.fromlist([NO_SCORE if edge.score is None else edge.score for edge in edges])
        extras.append(record_extras)
    graphs = GraphSet(
        vocabulary=Vocabulary(tuple(object_ids), tuple(predicate_ids)),
        ids=text_column(ids),
        images=text_column(images),
        sizes=np.array(sizes, dtype=int).reshape(-1, 2),
        object_starts=starts_of(object_counts),
        boxes=np.asarray(boxes).reshape(-1, 4),
        labels=np.asarray(labels),
        scores=np.asarray(scores),
        relation_starts=starts_of(relation_counts),
        relations=np.column_stack([subjects, objects, predicates]),
        relation_scores=np.asarray(relation_scores),
        extras=extras,
        folder=source.parent.resolve(),
        source=str(source),
        dropped=tuple(dropped),
    )
    return graphs.with_vocabulary(
        vocabulary or Vocabulary(tuple(sorted(object_ids)), tuple(sorted(predicate_ids)))
    )


def from_xywh(x: float, y: float, width: float, height: float) -> Box:
    return x, y, round(x + width, 9), round(y + height, 9)  # so that 0.1 + 0.2 is 0.3


def name_of(names: Mapping[Any, str], number: object, noun: str, place: object) -> str:
    if number not in names:
        raise InputError(f"{place}: there is no {noun} number {number}")
    return names[number]


def attribute_extras(attributes: Iterable[list[str] | None]) -> Extras:
    """Each object's attribute names as extras."""
    return Extras(objects={row: {"attributes": own} for row, own in enumerate(attributes) if own})


def is_background(name: str) -> bool:
    return name.strip("_ ").lower() == "background"
