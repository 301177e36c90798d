"""Sweep every head, each debiasing method, and Graph R-CNN without each of its parts.

Each data folder holds a train split and those of --splits. Finished runs are not trained again.
"""

import argparse
import shlex
from pathlib import Path

from sgg.checkpoint import Checkpoint
from sgg.cli import main as sgg
from sgg.modeling.heads import RELATION_HEADS
from tools.arguments import reporting_errors

STUDIES = {
    "heads": {
        "frequency table": "MODEL.RELATION.FREQUENCY_ONLY True",
        **{name: f"MODEL.RELATION.ALGORITHM {name}" for name in RELATION_HEADS},
    },
    "debiasing": {
        "logit adjustment": "TEST.LOGIT_ADJUSTMENT 0.9",
        "reweighting": "MODEL.CRITERION.NAME reweighted",
        "repeat factors": "DATALOADER.REPEAT_THRESHOLD 0.3",
        "TDE": "MODEL.RELATION.TDE True",
    },
    "parts": {
        "no attention": "MODEL.AGCN.ATTENTION False",
        "no GCN": "MODEL.AGCN.FEATURE_LAYERS 0 MODEL.AGCN.SCORE_LAYERS 0",
        "pure φ·ψ": "MODEL.REPN.GEOMETRY False",
        "no RePN": "MODEL.REPN.ENABLED False",
        "no bias": "MODEL.RELATION.FREQUENCY_BIAS False",
    },
    "encoders": {"plain": "MODEL.RELATION.CHIRAL False", "chiral": "MODEL.RELATION.CHIRAL True"},
}
VARIANTS = {name: settings for study in STUDIES.values() for name, settings in study.items()}


def detector_alone(path: Path) -> Path | None:
    """A whole model would hand its trained relation stage to every variant."""
    candidates = path, path.parent / "detector" / "model_final.pth"
    return next(
        (
            x
            for x in candidates
            if (x == path or x.exists())
            and Checkpoint.load(x).config["MODEL.TRAINING"] == "detector"
        ),
        None,
    )


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--photos", type=Path, metavar="DIR", help="data to train on the frozen --detector")
    add("--detector", type=Path, metavar="FILE", help="a checkpoint of configs/sgg_fast.yaml")
    add("--boxes", type=Path, nargs="*", default=[], metavar="DIR", help="data without photos")
    add(
        "--only",
        nargs="+",
        choices=[*STUDIES, *VARIANTS],
        default=["heads", "debiasing", "parts"],
        metavar="NAME",
        help=f"single variants, or studies: {', '.join(STUDIES)}",
    )
    add("--steps", type=int, help="default: the config's whole schedule")
    add("--seeds", type=int, default=3)
    add("--splits", nargs="+", default=["val"])
    add("--jobs", type=int, default=2, help="runs at once")
    add("--out", type=Path, default=Path("output/ablation"))
    add("--set", default="", metavar='"KEY VALUE ..."', help="config settings for every variant")
    options = parser.parse_args(arguments)
    if bool(options.photos) != bool(options.detector) or not (options.photos or options.boxes):
        parser.error("give --photos with --detector, or --boxes, or both")
    configs = {data: ["configs/sgg_boxes.yaml"] for data in options.boxes}
    if options.photos:
        with reporting_errors(parser):
            detector = detector_alone(options.detector)
        if detector is None:
            parser.error(f"{options.detector}: give the checkpoint of a detector alone")
        frozen = ["MODEL.TRAINING", "relations", "MODEL.WEIGHTS", str(detector)]
        cache = ["MODEL.RELATION.CACHE_DIR", str(options.out.absolute() / "cache")]
        configs[options.photos] = ["configs/sgg_fast.yaml", *frozen, *cache]
    common = ["--seeds", options.seeds, "--jobs", options.jobs, *shlex.split(options.set)]
    if options.steps:
        common += ["SOLVER.MAX_ITER", options.steps, "SOLVER.RELATIONS.STEP_FACTOR", 1]
    names = dict.fromkeys(name for only in options.only for name in STUDIES.get(only, [only]))
    common += [f"--setting={name}: {VARIANTS[name]}" for name in names]
    status = 0
    for data, config in configs.items():
        for split in options.splits:
            print(f"\n{data}, {split}")
            sources = ["DATASETS.TRAIN", f"{data}:train", "DATASETS.TEST", f"{data}:{split}"]
            words = ["--config-file", *config, *sources, *common, "--out", options.out / data.name]
            status = sgg(["sweep", *map(str, words)]) or status
            if status == 130:
                return status
    return status


if __name__ == "__main__":
    raise SystemExit(main())
