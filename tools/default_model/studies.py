"""What the default model gains from pixels, and from reading its predicates as text."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sgg import GraphSet, Predictor, SceneGraph, evaluate, read_graphs
from sgg.core.images import load_photo
from sgg.core.tables import Table
from tools.default_model.building import BOXES, trained
from tools.default_model.data import graphs_of_boxes, merged
from tools.default_model.names import PREDICATES

WITHHELD, WITHHELD_STEPS, TEST_GRAPHS = 10, 1000, 400
METRICS = "R@20", "R@50", "mR@20", "mR@50"


def _scores(truths: Sequence[SceneGraph], runs: dict[str, list[SceneGraph]]) -> Table:
    truth, rows = GraphSet.of(truths), [["PredCls", *METRICS]]
    for name, graphs in runs.items():
        report = evaluate(truth, GraphSet.of(graphs), resamples=0)
        rows.append([name, *(f"{report.metrics[metric]:.1f}" for metric in METRICS)])
    print(f"{len(truth):,} images, {len(truth.relations):,} true triplets")
    return Table(rows)


def _only(graph: SceneGraph, predicates: Sequence[str]) -> SceneGraph:
    kept = np.flatnonzero([name in predicates for _, name, _ in graph.triplets()])
    return graph.subgraph(np.arange(len(graph.boxes)), kept)


def with_and_without_pixels(predict: Predictor, graphs: Sequence[SceneGraph]) -> Table:
    """Left and right are left out: GQA derives them from the boxes, for most pairs."""
    unsided = [name for name in PREDICATES if not name.startswith("to the")]
    truths = [replace(_only(merged(graph), unsided), id=graph.id) for graph in graphs]
    truths = [graph for graph in truths if len(graph.relations)]
    runs = {
        "With the photo": [predict.relate(graph, load_photo(graph)) for graph in truths],
        "Names and boxes alone": [predict.relate(graph, None) for graph in truths],
    }
    return _scores(truths, runs)


def withheld_predicates(data: Path, work: Path) -> Table:
    """A run without ten random predicates is asked for just those, on graphs that it never saw."""
    sources = "genome/test.jsonl", "vcoco/instances_vcoco_test.json"
    graphs = [merged(graph) for source in sources for graph in read_graphs(data / source)]
    tested = np.bincount(np.concatenate([graph.relations[:, 2] for graph in graphs])) >= 20
    choices = [PREDICATES[number] for number in np.flatnonzero(tested)]
    withheld = sorted(np.random.default_rng(0).choice(choices, WITHHELD, replace=False).tolist())
    steps = "SOLVER.MAX_ITER", WITHHELD_STEPS
    run = trained(work / "withheld", BOXES, lambda: graphs_of_boxes(data, withheld), *steps)
    truths = [_only(replace(x, id=str(number)), withheld) for number, x in enumerate(graphs)]
    truths = [graph for graph in truths if len(graph.relations)]
    truths = truths[:: max(1, len(truths) // TEST_GRAPHS)]

    reading = Predictor(run, predicates=withheld)
    model: Any = reading.model
    classifier, known = model.head.predicate_classifier, run.metadata["predicates"]
    runs = {"Reading the new phrases": [reading.relate(graph, None) for graph in truths]}
    nearest = (classifier.asked @ classifier.vectors.T).argmax(dim=1)
    print(", ".join(f"{new} ({known[old]})" for new, old in zip(withheld, nearest, strict=True)))
    classifier.asked = classifier.vectors[nearest]
    runs["Each as its nearest known one"] = [reading.relate(graph, None) for graph in truths]
    return _scores(truths, runs)
