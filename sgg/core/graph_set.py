"""Many scene graphs, stored by column so that they load quickly and forked workers share them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, overload

import msgspec
import numpy as np

from sgg.core.errors import InputError, counted
from sgg.core.graph import NO_SCORE, Extras, SceneGraph, locate, split_row
from sgg.core.misplaced_keys import without_scores
from sgg.core.ragged import kept_starts, owners, ranges, starts_of
from sgg.core.vocabulary import Vocabulary, lookup

ExtrasSource = Callable[[int], Extras]


def text_column(values: Iterable[str]) -> np.ndarray:
    return np.array(list(values), dtype=np.dtypes.StringDType())


def each_graph(graphs: Iterable[SceneGraph], name: object) -> Iterator[SceneGraph]:
    """Iterate over what a caller gave as graphs, refusing anything else."""
    if isinstance(graphs, str | os.PathLike):
        raise InputError(f"{name}: expected graphs, not a path; read it with `read_graphs`")
    if not isinstance(graphs, Iterable):
        raise InputError(f"{name}: expected a list of graphs, not one {type(graphs).__name__}")
    for graph in graphs:
        if not isinstance(graph, SceneGraph):
            raise InputError(f"{name}: expected a SceneGraph, not {type(graph).__name__}")
        yield graph


class PackedExtras:
    """Every graph's extras in one buffer, which costs no Python object per graph."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.starts = [0]

    def append(self, extras: Extras | None) -> None:
        if extras is not None and (extras.graph or extras.objects or extras.relations):
            self.buffer += msgspec.json.encode(extras)
        self.starts.append(len(self.buffer))

    def __call__(self, index: int) -> Extras:
        packed = self.buffer[self.starts[index] : self.starts[index + 1]]
        return msgspec.json.decode(packed, type=Extras) if packed else Extras()


@dataclass(frozen=True)
class _SelectedExtras:
    source: ExtrasSource
    indices: np.ndarray

    def __call__(self, index: int) -> Extras:
        return self.source(int(self.indices[index]))


@dataclass(frozen=True)
class _FilteredExtras:
    source: ExtrasSource
    object_starts: np.ndarray
    objects: np.ndarray
    relation_starts: np.ndarray
    relations: np.ndarray

    def __call__(self, index: int) -> Extras:
        objects = self.objects[slice(*self.object_starts[index : index + 2])]
        relations = self.relations[slice(*self.relation_starts[index : index + 2])]
        return self.source(index).select(np.flatnonzero(objects), np.flatnonzero(relations))


