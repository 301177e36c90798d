"""RelTR's and EGTR's `rel.json`, which holds the relations of the plain COCO files beside it."""

from collections.abc import Collection
from pathlib import Path

import msgspec

from sgg.core import InputError
from sgg.formats.json_text import decode, read_json
from sgg.formats.records import GraphRecord, Index, Name, RelationRecord, is_background
from sgg.formats.splits import split_named

REL_FILE = "rel.json"
Rows = dict[str, list[tuple[Index, Index, int]]]  # by image id


class RelFile:
    """The relations of one COCO file.

    Args:
        coco: that file, whose name tells which split of `rel.json` is its own.
        image_ids: its images, which tell the same where the name does not.
    """

    def __init__(self, coco: Path, image_ids: Collection[str]) -> None:
        self.path = coco.with_name(REL_FILE)
        sections = read_json(self.path, dict[str, msgspec.Raw])
        if "rel_categories" not in sections:
            raise InputError(f"{self.path}: `rel_categories` is missing")
        place = f"{self.path}, `rel_categories`"
        names = enumerate(decode(sections.pop("rel_categories"), list[Name], place))
        self.predicates = {str(n): name for n, name in names if n or not is_background(name)}
        split = split_named(coco.name)
        rows: dict[str, Rows] = {
            key: decode(piece, Rows, f"{self.path}, `{key}`")
            for key, piece in sections.items()
            if split_named(key) and split in (None, split_named(key))
        }
        own = [key for key in rows if split or not rows[key].keys().isdisjoint(image_ids)]
        if len(own) > 1:
            raise InputError(
                f"{coco}: could be `{own[0]}` or `{own[1]}` of {REL_FILE}; name it after its split"
            )
        self.rows = rows[own[0]] if own else {}
        self.dropped = [] if own else [f"{coco}: {REL_FILE} has no relations for this split"]
        for key in self.rows.keys() - image_ids:
            message = f"{self.path}: a relation belongs to image {key}, which is absent"
            self.dropped += [message] * len(self.rows[key])

    def add_relations(self, record: GraphRecord, image_id: str) -> None:
        """Ends are positions among the image's annotations, not their ids."""
        place = f"{self.path}, image {image_id}"
        for subject, target, predicate in self.rows.get(image_id, []):
            if absent := [end for end in (subject, target) if not 0 <= end < len(record.objects)]:
                self.dropped.append(
                    f"{place}: a relation names object {absent[0]}, which is absent"
                )
            elif name := self.predicates.get(str(predicate)):
                record.relations.append(RelationRecord(subject, name, target))
            elif predicate == 0:
                self.dropped.append(f"{place}: a relation's predicate is the background")
            else:
                raise InputError(f"{place}: there is no predicate number {predicate}")
