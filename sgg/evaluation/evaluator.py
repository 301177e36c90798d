"""`evaluate`, `compare` and `recall_ceiling`."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sgg.core import GraphSet, InputError, SceneGraph
from sgg.core.errors import counted
from sgg.core.repeated_objects import with_shared_objects
from sgg.evaluation.metrics import METRICS
from sgg.evaluation.outcomes import CAUSES, Found, Outcomes, find_outcomes
from sgg.evaluation.pairing import Pairing, fingerprint, scorable, scorable_truth
from sgg.evaluation.protocols import NEVER, PROTOCOLS
from sgg.evaluation.report import Comparison, Report
from sgg.evaluation.tally import Scoreboard, Share, Tally, resampled_weights
from sgg.evaluation.training_split import Training, TrainingSplit

TASKS = ("sgdet", "sgcls", "predcls")
MAX_RESAMPLES = 100_000
Graphs = Iterable[SceneGraph]
Scorer = Callable[[np.ndarray, bool], dict[str, np.ndarray]]


def evaluate(
    truth: Graphs,
    predictions: Graphs,
    protocol: str = "motifs",
    *,
    train: Training | None = None,
    ks: Sequence[int] = (20, 50, 100),
    per_pair: int | None = None,
    iou: float = 0.5,
    task: str | None = None,
    resamples: int = 1000,
) -> Report:
    """Score predictions against the truth, joined by `id`.

    Args:
        protocol: a name in `PROTOCOLS`.
        train: the training split's graphs, or a mapping from its (subject, predicate, object) names
            to their counts. It adds zero-shot recall, and head, body and tail. The names without
            counts add only the first.
        ks: how many of each image's triplets are looked at.
        per_pair: how many of an ordered pair's predicates are ranked; by default the protocol's.
        iou: the overlap at which objects match.
        task: only labels the report; by default it is read off the predictions' boxes and labels.
        resamples: for the bootstrap intervals; 0 leaves them out.
    """
    scored = _Scored(scorable_truth(truth), predictions, protocol, train, ks, per_pair, iou, task)
    values, intervals = _estimate(scored.board.scores, len(scored.images), resamples)
    return Report(
        **scored.header(),
        metrics=values,
        intervals=intervals,
        images_without_prediction=int((scored.pairing.partners[scored.images] < 0).sum()),
        predicates=scored.per_predicate(),
        misses=scored.misses(),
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
    per_pair: int | None = None,
    iou: float = 0.5,
    task: str | None = None,
    resamples: int = 1000,
) -> Comparison:
    """B minus A, with intervals from scoring both on the same resampled images."""
    truth = scorable_truth(truth)
    seen: Any = train if train is None or isinstance(train, GraphSet | Mapping) else list(train)
    first, second = (_Scored(truth, x, protocol, seen, ks, per_pair, iou, task) for x in (a, b))

    def differences(weights: np.ndarray, resampled: bool) -> dict[str, np.ndarray]:
        before, after = (side.board.scores(weights, resampled) for side in (first, second))
        return {name: after[name] - before[name] for name in before if name in after}

    images = len(first.images)
    values, intervals = _estimate(differences, images, resamples)
    sides = {"A": first, "B": second}
    header = first.header()
    header["task"] = " against ".join(dict.fromkeys([first.task, second.task]))
    return Comparison(
        **header,
        a=_estimate(first.board.scores, images, 0)[0],
        b=_estimate(second.board.scores, images, 0)[0],
        differences=values,
        intervals=intervals,
        notes=[f"{name}: {note}" for name, s in sides.items() for note in s.notes()],
    )


def recall_ceiling(
    truth: Graphs, detections: Graphs, protocol: str = "motifs", *, iou: float = 0.5
) -> float:
    """The R, in percent, that no relations between these detected objects can beat."""
    return evaluate(truth, detections, protocol, ks=[1], iou=iou, resamples=0).metrics["ceiling"]


class _Scored:
    def __init__(
        self,
        truth: GraphSet,
        predictions: Graphs,
        protocol: str,
        train: Training | None,
        ks: Sequence[int],
        per_pair: int | None,
        iou: float,
        task: str | None,
    ) -> None:
        rules = PROTOCOLS[protocol]
        if task not in (None, *TASKS):
            raise InputError(f"unknown task {task!r}; choose from {', '.join(TASKS)}")
        for name, numbers in ("each K", ks), ("per_pair", [] if per_pair is None else [per_pair]):
            if not (len(ks) and all(1 <= k < NEVER and k == int(k) for k in numbers)):
                raise InputError(
                    f"{name} must be a whole number from 1 to {NEVER - 1:,}, not {numbers}"
                )
        if not 0 < iou <= 1:
            raise InputError(f"the IoU threshold must be above 0 and at most 1, not {iou}")
        self.images = np.flatnonzero(truth.relation_counts)
        if len(self.images) == 0:
            raise InputError(
                f"{truth.source}: no image has a relation, so there is nothing to recall"
            )
        rules = rules if per_pair is None else replace(rules, per_pair=int(per_pair))
        self.protocol, self.ks = protocol, sorted({int(k) for k in ks})
        given = scorable(predictions, "predictions")
        self.pairing = Pairing(truth, with_shared_objects(given))
        self.merged_boxes = len(given.boxes) - len(self.pairing.predictions.boxes)
        training = TrainingSplit.of(train, self.pairing.vocabulary)
        parts, tasks = [], set()
        for true_chunk, chunk in self.pairing.chunks(self.images):
            parts.append(find_outcomes(true_chunk, chunk, rules, iou, self.ks[-1]))
            tasks |= _apparent_task(true_chunk, chunk)
        self.task = task or min(tasks, key=TASKS.index, default="sgdet")
        found = Found(*map(np.concatenate, zip(*parts, strict=True)))
        self.outcomes = Outcomes(found, rules, iou, self.pairing, training)
        results: dict[str, Any] = {}
        for name, metric in METRICS.items():
            if "k" in inspect.signature(metric).parameters:
                results |= {f"{name}@{k}": metric(self.outcomes, k=k) for k in self.ks}
            else:
                results[name] = metric(self.outcomes)
        self.board = Scoreboard(results)

    def notes(self) -> list[str]:
        unrelated = len(self.pairing.predictions.relations) == 0
        merged = f"{counted(self.merged_boxes, 'box')} repeated for each triplet, merged"
        notes = ["The predictions have no `relations`"] * unrelated + [merged] * bool(
            self.merged_boxes
        )
        return self.pairing.notes(self.images) + notes

    def header(self) -> dict[str, Any]:
        outcomes, names = self.outcomes, self.pairing.vocabulary.predicates
        present = np.unique(outcomes.predicates)
        knows_training = outcomes.training.triplets is not None
        return {
            "protocol": self.protocol,
            "task": self.task,
            "images": len(self.images),
            "iou": outcomes.iou,
            "per_pair": outcomes.protocol.per_pair or "all",
            "test_set": fingerprint(self.pairing.truth),
            "zero_shot_triplets": int(outcomes.unseen.sum()) if knows_training else None,
            "groups": {
                group: sorted(names[index] for index in present[members[present]])
                for group, members in outcomes.training.groups.items()
            },
        }

    def per_predicate(self) -> dict[str, dict[str, float]]:
        """Each predicate's count and recalls, the commonest first."""
        tally = Tally(
            {
                name.replace("mR", "R"): share
                for name, share in self.board.results.items()
                if name.startswith(("mR@", "ngmR@")) and isinstance(share, Share)
            }
        )
        names, counts = self.pairing.vocabulary.predicates, np.bincount(self.outcomes.predicates)
        shares = tally.by_group(np.ones((len(self.images), 1)))
        rows = {
            names[group]: {"count": int(counts[group])}
            | dict(zip(tally.names, row[0].tolist(), strict=True))
            for group, row in zip(tally.groups, shares, strict=True)
        }
        return dict(sorted(rows.items(), key=lambda item: (-item[1]["count"], item[0])))

    def misses(self) -> dict[str, dict[str, int]]:
        """At each K, how many true triplets were hit, and how many were missed for each cause."""
        found, table = self.outcomes.found, {}
        for k in self.ks:
            missed = found.rank >= k
            causes = np.bincount(found.cause[missed], minlength=len(CAUSES)).tolist()
            table[f"R@{k}"] = {"hit": int((~missed).sum())} | dict(zip(CAUSES, causes, strict=True))
        return table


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


def _estimate(
    scorer: Scorer, images: int, resamples: int
) -> tuple[dict[str, float], dict[str, list[float]]]:
    """Each value that is defined, and its 95% percentile-bootstrap interval."""
    if not 0 <= resamples <= MAX_RESAMPLES:
        raise InputError(f"resamples must be from 0 to {MAX_RESAMPLES:,}, not {resamples}")
    whole = scorer(np.ones((images, 1)), False)
    values = {name: float(value[0]) for name, value in whole.items() if np.isfinite(value[0])}
    batches = [scorer(weights, True) for weights in resampled_weights(images, resamples)]
    intervals = {}
    for name in values:
        samples = np.concatenate([[], *(batch[name] for batch in batches)])
        if (defined := samples[np.isfinite(samples)]).size:
            intervals[name] = np.percentile(defined, [2.5, 97.5]).round(4).tolist()
    return values, intervals
