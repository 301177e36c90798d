"""Reading one set, which may lie in one file, in a file for each image, or in batches."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec

from sgg.core import GraphSet, InputError, SceneGraph
from sgg.core.graph_set import text_column
from sgg.core.validation import validate
from sgg.formats.folders import Part
from sgg.formats.jsonl import encode_graph
from sgg.formats.records import Record, pack_records, plain_record
from sgg.formats.source_file import SourceFile
from sgg.formats.splits import merged, select_split


def read_part(part: Part) -> GraphSet:
    """One of `find_parts`' results, not yet validated, so that `sgg check` can list every fault."""
    if part.batches:
        return _read_batches(part)
    first = part.files[0]
    if len(part.files) > 1:
        graphs = _read_files(part)
    elif isinstance(content := part.format.read(first), GraphSet):
        graphs = content
    else:
        names = part.format.vocabulary and part.format.vocabulary(part.files)
        graphs = pack_records(_records(content, first), first.path, names)
    return select_split(graphs, first.split)


def _read_files(part: Part) -> GraphSet:
    """A file that cannot be read is left out and counted, unless that is so of most."""
    faults: list[str] = []

    def records() -> Iterator[Record]:
        for file in part.files:
            try:
                if not part.format.fits(file):
                    raise file.fault or InputError(f"{file.path}: not in the others' format")
                own = list(_records(part.format.read(file), file))
                for record, _ in own:
                    ends = (end for edge in record.relations for end in (edge.subject, edge.object))
                    if not all(0 <= end < len(record.objects) for end in ends):
                        raise InputError(f"{file.path}: a relation names an object that is absent")
            except InputError as error:
                faults.append(str(error))
            else:
                yield from own

    first = part.files[0].path
    names = part.format.vocabulary and part.format.vocabulary(part.files)
    graphs = pack_records(records(), first, names, faults)
    if len(faults) > len(part.files) / 2:
        raise InputError(f"{faults[0]}; {len(faults)} of {len(part.files)} files cannot be read")
    return replace(graphs, source=str(first.parent))


def _records(lines: Iterable[Any], file: SourceFile) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if isinstance(line, tuple):
            yield line
            continue
        record, extras = plain_record(_as_json(line), f"{file.path}, graph {number}")
        record.id = record.image if record.id is None else record.id
        record.image = record.image and file.photos().locate(record.image)
        yield record, extras


def _as_json(line: object) -> object:
    """A plug-in's graph may be a SceneGraph, or hold tuples, paths and NumPy's values."""
    if isinstance(line, SceneGraph):
        return msgspec.json.decode(encode_graph(line, line.folder))
    return msgspec.to_builtins(
        line, enc_hook=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
    )


def _read_batches(part: Part) -> GraphSet:
    batches = [validate(read_part(batch)) for batch in part.batches]
    ids = [name for graphs in batches for name in set(graphs.ids.tolist())]
    if len(set(ids)) < len(ids):  # as when each batch numbers its images from 1
        folders = (batch.files[0].path.parent.name for batch in part.batches)
        batches = [
            replace(graphs, ids=text_column(f"{folder}/{name}" for name in graphs.ids.tolist()))
            for folder, graphs in zip(folders, batches, strict=True)
        ]
    return merged(chain.from_iterable(batches), batches, str(part.path))
