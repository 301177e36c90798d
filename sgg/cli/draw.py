"""Draw ground truth or predictions: numbered boxes, and a diagram with labelled edges."""

from argparse import Namespace
from pathlib import Path

from sgg.cli.arguments import Parser, add_source, positive


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("draw", __doc__)
    add_source(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR")
    add("--limit", type=positive, metavar="N", help="draw only the first N images")
    add(
        "--min-score",
        type=float,
        metavar="S",
        help="of a relation (default: a quarter of the best)",
    )
    add("--min-object-score", type=float, metavar="S", help="of an unrelated object (default: 0.5)")
    add("--max-relations", type=positive, metavar="N", help="default: 12 predicted, or 40 true")
    return parser.parse_args(arguments)


def run(options: Namespace) -> None:
    from PIL import Image

    from sgg.core import InputError, SceneGraph
    from sgg.core.errors import counted
    from sgg.core.images import load_photo
    from sgg.formats import read_graphs
    from sgg.visualization import write_pictures

    graphs, causes = read_graphs(options.source, options.split)[: options.limit], []
    graphs.require_graphs()

    def photo_or_none(graph: SceneGraph) -> Image.Image | None:
        try:
            return load_photo(graph)
        except InputError as error:
            causes.append(str(error))
            return None

    limits = ("min_score", "min_object_score", "max_relations")
    given = {name: value for name in limits if (value := getattr(options, name)) is not None}
    shown = (graph.confident(**given) for graph in graphs)
    drawn = sum(1 for _ in write_pictures(shown, options.out, photo_or_none, options.max_relations))
    print(f"{options.out}: {counted(drawn, 'graph')} drawn")
    if causes:
        print(f"Drawn without a photo: {len(causes):,}, such as {min(causes)}")
