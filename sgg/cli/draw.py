"""Draw ground truth or predictions: numbered boxes, a diagram, and a page to explore them."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from sgg.cli.arguments import Parser, add_object_price, add_source, positive


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("draw", __doc__)
    add_source(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR")
    add("--truth", metavar="SOURCE", help="also score against it, and mark each edge")
    add("--limit", type=positive, metavar="N", help="draw only the first N images")
    add(
        "--min-score",
        type=float,
        metavar="S",
        help="of a relation (default: a quarter of the best)",
    )
    add("--min-object-score", type=float, metavar="S", help="of an unrelated object (default: 0.5)")
    add("--max-relations", type=positive, metavar="N", help="default: 12 predicted, or 40 true")
    add_object_price(parser)
    return parser.parse_args(arguments)


def run(options: Namespace) -> None:
    from dataclasses import replace

    from sgg.core.errors import counted
    from sgg.core.repeated_objects import with_shared_objects
    from sgg.core.validation import scored_relations
    from sgg.evaluation import evaluate
    from sgg.evaluation.marks import Marks, mark_edges
    from sgg.formats import read_graphs
    from sgg.visualization import Gallery, require_graphviz
    from sgg.visualization.names import public_title

    require_graphviz()
    graphs = read_graphs(options.source, options.split, options.images)
    graphs.require_graphs()
    if options.truth or any(scored_relations(graphs)):
        graphs = with_shared_objects(graphs)
    reports = {}
    all_marks: Iterator[Marks | None] = iter(())
    if options.truth:
        truth = read_graphs(options.truth, options.split or "test", options.images)
        report = evaluate(truth, graphs)
        reports, all_marks = {report.task: report}, mark_edges(truth, graphs)

    limits = ("min_score", "min_object_score", "max_relations", "price")
    given = {name: value for name in limits if (value := getattr(options, name)) is not None}
    drawn = graphs[: options.limit]
    with Gallery(options.out, public_title(Path(options.source)), reports, **given) as gallery:
        for index, graph in enumerate(drawn):
            marks = next(all_marks, None)
            if marks and marks.truth.image and not drawn.has_photo(index):
                # Other models' predictions often have only an id, or paths from another machine.
                graph = replace(graph, image=marks.truth.image, folder=marks.truth.folder)
            if marks and marks.truth.ignores_exif:  # the boxes are compared, so they lie alike
                graph.extras.graph |= marks.truth.photo_extras().graph
            gallery.add(graph, marks=marks)
    print(f"{options.out}: {counted(len(drawn), 'graph')} drawn; open {gallery.page}")
    for note in gallery.notes():
        print(note)
