"""Write a data set as a scene-graph file (.jsonl), COCO with relations (.json) or VG150 (.h5)."""

from argparse import Namespace
from pathlib import Path

from sgg.cli.arguments import Parser, add_source, positive, refuse_to_overwrite

FORMAT_OF_SUFFIX = {".jsonl": "jsonl", ".json": "coco", ".h5": "vg150"}


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("convert", __doc__)
    add_source(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="its suffix is the format"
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
    if options.out.suffix.lower() not in FORMAT_OF_SUFFIX:
        parser.error(f"--out {options.out}: the name must end in .jsonl, .json or .h5")
    return options


def run(options: Namespace) -> None:
    from sgg.core.errors import counted, printable
    from sgg.formats import FORMATS, read_graphs
    from sgg.formats.sources import parse_source, require_not_to_shadow
    from sgg.formats.splits import split_named

    refuse_to_overwrite(options.out, options.source)
    require_not_to_shadow(options.out, options.source)
    graphs = read_graphs(options.source, options.split, options.images)
    graphs.require_graphs()
    if options.confident:
        graphs = graphs.confident()
    if options.top_objects or options.top_predicates:
        graphs = graphs.commonest(options.top_objects, options.top_predicates)
    path, split = parse_source(options.source, options.split)
    write = FORMATS[FORMAT_OF_SUFFIX[options.out.suffix.lower()]].write
    assert write is not None
    losses = write(options.out, graphs, split or split_named(path.name))
    print(f"{options.out}: {graphs.census()}")
    if graphs.dropped:
        unresolved = counted(len(graphs.dropped), "unresolved annotation")
        losses.append(f"{unresolved}, which `sgg check` lists")
    if losses:
        print(printable(f"Left out: {'; '.join(losses)}"))
