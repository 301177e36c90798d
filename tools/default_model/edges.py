"""How good the edges are that the default model shows, on the first 40 photos of GQA's sample.

`default_edges.json` holds a verdict on each edge, model-labelled: a model looked at the photo with
its boxes. An edge is true if both labels fit their boxes and the predicate holds between them.
"""

import argparse
import json
from pathlib import Path

from sgg import Predictor, read_graphs
from sgg.core.tables import Table
from sgg.visualization.style import object_captions
from tools.arguments import reporting_errors

PHOTOS = 40
VAGUE = ("near", "next to", "by", "with")


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.default_model.edges", description=__doc__)
    parser.add_argument("source", nargs="?", default="data/gqa")
    verdicts = json.loads(Path(__file__).with_suffix(".json").read_text())
    judged, predicates, has_edge = [], [], []
    with reporting_errors(parser):
        predict = Predictor.load()
        for truth in read_graphs(parser.parse_args().source)[:PHOTOS]:
            found = predict(truth.photo_path)
            shown = found.confident()
            has_edge += [len(shown.relations) > 0] * (len(found.boxes) > 1)
            names = object_captions(shown)
            for subject, target, number in shown.relations.tolist():
                predicates.append(shown.vocabulary.predicates[number])
                edge = f"{names[subject]}, {predicates[-1]}, {names[target]}"
                judged.append(verdicts.get(truth.id, {}).get(edge))
                if judged[-1] is None:  # other hardware rounds differently
                    print(f"No verdict, so counted as false: {truth.id}: {edge}")
    shares = {
        "Shown edges that are true (model-labelled)": [bool(verdict) for verdict in judged],
        "Photos with two or more objects that show an edge": has_edge,
        "Edges with a vague predicate": [predicate in VAGUE for predicate in predicates],
    }
    rows = [
        [name, f"{sum(flags)} of {len(flags)}", f"{sum(flags) / len(flags):.0%}"]
        for name, flags in shares.items()
    ]
    print(Table([["", "Count", "Share"], *rows]).markdown())


if __name__ == "__main__":
    main()
