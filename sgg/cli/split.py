"""Divide a data set into train.jsonl, val.jsonl and test.jsonl, keeping like photos together."""

from argparse import ArgumentTypeError, Namespace
from pathlib import Path

from sgg.cli.arguments import Parser, add_source


def share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise ArgumentTypeError(f"expected a share from 0 to below 1, not {text!r}")
    return float(text)


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("split", __doc__)
    add_source(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR")
    add(
        "--by",
        metavar="WHAT",
        help="what stays together: photo, folder, order (runs of frames) or a key of the graphs "
        "(default: `scene` if they have it, else folder if there are ten or more, else photo)",
    )
    add("--val", type=share, default=0.1, metavar="SHARE", help="default: 0.1")
    add("--test", type=share, default=0.2, metavar="SHARE", help="default: 0.2")
    add("--seed", type=int, default=0, help="default: 0")
    options = parser.parse_args(arguments)
    if options.val + options.test >= 1:
        parser.error("--val and --test leave nothing to train on")
    return options


def run(options: Namespace) -> None:
    from contextlib import ExitStack

    from sgg.core import InputError
    from sgg.core.graph import SPLITS
    from sgg.core.validation import refuse_any, repeated_ids
    from sgg.formats import graph_writer, read_graphs
    from sgg.formats.left_out import header_losses, loss_report
    from sgg.formats.sources import require_not_to_shadow
    from sgg.formats.splitting import groups_of, split_graphs

    paths = {split: options.out / f"{split}.jsonl" for split in SPLITS}
    for path in filter(Path.exists, paths.values()):
        raise InputError(f"{path}: exists; delete the earlier splits, or choose another --out")
    require_not_to_shadow(paths["train"], options.source)
    graphs = read_graphs(options.source, options.split, options.images)
    graphs.require_graphs()
    refuse_any(repeated_ids(graphs))
    groups = groups_of(graphs, options.by)
    parts = split_graphs(graphs, groups, options.val, options.test, options.seed)
    with ExitStack() as files:  # none appears unless all could be written
        for split, part in parts.items():
            write = files.enter_context(graph_writer(paths[split]))
            for graph in part:
                graph.extras.graph.pop("split", None)
                write(graph)
    print(f"Split by {groups.kind}, of which there are {len(set(groups.names)):,}")
    for split, part in parts.items():
        print(f"{paths[split]}: {part.census()}")
    print(loss_report(graphs, header_losses(graphs)), end="")
