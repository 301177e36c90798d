"""Train a scene-graph model from a config, then evaluate it; or evaluate a trained one."""

import os
import re
from argparse import Namespace
from difflib import get_close_matches
from importlib.util import find_spec

from sgg.cli import COMMANDS
from sgg.cli.arguments import Parser, positive

LAST = "last"


def parse(arguments: list[str]) -> Namespace:
    commands = "\n".join(f"  sgg {name:<10}{purpose}" for name, purpose in COMMANDS.items())
    parser = Parser("", __doc__, f"other commands, each with its own --help:\n{commands}")
    add = parser.add_argument
    add("--config-file", metavar="FILE", help="such as configs/demo.yaml")
    add(
        "--inference",
        action="store_true",
        help="evaluate the run's last checkpoint, or MODEL.WEIGHTS",
    )
    add("--visualize", action="store_true", help="draw each test image and its graph")
    add("--algorithm", metavar="NAME", help="the relation head (default: sg_grcnn)")
    add("--use_freq_prior", action="store_true", help="score with the frequency table alone")
    add("--batchsize", type=positive, metavar="N", help="images per step, over all processes")
    add("--instance", type=int, default=-1, metavar="N", help="score only the first N images")
    add("--session", metavar="N", help="a suffix for the run's folder")
    add(
        "--resume",
        nargs="?",
        const=LAST,
        metavar="STEP",
        help="continue from the last checkpoint, or STEP",
    )
    add(
        "overrides",
        nargs="*",
        metavar="KEY VALUE",
        help="config settings, such as SOLVER.MAX_ITER 500",
    )
    # `--resume SOLVER.MAX_ITER 500` must not take the key for a step.
    followers = [*arguments[1:], ""]
    arguments = [
        f"--resume={LAST}" if word == "--resume" and not follower.isdecimal() else word
        for word, follower in zip(arguments, followers, strict=False)
    ]
    options = parser.parse_intermixed_args(arguments)
    if options.config_file is None:
        if options.overrides and (close := get_close_matches(options.overrides[0], COMMANDS, n=1)):
            parser.error(f"unknown command {options.overrides[0]!r}; did you mean {close[0]}?")
        parser.error(f"give --config-file FILE, or one of the commands {', '.join(COMMANDS)}")
    if len(options.overrides) % 2:
        parser.error(f"settings come as KEY VALUE pairs, but got: {' '.join(options.overrides)}")
    if options.resume not in (None, LAST) and not options.resume.isdecimal():
        parser.error(f"--resume takes a step number, not {options.resume!r}")
    if options.instance == 0 or options.instance < -1:
        parser.error("--instance takes a number above 0, or -1 for all images")
    if options.session is not None and not re.fullmatch(r"[\w.-]+", options.session):
        parser.error(f"--session takes a number or a word, not {options.session!r}")
    require_detectron2(parser)
    return options


def require_detectron2(parser: Parser) -> None:
    if find_spec("detectron2") is None:
        parser.error(
            "training and --inference need Detectron2, which is not on PyPI: use ./run in a clone, "
            "or `conda install -c conda-forge detectron2`, or `pip install --no-build-isolation "
            "git+https://github.com/facebookresearch/detectron2.git`"
        )


def prepare_libraries() -> None:
    import warnings

    # Detectron2 0.6 calls parts of torch and setuptools that have since been deprecated.
    warnings.filterwarnings("ignore", module="detectron2|fvcore|pkg_resources")
    warnings.filterwarnings("ignore", message="torch.meshgrid|pkg_resources")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def run(options: Namespace) -> None:
    prepare_libraries()

    from sgg.config import find_config
    from sgg.config.loading import file_entries
    from sgg.core import InputError

    typed = dict(zip(map(str.upper, options.overrides[::2]), options.overrides[1::2], strict=True))
    written = {key.upper(): x for key, x, _ in file_entries(find_config(options.config_file))}
    batch_keys = ["SOLVER.IMS_PER_BATCH"]
    if written.get("MODEL.META_ARCHITECTURE") == "CycleCorrespondence":
        from sgg.correspondence.flow_experiment import (
            CorrespondenceExperiment as Experiment,
        )

        if options.algorithm is not None or options.use_freq_prior:
            raise InputError(f"{options.config_file}: has no relation head to choose")
    else:
        from sgg.engine.scene_graph_experiment import SceneGraphExperiment as Experiment  # type: ignore[assignment]

        batch_keys += ["SOLVER.RELATIONS.IMS_PER_BATCH"]
        batch_keys = ["TEST.IMS_PER_BATCH"] if options.inference else batch_keys
    flags = {
        "MODEL.RELATION.ALGORITHM": options.algorithm,
        "MODEL.RELATION.FREQUENCY_ONLY": options.use_freq_prior,
        **dict.fromkeys(batch_keys, options.batchsize),
    }
    Experiment(
        options.config_file,
        overrides=typed | {key: value for key, value in flags.items() if value},
        instances=options.instance if options.instance > 0 else None,
        session=options.session,
        resume=options.resume is not None,
        step=None if options.resume in (None, LAST) else int(options.resume),
        inference=options.inference,
        visualize=options.visualize,
    ).run()
