"""Give each object a `track` number that is the same across graphs for the same thing."""

from argparse import Namespace
from pathlib import Path

from sgg.cli.arguments import Parser, add_source, positive, refuse_to_overwrite


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("align", __doc__)
    add_source(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .jsonl file")
    parser.add_argument(
        "--window",
        type=positive,
        default=10,
        metavar="N",
        help="compare each graph with the N before it (default: 10); for unordered views, all",
    )
    options = parser.parse_args(arguments)
    if options.out.suffix.lower() != ".jsonl":
        parser.error(f"--out {options.out}: the name must end in .jsonl")
    return options


def run(options: Namespace) -> None:
    from sgg.core.errors import counted
    from sgg.formats import read_graphs, write_graphs
    from sgg.formats.sources import require_not_to_shadow
    from sgg.matching import align

    refuse_to_overwrite(options.out, options.source)
    require_not_to_shadow(options.out, options.source)
    graphs = read_graphs(options.source, options.split, options.images)
    graphs.require_graphs()
    aligned = align(graphs, options.window)
    write_graphs(options.out, aligned)
    tracks = {keys["track"] for graph in aligned for keys in graph.extras.objects.values()}
    print(
        f"{options.out}: {counted(len(graphs.boxes), 'object')} in {counted(len(tracks), 'track')}"
    )
