"""Joining predictions to the truth by `id`, and refusing files that cannot belong together."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sgg.core import Extras, GraphSet, InputError, SceneGraph
from sgg.core.box_conventions import require_one_convention
from sgg.core.errors import counted
from sgg.core.ragged import starts_of
from sgg.core.validation import (
    box_format_problems,
    refuse_any,
    repeated_ids,
    scored_relations,
    validate,
)
from sgg.core.vocabulary import canonical, lookup
from sgg.evaluation.joining import join_by_id, join_by_photo

CHUNK = 2048  # images worked on at once, which keeps time linear and memory flat
# With fewer predicates than this on either side, sharing none can be an honest miss.
FEW_PREDICATES = 3


def scorable(graphs: Iterable[SceneGraph], name: str) -> GraphSet:
    checked = validate(GraphSet.of(graphs, name))
    checked.require_graphs()
    for index in np.flatnonzero(checked.ids == "").tolist():
        raise InputError(f"{checked.place(index)}: no `id` or `image` to join it by")
    refuse_any(repeated_ids(checked))
    refuse_any(box_format_problems(checked))
    return checked


def scorable_truth(graphs: Iterable[SceneGraph]) -> GraphSet:
    truth = scorable(graphs, "truth")
    refuse_any(scored_relations(truth))
    return truth


def fingerprint(graphs: GraphSet) -> str:
    """Equal for the same objects and relations, whatever their order, spelling, ids or format."""

    def codes(names: Iterable[str]) -> np.ndarray:
        return np.array([zlib.crc32(canonical(name).encode()) for name in names], dtype=np.int64)

    def mixed(*columns: np.ndarray) -> np.ndarray:
        return np.column_stack(columns) @ 1_000_003 ** np.arange(len(columns))  # may wrap around

    corners = np.round(graphs.boxes * 10).astype(np.int64)
    objects = mixed(codes(graphs.vocabulary.objects)[graphs.labels], *corners.T)
    predicates = codes(graphs.vocabulary.predicates)[graphs.relations[:, 2]]
    relations = mixed(predicates, *objects[graphs.end_rows().T])
    return hashlib.sha256(np.sort(np.append(objects, relations)).tobytes()).hexdigest()[:12]


class Pairing:
    """True graphs, each with its prediction.

    Args:
        truth: as `scorable_truth` returns it.
        predictions: as `scorable` returns it.
    """

    def __init__(self, truth: GraphSet, predictions: GraphSet) -> None:
        self.truth, self.predictions = truth, predictions
        self.partners = join_by_id(truth, predictions)
        self.ids_differ = bool((self.partners < 0).all())
        if self.ids_differ:
            self.partners = join_by_photo(truth, predictions)
        self.vocabulary = truth.vocabulary.merged(predictions.vocabulary)
        if (self.partners < 0).all():
            raise self._disjoint("image id", predictions.ids[:3], truth.ids[:3])
        for kind, noun, least in (
            ("objects", "object label", 1),
            ("predicates", "predicate", FEW_PREDICATES),
        ):
            ours, theirs = getattr(predictions.vocabulary, kind), getattr(truth.vocabulary, kind)
            if min(len(ours), len(theirs)) >= least and (lookup(ours, theirs) < 0).all():
                raise self._disjoint(noun, ours[:3], theirs[:3])
        require_one_convention(truth, predictions, self.partners)

    def _disjoint(self, noun: str, ours: Iterable[str], theirs: Iterable[str]) -> InputError:
        return InputError(
            f"{self.predictions.source}: shares no {noun} with {self.truth.source}: "
            f"it has {', '.join(map(repr, ours))} and the truth has {', '.join(map(repr, theirs))}"
        )

    def chunks(self, images: np.ndarray) -> Iterator[tuple[GraphSet, GraphSet]]:
        """These true graphs and their predictions, aligned and in one vocabulary."""
        lines = self.predictions.lines
        for first in range(0, len(images), CHUNK):
            chunk = images[first : first + CHUNK]
            found = self.partners[chunk] >= 0
            predicted = self.predictions.take(self.partners[chunk][found])
            counts = np.zeros((2, len(chunk)), dtype=int)
            counts[:, found] = predicted.object_counts, predicted.relation_counts
            truth = self.truth.take(chunk).with_vocabulary(self.vocabulary)
            yield (
                truth,
                replace(
                    predicted.with_vocabulary(self.vocabulary),
                    ids=truth.ids,
                    images=truth.images,
                    folder=truth.folder,
                    sizes=truth.sizes,
                    extras=partial(self._predicted_extras, chunk),
                    lines=None if lines is None else lines[self.partners[chunk]],
                    object_starts=starts_of(counts[0]),
                    relation_starts=starts_of(counts[1]),
                ),
            )

    def _predicted_extras(self, images: np.ndarray, index: int) -> Extras:
        partner = int(self.partners[images[index]])
        return self.predictions.extras(partner) if partner >= 0 else Extras()

    def notes(self, images: np.ndarray) -> list[str]:
        """What a reader of the scores over `images` should know."""
        joined = self.partners >= 0
        sizes = self.truth.sizes[joined], self.predictions.sizes[self.partners[joined]]
        resized = ((sizes[0] != sizes[1]) & (sizes[0] > 0) & (sizes[1] > 0)).any(axis=1)
        findings = [
            (joined.sum() * self.ids_differ, "image", "joined by photo, as the ids differ"),
            ((~joined[images]).sum(), "image", "with no prediction, scored 0"),
            (
                len(self.truth) - len(images),
                "image",
                "with no true relation, skipped by recall",
            ),
            (len(self.predictions) - joined.sum(), "predicted image", "not in the truth, ignored"),
            (resized.sum(), "image", "whose predictions state another size than the truth"),
        ]
        for noun, names in self._foreign_names():
            listed = ", ".join(map(repr, names[:3])) + ", ..." * (len(names) > 3)
            findings.append((len(names), f"predicted {noun}", f"that the truth lacks: {listed}"))
        return [f"{counted(int(number), noun)} {what}" for number, noun, what in findings if number]

    def _foreign_names(self) -> Iterator[tuple[str, list[str]]]:
        """A name spelt another way, such as "hot_dog", would otherwise cost recall unnoticed."""
        ours, theirs = self.predictions.vocabulary, self.truth.vocabulary
        for noun, names, known, used in (
            ("label", ours.objects, theirs.objects, self.predictions.labels),
            ("predicate", ours.predicates, theirs.predicates, self.predictions.relations[:, 2]),
        ):
            foreign = (lookup(names, known) < 0) & (np.bincount(used, minlength=len(names)) > 0)
            yield noun, sorted(names[index] for index in np.flatnonzero(foreign))
