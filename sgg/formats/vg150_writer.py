"""Writing the VG150 layout, for codebases that read nothing else."""

import io
from collections import Counter
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath

import msgspec
import numpy as np

from sgg.core import GraphSet, InputError
from sgg.core.files import atomic_file
from sgg.core.graph import IGNORE_EXIF, SPLITS
from sgg.core.photo_headers import real_size
from sgg.formats.left_out import header_losses, key_losses, score_losses
from sgg.formats.splits import split_of
from sgg.formats.vg150 import dictionaries_path
from sgg.formats.vg150_arrays import WRITER, was_exported
from sgg.formats.vg150_boxes import from_centres, to_centres
from sgg.formats.visual_genome import IMAGE_DATA, ImageData

ATTRIBUTE_COLUMNS = 10  # what other codebases expect; more are added where an object has more


def write(path: Path, graphs: GraphSet, split: str | None) -> list[str]:
    """Write `path`, its dictionaries and `image_data.json`. `split` is for untagged graphs."""
    import h5py  # slow to import

    listing, dictionaries = path.with_name(IMAGE_DATA), dictionaries_path(path)
    _refuse_to_replace_others(path, [listing, dictionaries])
    folder, entries, splits = path.parent.resolve(), [], []
    attribute_ids: dict[str, int] = {}
    attributes: dict[int, list[int]] = {}
    for index, graph in enumerate(graphs):
        stem = PureWindowsPath(graph.image or graph.id).stem
        image_id = graph.id if graph.id.isdecimal() or "#" in graph.image else stem or str(index)
        numeric = image_id.isdecimal() and str(int(image_id)) == image_id
        size = real_size(graph)
        entries.append(
            ImageData(
                int(image_id) if numeric else image_id,
                *size or (0, 0),
                file_name=graph.image_from(folder),
                graph_id=graph.id if graph.id != image_id else None,
                ignore_exif=graph.ignores_exif,
                box_frame=None if size else graph.extent(),
            )
        )
        splits.append(SPLITS.index(split_of(graph.extras) or split or "train"))
        for row, keys in graph.extras.objects.items():
            if isinstance(names := keys.get("attributes"), list):
                numbers = [attribute_ids.setdefault(str(n), len(attribute_ids) + 1) for n in names]
                attributes[graphs.object_starts[index] + row] = numbers

    sizes = np.array([e.box_frame or (e.width, e.height) for e in entries], dtype=int).reshape(
        -1, 2
    )
    box_sizes = sizes.repeat(graphs.object_counts, axis=0)
    table = np.zeros(
        (len(graphs.boxes), max([ATTRIBUTE_COLUMNS, *map(len, attributes.values())])), int
    )
    for row, numbers in attributes.items():
        table[row, : len(numbers)] = numbers
    arrays = {
        "split": np.array(splits, dtype=np.int32),
        "boxes_1024": to_centres(graphs.boxes, box_sizes, 1024),
        "boxes_512": to_centres(graphs.boxes, box_sizes, 512),
        "labels": graphs.labels[:, None].astype(np.int64) + 1,
        "attributes": table,
        "active_object_mask": np.ones((len(graphs.boxes), 1), dtype=bool),
        "relationships": graphs.end_rows().astype(np.int32),
        "predicates": graphs.relations[:, 2:].astype(np.int64) + 1,
    }
    for kind, starts in ("box", graphs.object_starts), ("rel", graphs.relation_starts):
        for end, rows in ("first", starts[:-1]), ("last", starts[1:] - 1):
            arrays[f"img_to_{end}_{kind}"] = np.where(np.diff(starts) > 0, rows, -1).astype(
                np.int32
            )
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs["writer"] = WRITER
        file.update(arrays)
    contents = {
        path: buffer.getvalue(),
        listing: msgspec.json.encode(entries),
        dictionaries: msgspec.json.encode(_dictionaries(graphs, list(attribute_ids))),
    }
    with ExitStack() as files:  # none appears unless all three could be written
        for target, content in contents.items():
            file = files.enter_context(atomic_file(target))
            file.write(content)
            file.flush()
    moved = np.abs(from_centres(arrays["boxes_1024"], box_sizes, 1024) - graphs.boxes).max(
        initial=0
    )
    return [
        *score_losses(graphs),
        *key_losses(graphs, kept=("split", "attributes", IGNORE_EXIF)),
        *header_losses(graphs),
        *[f"exact boxes (rounded and clipped, by up to {moved:.2g} pixels)"] * bool(moved > 1e-3),
    ]


def _dictionaries(graphs: GraphSet, attributes: list[str]) -> dict[str, object]:
    names = graphs.vocabulary
    content: dict[str, object] = {
        "object_count": Counter(names.objects[label] for label in graphs.labels.tolist()),
        "predicate_count": Counter(names.predicates[p] for p in graphs.relations[:, 2].tolist()),
    }
    for kind, own in (
        ("label", names.objects),
        ("predicate", names.predicates),
        ("attribute", attributes),
    ):
        content[f"idx_to_{kind}"] = dict(enumerate(own, 1))
        content[f"{kind}_to_idx"] = {name: number for number, name in enumerate(own, 1)}
    return content


def _refuse_to_replace_others(path: Path, companions: list[Path]) -> None:
    """The user named only `path`, so its companions may be replaced only if they came with it."""
    if path.exists() and was_exported(path):
        return
    for companion in filter(Path.exists, companions):
        raise InputError(f"{companion}: exists and belongs to other data; write to another folder")
