"""Writing COCO with relations. Ids that came from COCO stay, and others count from 1."""

from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from sgg.core import GraphSet, SceneGraph
from sgg.core.errors import counted
from sgg.core.files import atomic_file
from sgg.core.graph import NO_SCORE
from sgg.core.masks import with_encoded_masks
from sgg.core.photo_headers import real_size
from sgg.core.vocabulary import lookup
from sgg.formats.coco import COCO_ID, OWN_INFO, box_area, mask_of
from sgg.formats.left_out import quoted
from sgg.formats.photos import Photos

Entries = Iterator[dict[str, Any]]


def write(path: Path, graphs: GraphSet, _split: str | None) -> list[str]:
    writer = _Writer(graphs, path.parent.resolve())
    sections: dict[str, Iterable[Any]] = {
        "images": writer.images(),
        "annotations": writer.annotations(),
        "rel_annotations": writer.relations(),
        "categories": writer.categories,
        "rel_categories": writer.rel_categories,
    }
    header = {key: value for key, value in graphs.header.items() if key not in sections}
    with atomic_file(path) as file:
        file.write(msgspec.json.encode({"info": {} if writer.has_ids else OWN_INFO} | header)[:-1])
        for key, entries in sections.items():
            file.write(f',\n"{key}":['.encode())
            for number, entry in enumerate(entries):
                file.write((b",\n" if number else b"\n") + msgspec.json.encode(entry))
            file.write(b"]")
        file.write(b"}\n")
    return writer.losses()


class _Writer:
    def __init__(self, graphs: GraphSet, folder: Path) -> None:
        self.graphs, self.folder, self.photos = graphs, folder, Photos(folder, "")
        self.renumbered, self.overridden = 0, set[str]()
        images, objects, relations = list[Any](), list[Any](), list[Any]()
        for index, extras in enumerate(map(graphs.extras, range(len(graphs)))):
            images.append(extras.graph.get(COCO_ID))
            for ids, by_row, starts in (
                (objects, extras.objects, graphs.object_starts),
                (relations, extras.relations, graphs.relation_starts),
            ):
                rows = range(starts[index + 1] - starts[index])
                ids += [by_row.get(row, {}).get(COCO_ID) for row in rows]
        self.has_ids = any(known is not None for known in images)
        self.image_ids, self.object_ids = self._unique(images), self._unique(objects)
        self.relation_ids = self._unique(relations)
        names = graphs.vocabulary
        self.categories, self.class_ids = self._categories("categories", names.objects)
        self.rel_categories, self.predicate_ids = self._categories(
            "rel_categories", names.predicates
        )

    def losses(self) -> list[str]:
        repeated = [f"{counted(self.renumbered, 'id')} used twice"] * bool(self.renumbered)
        keys = f"the keys {quoted(sorted(self.overridden))}, which COCO uses itself"
        return repeated + [keys] * bool(self.overridden)

    def _unique(self, known: list[Any]) -> list[Any]:
        """The known ids, with new ones for those that are missing or repeated."""
        fresh = count(max((n for n in known if isinstance(n, int)), default=0) + 1)
        ids, seen = [], set()
        for number in known:
            is_usable = isinstance(number, int | str) and number not in seen
            self.renumbered += number is not None and not is_usable
            ids.append(number if is_usable else next(fresh))
            seen.add(ids[-1])
        return ids

    def _categories(self, key: str, names: tuple[str, ...]) -> tuple[list[Any], list[Any]]:
        """The section, and each name's id. An entry that was read keeps its id and its keys."""
        given = [entry for entry in self.graphs.header.get(key, []) if isinstance(entry, dict)]
        given_names = [entry["name"] for entry in given]
        entries = [
            given[position] if position >= 0 else {"id": None, "name": name}
            for name, position in zip(names, lookup(names, given_names).tolist(), strict=True)
        ]
        ids = self._unique([entry["id"] for entry in entries])
        return [entry | {"id": number} for entry, number in zip(entries, ids, strict=True)], ids

    def _entry(self, others: dict[str, Any], own: dict[str, Any], score: float) -> dict[str, Any]:
        own |= {} if score == NO_SCORE else {"score": float(score)}
        self.overridden |= others.keys() & own.keys()
        return own | {key: others[key] for key in others if key not in own and key != COCO_ID}

    def _file_name(self, graph: SceneGraph, index: int) -> str:
        """The name that COCO gave, if it still finds the photo or if nothing does."""
        image = graph.image_from(self.folder)
        if COCO_ID not in graph.extras.graph or not image:
            return image
        keeps = not self.graphs.has_photo(index) or self.photos.find(graph.id) == image
        return graph.id if keeps else image

    def images(self) -> Entries:
        for index, graph in enumerate(self.graphs):
            entry = {"id": self.image_ids[index], "file_name": self._file_name(graph, index)}
            if size := real_size(graph):
                entry["width"], entry["height"] = size
            if graph.id != (entry["file_name"] or str(entry["id"])):
                entry["graph_id"] = graph.id
            yield self._entry(graph.extras.graph, entry, NO_SCORE)

    def annotations(self) -> Entries:
        ids = iter(self.object_ids)
        for image_id, graph in zip(
            self.image_ids, map(with_encoded_masks, self.graphs), strict=True
        ):
            for row, (x1, y1, x2, y2) in enumerate(graph.boxes.tolist()):
                box = [x1, y1, round(x2 - x1, 9), round(y2 - y1, 9)]
                others = {"area": box_area(box), "iscrowd": 0} | graph.extras.objects.get(row, {})
                mask, size = others.pop("mask", None), (graph.width, graph.height)
                # Polygons are written as they came, unless the mask has changed since.
                if mask and (0 in size or mask != mask_of(others.get("segmentation"), size, "")):
                    others["segmentation"] = mask
                category = self.class_ids[graph.labels[row]]
                own = {"id": next(ids), "image_id": image_id, "category_id": category, "bbox": box}
                yield self._entry(others, own, graph.scores[row])

    def relations(self) -> Entries:
        ids = iter(self.relation_ids)
        for index, graph in enumerate(self.graphs):
            first_object = self.graphs.object_starts[index]
            for row, (subject, target, predicate) in enumerate(graph.relations.tolist()):
                own = {
                    "id": next(ids),
                    "image_id": self.image_ids[index],
                    "subject_id": self.object_ids[first_object + subject],
                    "object_id": self.object_ids[first_object + target],
                    "predicate_id": self.predicate_ids[predicate],
                }
                others = graph.extras.relations.get(row, {})
                yield self._entry(others, own, graph.relation_scores[row])
