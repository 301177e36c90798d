"""Write a data set as a scene-graph file, COCO with relations, VG150 or Label Studio's tasks."""

from argparse import Namespace
from pathlib import Path

from sgg.cli.arguments import Parser, add_source, positive, refuse_to_overwrite

FORMAT_OF_SUFFIX = {".jsonl": "jsonl", ".json": "coco", ".h5": "vg150"}


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("convert", __doc__)
    add_source(parser)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help=".jsonl, .json (COCO) or .h5 (VG150)",
    )
    parser.add_argument(
        "--to",
        type=str.lower,
        metavar="FORMAT",
        help="label-studio, or another in place of the suffix's",
    )
    parser.add_argument(
        "--confident",
        action="store_true",
        help="keep only the predictions that pictures show by default, and drop their scores",
    )
    parser.add_argument(
        "--top-objects", type=positive, metavar="N", help="keep the N commonest classes"
    )
    parser.add_argument("--top-predicates", type=positive, metavar="N", help="and predicates")
    options = parser.parse_args(arguments)
    options.to = options.to or FORMAT_OF_SUFFIX.get(options.out.suffix.lower())
    if options.to is None:
        parser.error(f"--out {options.out}: the name must end in .jsonl, .json or .h5")
    return options


def run(options: Namespace) -> None:
    from sgg.core import InputError
    from sgg.core.repeated_objects import with_shared_objects
    from sgg.formats import FORMATS, read_graphs
    from sgg.formats.left_out import loss_report
    from sgg.formats.sources import parse_source, require_not_to_shadow
    from sgg.formats.splits import split_named

    target = FORMATS[options.to]
    if target.write is None:
        written = ", ".join(name for name, kind in FORMATS.items() if kind.write)
        raise InputError(f"--to {options.to}: that format is only read; choose from {written}")
    if options.out.suffix.lower() not in target.suffixes:
        raise InputError(f"--out {options.out}: the name must end in {target.suffixes[0]}")
    refuse_to_overwrite(options.out, options.source)
    require_not_to_shadow(options.out, options.source)
    graphs = read_graphs(options.source, options.split, options.images)
    graphs.require_graphs()
    if options.confident:
        graphs = with_shared_objects(graphs).confident()
    if options.top_objects or options.top_predicates:
        graphs = graphs.commonest(options.top_objects, options.top_predicates)
    path, split = parse_source(options.source, options.split)
    losses = target.write(options.out, graphs, split or split_named(path.name))
    print(f"{options.out}: {graphs.census()}")
    print(loss_report(graphs, losses), end="")
    if target.instructions:
        print(target.instructions(options.out, graphs))
