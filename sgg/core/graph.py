"""One image's scene graph."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sgg.core.boxes import pairwise_iou
from sgg.core.columns import as_rows, require_positions
from sgg.core.errors import InputError
from sgg.core.ragged import first_occurrences, ranking
from sgg.core.vocabulary import Vocabulary
from sgg.hooks import DISPLAYS

# Ranks after every real score, and leaves NaN to mean that something went wrong.
NO_SCORE = -np.inf
DOUBLE_IOU = 0.8
SPLITS = ("train", "val", "test")
IGNORE_EXIF = "ignore_exif"  # the key of a graph whose boxes are in the photo's stored pixels


def locate(folder: Path | str, image: str) -> str:
    return os.path.join(folder, image.replace("\\", "/"))  # annotators on Windows write backslashes


def split_row(path: str) -> tuple[str, int | None]:
    """`imdb_1024.h5#7` names row 7 of a file of packed images; any other path, a whole file."""
    file, _, row = path.rpartition("#")
    return (file, int(row)) if file.endswith(".h5") and row.isdecimal() else (path, None)


class Extras(msgspec.Struct, omit_defaults=True):
    """Keys beyond the arrays (`mask`, `attributes`, `track`, the user's own), by row number."""

    graph: dict[str, Any] = {}
    objects: dict[int, dict[str, Any]] = {}
    relations: dict[int, dict[str, Any]] = {}

    def select(self, objects: np.ndarray, relations: np.ndarray) -> "Extras":
        def renumber(by_row: dict[int, Any], rows: np.ndarray) -> dict[int, Any]:
            return {new: by_row[old] for new, old in enumerate(rows.tolist()) if old in by_row}

        return Extras(
            self.graph, renumber(self.objects, objects), renumber(self.relations, relations)
        )


@dataclass(eq=False)
class SceneGraph:
    """Objects and relations as arrays. An absent score is NO_SCORE, and an unknown size is 0."""

    vocabulary: Vocabulary
    boxes: np.ndarray  # [n, 4] x1, y1, x2, y2 in pixels of the upright photo
    labels: np.ndarray  # [n] positions in vocabulary.objects
    relations: np.ndarray  # [r, 3] subject row, object row, position in vocabulary.predicates
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))  # [n]
    relation_scores: np.ndarray = field(default_factory=lambda: np.empty(0))  # [r]
    id: str = ""
    image: str = ""  # as written in the file, so relative to `folder`
    folder: Path = Path()
    width: int = 0
    height: int = 0
    extras: Extras = field(default_factory=Extras)

    def __post_init__(self) -> None:
        try:
            self._settle_header()
            self._settle_arrays()
        except InputError as error:
            raise InputError(f"graph {self.id!r}: {error}" if self.id else str(error)) from None

    def _settle_header(self) -> None:
        for name, kinds, wanted in (
            ("vocabulary", Vocabulary, "a Vocabulary"),
            ("extras", Extras, "an sgg.core.Extras"),
            ("image", (str, os.PathLike), "a path"),
            ("folder", (str, os.PathLike), "a path"),
        ):
            if not isinstance(value := getattr(self, name), kinds):
                raise InputError(f"`{name}` must be {wanted}, not {type(value).__name__}")
        self.image = os.fspath(self.image)
        self.folder = self.folder if isinstance(self.folder, Path) else Path(self.folder)
        self.id = self.image if self.id in ("", None) else str(self.id)
        size = as_rows([self.width or 0, self.height or 0], "width` and `height", rows=2).tolist()
        if not all(0 <= side < 2**31 for side in size):
            raise InputError(f"`width` and `height` must be numbers of pixels, not {size}")
        self.width, self.height = map(round, size)

    def _settle_arrays(self) -> None:
        def scores_or_absent(name: str, rows: int) -> np.ndarray:
            if (given := getattr(self, name)) is None or len(as_rows(given, name)) == 0:
                return np.full(rows, NO_SCORE)
            return as_rows(given, name, rows=rows).astype(np.float64, copy=False)

        self.boxes = as_rows(self.boxes, "boxes", 4).astype(np.float64, copy=False)
        labels = as_rows(self.labels, "labels", rows=len(self.boxes))
        relations = as_rows(self.relations, "relations", 3)
        names = self.vocabulary
        require_positions(labels, "label", len(names.objects), "classes in the vocabulary")
        require_positions(relations[:, :2], "subject or object", len(labels), "objects")
        require_positions(
            relations[:, 2], "predicate", len(names.predicates), "predicates in the vocabulary"
        )
        self.labels = labels.astype(np.int32, copy=False)
        self.relations = relations.astype(np.int32, copy=False)
        self.scores = scores_or_absent("scores", len(labels))
        self.relation_scores = scores_or_absent("relation_scores", len(relations))

    def __repr__(self) -> str:
        return (
            f"SceneGraph({self.id!r}, {len(self.boxes)} objects, {len(self.relations)} relations)"
        )

    def _repr_html_(self) -> str:
        return DISPLAYS["text/html"](self)

    @property
    def photo_path(self) -> Path | None:
        return Path(locate(self.folder, self.image)) if self.image else None

    @property
    def ignores_exif(self) -> bool:
        return bool(self.extras.graph.get(IGNORE_EXIF))

    def photo_extras(self) -> Extras:
        """The keys that any other graph of this photo, such as a prediction, must have too."""
        return Extras({IGNORE_EXIF: True} if self.ignores_exif else {})

    def image_from(self, folder: Path) -> str:
        """`image` as a file in `folder` would have to write it."""
        path = self.photo_path
        if (
            path is None
            or folder == self.folder
            or "://" in self.image
            or os.path.isabs(self.image)
        ):
            return self.image
        return os.path.relpath(path, folder)

    def mask_size(self) -> tuple[int, int] | None:
        """The image's width and height, if a mask states them."""
        for keys in self.extras.objects.values():
            match keys.get("mask"):
                case {"size": [int(height), int(width)]} if (
                    height > 0 and 0 < width < 2**28 / height
                ):
                    return width, height
        return None

    def extent(self) -> tuple[int, int]:
        """The image's size as far as the objects tell: a mask's, or the least that holds them."""
        width, height = np.ceil(self.boxes[:, 2:].max(axis=0, initial=1)).tolist()
        return self.mask_size() or (int(width), int(height))

    def label_names(self) -> list[str]:
        return [self.vocabulary.objects[label] for label in self.labels]

    def triplets(self) -> list[tuple[str, str, str]]:
        """Each relation as (subject, predicate, object) names."""
        names, predicates = self.label_names(), self.vocabulary.predicates
        return [(names[s], predicates[p], names[o]) for s, o, p in self.relations.tolist()]

    def subgraph(self, objects: np.ndarray, relations: np.ndarray) -> "SceneGraph":
        """The given rows, in the given order. A relation that loses an end is dropped."""
        new_row = np.full(len(self.boxes), -1)
        new_row[objects] = np.arange(len(objects))
        relations = relations[(new_row[self.relations[relations, :2]] >= 0).all(axis=1)]
        kept = self.relations[relations]
        return replace(
            self,
            boxes=self.boxes[objects],
            labels=self.labels[objects],
            scores=self.scores[objects],
            relations=np.column_stack([new_row[kept[:, :2]], kept[:, 2]]),
            relation_scores=self.relation_scores[relations],
            extras=self.extras.select(objects, relations),
        )

    def score_floor(self) -> float:
        """Below this a relation is a guess. Scores run lower on harder data, so it is relative."""
        return max(0.05, self.relation_scores.max(initial=0) / 4)

    def confident(
        self,
        *,
        min_object_score: float = 0.5,
        min_score: float | None = None,
        max_relations: int = 12,
    ) -> "SceneGraph":
        """The part worth showing: sure objects, and the best relation between any two objects.

        A shown relation brings its ends along. Entries without a score are all kept, once each.
        `min_score` defaults to `score_floor()`.
        """
        # Detectors give one thing two labels in two almost equal boxes; show the likelier.
        outscored = self.scores[:, None] < self.scores
        doubles = ((pairwise_iou(self.boxes, self.boxes) > DOUBLE_IOU) & outscored).any(axis=1)
        doubles &= self.scores != NO_SCORE
        order = ranking(self.relation_scores, np.array([0, len(self.relations)]))
        order = order[~doubles[self.relations[order, :2]].any(axis=1)]
        ends = np.sort(self.relations[order, :2], axis=1)
        scores = self.relation_scores[order]
        if min_score is None:
            min_score = self.score_floor()
        best = order[first_occurrences(*ends.T) & (scores >= min_score)][:max_relations]
        unscored = order[first_occurrences(*self.relations[order].T) & (scores == NO_SCORE)]
        relations = np.concatenate([best, unscored])
        shown = (self.scores >= min_object_score) | (self.scores == NO_SCORE)
        shown[self.relations[relations, :2]] = True
        return self.subgraph(np.flatnonzero(shown & ~doubles), relations)
