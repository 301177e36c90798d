"""Build the model that `sgg predict` ships with, and measure it. See docs/model-card.md.

    python -m tools.default_model train     # writes sgg/inference/default_model.pth
    python -m tools.default_model measure   # what it shows on GQA's photos
    python -m tools.default_model pixels    # PredCls there, with and without the photos
    python -m tools.default_model withhold  # on predicates that a run never saw

Finished runs in --work are used again. `measure` draws the edges that lack a verdict there too.
"""

import argparse
from pathlib import Path

from sgg import Predictor, read_graphs
from sgg.inference import DEFAULT_WEIGHTS
from tools.arguments import reporting_errors
from tools.default_model.building import TUNING_PHOTOS, both_stages, packaged
from tools.default_model.measuring import claims, curve, report
from tools.default_model.studies import with_and_without_pixels, withheld_predicates
from tools.default_model.verdicts import Verdicts, write_sheets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("step", choices=["train", "measure", "pixels", "withhold"])
    add("--data", type=Path, default=Path("data"), help="holds genome/, gqa/, vrd/ and the others")
    add("--work", type=Path, default=Path("output/default_model"))
    add("--weights", type=Path, default=DEFAULT_WEIGHTS)
    add("--tuning", action="store_true", help="use the photos that settings are chosen on")
    options = parser.parse_args()
    data, work, weights = options.data, options.work, options.weights
    with reporting_errors(parser):
        if options.step == "train":
            packaged(*both_stages(data, work), data).save(weights)
            print(f"{weights}: {weights.stat().st_size / 1e6:.1f} MB")
            return
        if options.step == "withhold":
            print(withheld_predicates(data, work).markdown())
            return
        gqa, predict = list(read_graphs(data / "gqa")), Predictor.load(weights)
        truths = gqa[:TUNING_PHOTOS] if options.tuning else gqa[TUNING_PHOTOS:]
        if options.step == "pixels":
            print(with_and_without_pixels(predict, truths).markdown())
            return
        shown, verdicts = [predict(x.photo_path).confident() for x in truths], Verdicts("edges")
        print(report(shown, truths).markdown(), curve(shown, truths).markdown(), sep="\n\n")
        edges = [claim for pair in zip(shown, truths, strict=True) for claim in claims(*pair)]
        write_sheets([claim for claim in edges if not verdicts(claim)], work / "unjudged")


if __name__ == "__main__":
    main()
