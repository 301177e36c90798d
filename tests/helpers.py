"""What the tests share."""

import contextlib
import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from sgg import SceneGraph, Vocabulary
from sgg.cli import main

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not SHARED.is_dir(), reason=f"no real data in {SHARED}")
NAMES = Vocabulary(("cat", "dog", "mat"), ("by", "on", "under"))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def sgg(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Outcome(status, out.getvalue(), err.getvalue())


def succeeds(*arguments):
    outcome = sgg(*arguments)
    assert (outcome.status, outcome.err) == (0, ""), outcome.err or outcome.out
    return outcome.out


def refused(*arguments):
    """The one line that the command fails with."""
    outcome = sgg(*arguments)
    assert outcome.status == 2, outcome
    assert outcome.err.startswith("error: ") and outcome.err.count("\n") == 1, outcome.err
    return outcome.err


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def record(name, objects, relations=(), **keys):
    """A line of a scene-graph file, from (label, box[, score]) and (s, predicate, o[, score])."""
    return {
        "id": name,
        **keys,
        "objects": [dict(zip(("label", "box", "score"), o, strict=False)) for o in objects],
        "relations": [
            dict(zip(("subject", "predicate", "object", "score"), r, strict=False))
            for r in relations
        ],
    }


def random_boxes(random, count, side=100):
    corners = random.uniform(0, side * 0.6, (count, 2))
    return np.hstack([corners, corners + random.uniform(side * 0.1, side * 0.4, (count, 2))])


def random_graph(random, name, objects=5, relations=6):
    return SceneGraph(
        NAMES,
        boxes=random_boxes(random, objects),
        labels=random.integers(3, size=objects),
        relations=random.integers([max(objects, 1)] * 2 + [3], size=(relations, 3)),
        id=name,
        width=100,
        height=100,
    )


def noisy_prediction(random, truth):
    """Near-copies of the true objects, with scores that often tie and are sometimes absent."""
    rows = random.integers(len(truth.boxes), size=random.integers(1, 7))
    relabelled = random.random(len(rows)) < 0.25
    count = random.integers(0, 25)

    def scores(number):
        return random.choice([0.2, 0.4, 0.6, 0.8, -np.inf], number)

    return SceneGraph(
        NAMES,
        boxes=truth.boxes[rows] + random.uniform(-3, 3, (len(rows), 4)),
        labels=np.where(relabelled, random.integers(3, size=len(rows)), truth.labels[rows]),
        relations=random.integers([len(rows), len(rows), 3], size=(count, 3)),
        scores=scores(len(rows)),
        relation_scores=scores(count),
        id=truth.id,
    )


def random_case(seed, images=30):
    random = np.random.default_rng(seed)
    truths = [
        random_graph(random, str(i), random.integers(1, 6), random.integers(0, 8))
        for i in range(images)
    ]
    for truth in truths[::3]:  # overlapping true boxes, as Visual Genome has
        truth.boxes[-1] = truth.boxes[0] + random.uniform(-2, 2, 4)
    return truths, [noisy_prediction(random, truth) for truth in truths]