@dataclass(frozen=True, eq=False, repr=False)
class GraphSet(Sequence[SceneGraph]):
    """A sequence of SceneGraphs. The columns are SceneGraph's arrays, end to end."""

    vocabulary: Vocabulary
    ids: np.ndarray  # [graphs]
    images: np.ndarray  # [graphs]
    sizes: np.ndarray  # [graphs, 2] width, height
    object_starts: np.ndarray  # [graphs + 1]
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    relation_starts: np.ndarray  # [graphs + 1]
    relations: np.ndarray  # subject and object count from their own graph's first object
    relation_scores: np.ndarray
    extras: ExtrasSource
    folder: Path = Path()
    source: str = "graphs"  # what messages call this set
    lines: np.ndarray | None = None  # [graphs] line numbers, for formats that have them
    dropped: tuple[str, ...] = ()  # what the reader had to leave out, each with its place
    cautions: tuple[str, ...] = ()  # what else a user should know of the reading, likewise
    header: dict[str, Any] = field(default_factory=dict)  # of the whole set, as COCO's `licenses`

    @classmethod
    def of(cls, graphs: Iterable[SceneGraph], source: str = "graphs") -> "GraphSet":
        """Gather any graphs, whatever their vocabularies and folders."""
        if isinstance(graphs, GraphSet):
            return graphs
        items = list(each_graph(graphs, source))
        vocabularies = {id(graph.vocabulary): graph.vocabulary for graph in items}
        shared = Vocabulary(
            tuple(dict.fromkeys(name for own in vocabularies.values() for name in own.objects)),
            tuple(dict.fromkeys(name for own in vocabularies.values() for name in own.predicates)),
        )
        ids = {
            key: (lookup(own.objects, shared.objects), lookup(own.predicates, shared.predicates))
            for key, own in vocabularies.items()
        }
        labels, relations, extras = [], [], PackedExtras()
        for index, graph in enumerate(items):
            object_ids, predicate_ids = ids[id(graph.vocabulary)]
            for used, known in (graph.labels, object_ids), (graph.relations[:, 2], predicate_ids):
                if used.size and not 0 <= used.min() <= used.max() < len(known):
                    raise InputError(f"{source}, graph {index}: a label is outside its vocabulary")
            labels.append(object_ids[graph.labels])
            ends, predicates = graph.relations[:, :2], graph.relations[:, 2]
            relations.append(np.column_stack([ends, predicate_ids[predicates]]))
            extras.append(graph.extras)
        folder = items[0].folder if items else Path()
        return cls(
            vocabulary=shared,
            ids=text_column(graph.id for graph in items),
            images=text_column(graph.image_from(folder) for graph in items),
            sizes=np.array([(graph.width, graph.height) for graph in items], int).reshape(-1, 2),
            object_starts=starts_of([len(graph.boxes) for graph in items]),
            boxes=np.concatenate([np.empty((0, 4)), *(graph.boxes for graph in items)]),
            labels=np.concatenate([np.empty(0, np.int32), *labels]),
            scores=np.concatenate([[], *(graph.scores for graph in items)]),
            relation_starts=starts_of([len(graph.relations) for graph in items]),
            relations=np.concatenate([np.empty((0, 3), np.int32), *relations]),
            relation_scores=np.concatenate([[], *(graph.relation_scores for graph in items)]),
            extras=extras,
            folder=folder,
            source=source,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"GraphSet({self.source!r}, {len(self)} graphs)"

    @overload
    def __getitem__(self, index: int) -> SceneGraph: ...
    @overload
    def __getitem__(self, index: slice) -> "GraphSet": ...
    def __getitem__(self, index: int | slice) -> "SceneGraph | GraphSet":
        if isinstance(index, slice):
            return self.take(np.arange(len(self))[index])
        index = range(len(self))[index]
        objects = slice(*self.object_starts[index : index + 2])
        relations = slice(*self.relation_starts[index : index + 2])
        width, height = self.sizes[index].tolist()
        return SceneGraph(
            vocabulary=self.vocabulary,
            boxes=self.boxes[objects],
            labels=self.labels[objects],
            relations=self.relations[relations],
            scores=self.scores[objects],
            relation_scores=self.relation_scores[relations],
            id=self.ids[index],
            image=self.images[index],
            folder=self.folder,
            width=width,
            height=height,
            extras=self.extras(index),
        )

    def place(self, index: int) -> str:
        """Where a graph is, for messages."""
        if self.lines is not None:
            return f"{self.source}, line {self.lines[index]}"
        return f"{self.source}, image {self.ids[index] or int(index)!r}"

    def require_graphs(self) -> None:
        if len(self) == 0:
            raise InputError(f"{self.source}: holds no graph")

    def census(self) -> str:
        classes, predicates = len(np.unique(self.labels)), len(np.unique(self.relations[:, 2]))
        return (
            f"{counted(len(self), 'image')}, "
            f"{counted(len(self.boxes), 'object')} of {counted(classes, 'class')}, "
            f"{counted(len(self.relations), 'relation')} of {counted(predicates, 'predicate')}"
        )

    def has_photo(self, index: int) -> bool:
        image = self.images[index]
        return bool(image) and os.path.isfile(split_row(locate(self.folder, image))[0])

    @property
    def object_counts(self) -> np.ndarray:
        return np.diff(self.object_starts)

    @property
    def relation_counts(self) -> np.ndarray:
        return np.diff(self.relation_starts)

    def crowds(self) -> np.ndarray:
        """A mask of the boxes that hold a crowd (`iscrowd`), not one object."""
        mask = np.zeros(len(self.boxes), dtype=bool)
        for index, start in enumerate(self.object_starts[:-1].tolist()):
            for row, keys in self.extras(index).objects.items():
                mask[start + row] = keys.get("iscrowd") in (1, "1")
        return mask

    def end_rows(self) -> np.ndarray:
        """[relations, 2]: each relation's subject and object as rows of `boxes`."""
        first_objects = np.repeat(self.object_starts[:-1], self.relation_counts)
        return self.relations[:, :2] + first_objects[:, None]

    def label_triplets(self) -> np.ndarray:
        """[relations, 3]: subject label, object label, predicate."""
        return np.column_stack([self.labels[self.end_rows()], self.relations[:, 2]])

    def take(self, indices: np.ndarray) -> "GraphSet":
        """The graphs at `indices`, in that order."""
        object_counts = self.object_starts[indices + 1] - self.object_starts[indices]
        relation_counts = self.relation_starts[indices + 1] - self.relation_starts[indices]
        objects = ranges(self.object_starts[indices], object_counts)
        relations = ranges(self.relation_starts[indices], relation_counts)
        return replace(
            self,
            ids=self.ids[indices],
            images=self.images[indices],
            sizes=self.sizes[indices],
            object_starts=starts_of(object_counts),
            boxes=self.boxes[objects],
            labels=self.labels[objects],
            scores=self.scores[objects],
            relation_starts=starts_of(relation_counts),
            relations=self.relations[relations],
            relation_scores=self.relation_scores[relations],
            extras=_SelectedExtras(self.extras, indices),
            lines=None if self.lines is None else self.lines[indices],
        )

    def without_relations(self) -> "GraphSet":
        """Only the objects. Unlike `filtered`, this takes a set whose relations dangle."""
        return replace(
            self,
            relation_starts=np.zeros_like(self.relation_starts),
            relations=self.relations[:0],
            relation_scores=self.relation_scores[:0],
        )

    def filtered(
        self, objects: np.ndarray | None = None, relations: np.ndarray | None = None
    ) -> "GraphSet":
        """The rows inside these masks. A relation that loses an end goes too."""
        if objects is None:
            objects = np.ones(len(self.boxes), dtype=bool)
        ends = self.end_rows()
        keep = objects[ends].all(axis=1)
        if relations is not None:
            keep &= relations
        object_starts = kept_starts(self.object_starts, objects)
        new_row = np.cumsum(objects) - 1 - object_starts[owners(self.object_starts)]
        kept = np.column_stack([new_row[ends[keep]], self.relations[keep, 2]])
        return replace(
            self,
            object_starts=object_starts,
            boxes=self.boxes[objects],
            labels=self.labels[objects],
            scores=self.scores[objects],
            relation_starts=kept_starts(self.relation_starts, keep),
            relations=kept.astype(np.int32),
            relation_scores=self.relation_scores[keep],
            extras=_FilteredExtras(
                self.extras, self.object_starts, objects, self.relation_starts, keep
            ),
        )

    def confident(self) -> "GraphSet":
        """What `SceneGraph.confident` shows of each graph, without scores: a draft of the truth."""
        parts = (graph.confident() for graph in self)
        drafts = (replace(part, extras=without_scores(part.extras)) for part in parts)
        shown = GraphSet.of(drafts, self.source)
        return replace(
            shown,
            scores=np.full(len(shown.scores), NO_SCORE),
            relation_scores=np.full(len(shown.relations), NO_SCORE),
            lines=self.lines,
            dropped=self.dropped,
            cautions=self.cautions,
            header=self.header,
        )

    def commonest(self, classes: int | None = None, predicates: int | None = None) -> "GraphSet":
        """Only the commonest classes and, among their relations, the commonest predicates."""

        def top(names: tuple[str, ...], used: np.ndarray, number: int | None) -> tuple[str, ...]:
            order = np.argsort(-np.bincount(used, minlength=len(names)), kind="stable")
            return tuple(names[index] for index in np.sort(order[:number]))

        names = self.vocabulary.merged()
        graphs = self.with_vocabulary(names)
        names = replace(names, objects=top(names.objects, graphs.labels, classes))
        graphs = graphs.with_vocabulary(names)
        names = replace(names, predicates=top(names.predicates, graphs.relations[:, 2], predicates))
        return graphs.with_vocabulary(names)

    def with_vocabulary(self, vocabulary: Vocabulary) -> "GraphSet":
        """The same graphs numbered by `vocabulary`, without the entries it has no name for."""
        if vocabulary == self.vocabulary:
            return self
        labels = lookup(self.vocabulary.objects, vocabulary.objects)[self.labels]
        predicates = lookup(self.vocabulary.predicates, vocabulary.predicates)[self.relations[:, 2]]
        relations = np.column_stack([self.relations[:, :2], predicates])
        renumbered = replace(self, vocabulary=vocabulary, labels=labels, relations=relations)
        if (labels < 0).any() or (predicates < 0).any():
            return renumbered.filtered(labels >= 0, predicates >= 0)
        return renumbered
