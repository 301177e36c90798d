"""Train the model that `sgg predict` ships with, and measure it. See docs/model-card.md.

    python -m tools.default_model train      # writes sgg/inference/default_model.pth
    python -m tools.default_model compare    # with a closed vocabulary
    python -m tools.default_model withhold   # on classes that a run never saw

Finished runs in --work are used again.
"""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from detectron2.data import MetadataCatalog

from sgg import GraphSet, Predictor, SceneGraph, evaluate, write_graphs
from sgg.checkpoint import Checkpoint
from sgg.cli import main as sgg
from sgg.core.tables import Table
from sgg.core.vocabulary import distinct, lookup
from sgg.inference import DEFAULT_DETECTOR, DEFAULT_WEIGHTS
from sgg.modeling.build import label_ids, load_model
from sgg.modeling.detectors.hub_detector import HubDetector
from tools.default_model.data import merged, training_graphs

OPEN, CLOSED = "configs/sgg_open_vocabulary.yaml", "configs/sgg_boxes.yaml"
# Of each set of predicates, a subject, an object or the whole image usually has only one relation.
RIVALS = {
    "subject": [
        ["lying on", "riding", "sitting on", "standing on"],
        ["eating"],
        ["playing with"],
        ["talking on"],
        ["using"],
    ],
    "object": [
        ["carrying", "drinking from", "eating", "holding", "reading", "talking on", "using"],
        ["riding"],
        ["wearing"],
    ],
    "image": [["near"]],  # a flock has many, but one says it all
}
# What hides a relation between detections: see sgg/inference/doubts.py.
DOUBTS = {
    "usual": 0.4,
    "least": {"in": 0.15, "on": 0.1, "sitting on": 0.65, "wearing": 0.25},
    "touching": [
        *("carrying", "drinking from", "eating", "holding", "talking on", "wearing"),
        *("lying on", "on", "riding", "sitting on", "standing on"),
    ],
    "inside": ["in"],
    "supported": ["on"],
    "vague": ["near"],
}
CHIRAL = "MODEL.RELATION.CHIRAL", True
WITHHELD_CLASSES, WITHHELD_STEPS = 20, 1500


def trained(
    folder: Path, config: str, graphs: Callable[[], Iterable[SceneGraph]], *settings: object
) -> Path:
    if not (final := folder / "model_final.pth").exists():
        write_graphs(data := folder.with_suffix(".jsonl"), graphs())
        arguments = ["--config-file", config, "DATASETS.TRAIN", data, "OUTPUT_DIR", folder]
        if status := sgg([str(argument) for argument in (*arguments, *settings)]):
            raise SystemExit(status)
    return final


def frequency_table(checkpoint: Checkpoint) -> Checkpoint:
    """The table of the same training data, as `--use_freq_prior` scores it."""
    config = checkpoint.config | {"MODEL.RELATION.FREQUENCY_ONLY": True}
    return replace(checkpoint, config=config, model={})


def package(source: Path, out: Path) -> None:
    """Add the detectors' names, so that they need no text encoder."""
    model = load_model(checkpoint := Checkpoint.load(source))
    coco = MetadataCatalog.get("coco_2017_train").thing_classes
    label_ids(model, [*coco, *HubDetector(DEFAULT_DETECTOR).names])
    metadata = replace(model.priors, vocabulary=model.vocabulary).metadata()
    metadata |= {"rivals": RIVALS, "doubts": DOUBTS}
    Checkpoint(checkpoint.config, {}, metadata, model.state_dict(), checkpoint.step).save(out)
    print(f"{out}: {out.stat().st_size / 1e6:.1f} MB")


def answers(checkpoint: Checkpoint, truth: GraphSet, blind_to: Iterable[str] = ()) -> GraphSet:
    """PredCls, with the classes `blind_to` called "object" while the model looks."""
    predictor, hidden = Predictor(checkpoint, device="cpu"), set(blind_to)
    names = tuple("object" if name in hidden else name for name in truth.vocabulary.objects)
    shown = replace(truth, vocabulary=replace(truth.vocabulary, objects=names))
    graphs = [predictor.relate(graph, None) for graph in shown]
    vocabulary = replace(graphs[0].vocabulary, objects=truth.vocabulary.objects)
    return GraphSet.of(replace(graph, vocabulary=vocabulary) for graph in graphs)


def scores(truth: GraphSet, predictions: dict[str, GraphSet]) -> Table:
    metrics = "R@20", "R@50", "R@100", "mR@50"
    rows = [["PredCls", *metrics]]
    for name, graphs in predictions.items():
        report = evaluate(truth, graphs, resamples=0)
        rows.append([name, *(f"{report.metrics[metric]:.1f}" for metric in metrics)])
    print(f"{report.images:,} images, {len(truth.relations):,} true triplets")
    return Table(rows)


def compare(data: Path, work: Path, truth: GraphSet, weights: Path) -> Table:
    closed = Checkpoint.load(
        trained(work / "closed", CLOSED, lambda: merged(data / "genome/train.jsonl"), *CHIRAL)
    )
    models = {
        "The default model": Checkpoint.load(weights),
        "Closed vocabulary": closed,
        "Its frequency table": frequency_table(closed),
    }
    return scores(truth, {name: answers(model, truth) for name, model in models.items()})


def withhold(data: Path, work: Path, truth: GraphSet) -> Table:
    classes = sorted(merged(data / "genome/train.jsonl").vocabulary.objects)
    withheld = sorted(np.random.default_rng(0).choice(classes, WITHHELD_CLASSES, False).tolist())
    print("Withheld:", ", ".join(withheld))
    steps = "SOLVER.MAX_ITER", WITHHELD_STEPS
    run = Checkpoint.load(
        trained(work / "withheld", OPEN, lambda: training_graphs(data, withheld), *steps)
    )
    is_new = lookup(truth.vocabulary.objects, withheld) >= 0
    truth = truth.filtered(relations=is_new[truth.label_triplets()[:, :2]].any(axis=1))
    truth = truth.take(np.flatnonzero(truth.relation_counts))
    # `predict` relates no label that a table lacks. With no counts, it gets the overall mix.
    names = list(distinct([*run.metadata["objects"], *withheld]))
    table = frequency_table(replace(run, metadata=run.metadata | {"objects": names}))
    predictions = {
        "The run, reading the new names": answers(run, truth),
        'The run, with each called "object"': answers(run, truth, blind_to=withheld),
        "Its frequency table": answers(table, truth),
    }
    return scores(truth, predictions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("step", choices=["train", "compare", "withhold"])
    add("--data", type=Path, default=Path("data"), help="holds genome/ and vcoco/")
    add("--work", type=Path, default=Path("output/default_model"))
    add("--weights", type=Path, default=DEFAULT_WEIGHTS)
    add("--split", choices=["val", "test"], default="test")
    options = parser.parse_args()
    data, work = options.data, options.work
    if options.step == "train":
        package(trained(work / "default", OPEN, lambda: training_graphs(data)), options.weights)
        return
    truth = merged(data / f"genome/{options.split}.jsonl")
    if options.step == "compare":
        print(compare(data, work, truth, options.weights).markdown())
    else:
        print(withhold(data, work, truth).markdown())


if __name__ == "__main__":
    main()
