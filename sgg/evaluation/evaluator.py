"""`evaluate` and `compare`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from sgg.core import GraphSet, InputError, SceneGraph, Vocabulary
from sgg.core.validation import validate
from sgg.core.vocabulary import lookup
from sgg.evaluation.metrics import Metrics
from sgg.evaluation.outcomes import NEVER, Outcomes, find_outcomes
from sgg.evaluation.pairing import Pairing, scorable
from sgg.evaluation.protocols import PROTOCOLS
from sgg.evaluation.report import Comparison, Report
from sgg.evaluation.tally import resampled_weights

TASKS = ("sgdet", "sgcls", "predcls")
MAX_RESAMPLES = 100_000
Graphs = Iterable[SceneGraph]
Training = Graphs | Iterable[tuple[str, str, str]]
Scorer = Callable[[np.ndarray], dict[str, np.ndarray]]


def evaluate(
    truth: Graphs,
    predictions: Graphs,
    protocol: str = "motifs",
    *,
    train: Training | None = None,
    ks: Sequence[int] = (20, 50, 100),
    iou: float = 0.5,
    task: str | None = None,
    resamples: int = 1000,
) -> Report:
    """Score predictions against the truth, joined by `id`.

    `train`, the training split's graphs or its (subject, predicate, object) names, adds zero-shot
    recall. `task` only labels the report; by default it is read off the predictions' boxes and
    labels. `resamples=0` leaves out the bootstrap intervals.
    """
    scored = _Scored(scorable(truth, "truth"), predictions, protocol, train, ks, iou, task)
    values, intervals = _estimate(scored.metrics.scores, len(scored.images), resamples)
    return Report(
        **scored.header(),
        metrics=values,
        intervals=intervals,
        images_without_prediction=int((scored.pairing.partners[scored.images] < 0).sum()),
        predicates=scored.metrics.per_predicate(scored.pairing.vocabulary.predicates),
        misses=scored.metrics.misses(),
        notes=scored.notes(),
    )


def compare(
    truth: Graphs,
    a: Graphs,
    b: Graphs,
    protocol: str = "motifs",
    *,
    train: Training | None = None,
    ks: Sequence[int] = (20, 50, 100),
    iou: float = 0.5,
    task: str | None = None,
    resamples: int = 1000,
) -> Comparison:
    """B minus A, with intervals from scoring both on the same resampled images."""
    truth = scorable(truth, "truth")
    seen: Any = train if train is None or isinstance(train, GraphSet) else list(train)
    first, second = (_Scored(truth, side, protocol, seen, ks, iou, task) for side in (a, b))

    def differences(weights: np.ndarray) -> dict[str, np.ndarray]:
        before, after = first.metrics.scores(weights), second.metrics.scores(weights)
        return {name: after[name] - before[name] for name in before}

    images = len(first.images)
    values, intervals = _estimate(differences, images, resamples)
    sides = {"A": first, "B": second}
    header = first.header()
    header["task"] = " against ".join(dict.fromkeys([first.task, second.task]))
    return Comparison(
        **header,
        a=_estimate(first.metrics.scores, images, 0)[0],
        b=_estimate(second.metrics.scores, images, 0)[0],
        differences=values,
        intervals=intervals,
        notes=[f"{name}: {note}" for name, s in sides.items() for note in s.notes()],
    )


class _Scored:
    def __init__(
        self,
        truth: GraphSet,
        predictions: Graphs,
        protocol: str,
        train: Training | None,
        ks: Sequence[int],
        iou: float,
        task: str | None,
    ) -> None:
        if protocol not in PROTOCOLS:
            raise InputError(f"unknown protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
        if task not in (None, *TASKS):
            raise InputError(f"unknown task {task!r}; choose from {', '.join(TASKS)}")
        if not (len(ks) and all(1 <= k < NEVER and k == int(k) for k in ks)):
            raise InputError(f"each K must be a whole number from 1 to {NEVER - 1:,}, not {ks}")
        if not 0 < iou <= 1:
            raise InputError(f"the IoU threshold must be above 0 and at most 1, not {iou}")
        self.images = np.flatnonzero(truth.relation_counts)
        if len(self.images) == 0:
            raise InputError(
                f"{truth.source}: no image has a relation, so there is nothing to recall"
            )
        self.pairing = Pairing(truth, scorable(predictions, "predictions"))
        rules, parts, tasks = PROTOCOLS[protocol], [], set()
        for true_chunk, chunk in self.pairing.chunks(self.images):
            parts.append(find_outcomes(true_chunk, chunk, rules, iou, max(ks)))
            tasks |= _apparent_task(true_chunk, chunk)
        self.protocol, self.iou = protocol, iou
        self.task = task or min(tasks, key=TASKS.index, default="sgdet")
        outcomes = Outcomes(*map(np.concatenate, zip(*parts, strict=True)))
        seen = None if train is None else _seen_triplets(train, self.pairing.vocabulary)
        self.metrics = Metrics(outcomes, sorted({int(k) for k in ks}), rules.pooled, seen)

    def notes(self) -> list[str]:
        unrelated = len(self.pairing.predictions.relations) == 0
        return self.pairing.notes(self.images) + ["The predictions have no `relations`"] * unrelated

    def header(self) -> dict[str, Any]:
        return {
            "protocol": self.protocol,
            "task": self.task,
            "images": len(self.images),
            "iou": self.iou,
        }


def _apparent_task(truth: GraphSet, predicted: GraphSet) -> set[str]:
    """Predictions that repeat the true boxes were given them, and likewise the labels."""
    answered = predicted.object_counts > 0
    if not answered.any():
        return set()
    rows = answered.repeat(truth.object_counts)
    same_counts = np.array_equal(predicted.object_counts[answered], truth.object_counts[answered])
    if not same_counts or np.abs(predicted.boxes - truth.boxes[rows]).max() > 0.1:
        return {"sgdet"}
    certain = np.isin(predicted.scores, [1, -np.inf]).all()
    return {"predcls" if certain and (predicted.labels == truth.labels[rows]).all() else "sgcls"}


def _seen_triplets(train: Training, vocabulary: Vocabulary) -> np.ndarray:
    items: Any = train if isinstance(train, GraphSet) else list(train)
    if len(items) == 0:
        raise InputError(f"{getattr(items, 'source', 'train')}: holds no graph")
    if isinstance(items[0], SceneGraph):
        graphs = validate(GraphSet.of(items, "train"))
        if (lookup(graphs.vocabulary.objects, vocabulary.objects) < 0).all():
            raise InputError(f"{graphs.source}: shares no object label with the truth")
        return graphs.with_vocabulary(vocabulary).label_triplets()
    subjects, predicates, objects = zip(*items, strict=True)
    ends = [lookup(names, vocabulary.objects) for names in (subjects, objects)]
    triplets = np.column_stack([*ends, lookup(predicates, vocabulary.predicates)])
    return triplets[(triplets >= 0).all(axis=1)]


def _estimate(
    scorer: Scorer, images: int, resamples: int
) -> tuple[dict[str, float], dict[str, list[float]]]:
    """Each value, and its 95% percentile-bootstrap interval."""
    if not 0 <= resamples <= MAX_RESAMPLES:
        raise InputError(f"resamples must be from 0 to {MAX_RESAMPLES:,}, not {resamples}")
    values = {name: float(value[0]) for name, value in scorer(np.ones((images, 1))).items()}
    batches = [scorer(weights) for weights in resampled_weights(images, resamples)]
    intervals = {}
    for name in values:
        samples = np.concatenate([[], *(batch[name] for batch in batches)])
        if (defined := samples[~np.isnan(samples)]).size:
            intervals[name] = np.percentile(defined, [2.5, 97.5]).round(4).tolist()
    return values, intervals
