"""The paper's case for SGGen+: relabel some objects of the truth, and score the result against it.

SGGen is blind to objects without relations and collapses on one wrong, well-connected object;
SGGen+ falls in proportion.
"""

import argparse
from dataclasses import replace

import numpy as np

from sgg import GraphSet, evaluate, read_graphs
from sgg.core.tables import Table
from tools.arguments import reporting_errors

SHARES = (0.2, 0.5, 1.0)


def related_objects(graphs: GraphSet) -> np.ndarray:
    return np.bincount(graphs.end_rows().ravel(), minlength=len(graphs.labels)) > 0


def relabelled(graphs: GraphSet, eligible: np.ndarray, share: float, seed: int = 0) -> GraphSet:
    """`share` of the eligible objects get another label, chosen at random."""
    random, classes = np.random.default_rng(seed), len(graphs.vocabulary.objects)
    rows = random.permutation(np.flatnonzero(eligible))[: round(share * eligible.sum())]
    labels = graphs.labels.copy()
    labels[rows] = (labels[rows] + random.integers(1, classes, len(rows))) % classes
    return replace(graphs, labels=labels)


def experiment(graphs: GraphSet, k: int) -> Table:
    def scores(predictions: GraphSet) -> str:
        metrics = evaluate(graphs, predictions, ks=[k], resamples=0).metrics
        return f"{metrics[f'R@{k}']:.1f} / {metrics[f'SGGen+@{k}']:.1f}"

    related = related_objects(graphs)
    groups = {"without relations": ~related, "with relations": related, "both": related | ~related}
    rows = [["Objects relabelled", "Objects", "0%", *(f"{share:.0%}" for share in SHARES)]]
    for name, eligible in groups.items():
        changed = [scores(relabelled(graphs, eligible, share)) for share in SHARES]
        rows.append([name, f"{eligible.sum():,}", scores(graphs), *changed])
    return Table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="data/genome/test.jsonl")
    parser.add_argument("--k", type=int, default=100)
    parser.add_argument(
        "--hide",
        type=float,
        default=0.3,
        help="the share of relations to remove first, if the data lists only related objects",
    )
    options = parser.parse_args()
    with reporting_errors(parser):
        graphs = read_graphs(options.source, "test")
        if related_objects(graphs).all():
            print(
                f"Every object has a relation, so {options.hide:.0%} of the relations are removed."
            )
            draws = np.random.default_rng(0).random(len(graphs.relations))
            graphs = graphs.filtered(relations=draws >= options.hide)
        table = experiment(graphs, options.k)
    print(f"SGGen / SGGen+ at K = {options.k}, protocol motifs, in percent\n\n{table.markdown()}")


if __name__ == "__main__":
    main()
