"""Score two models on the same images, and say which differences are more than chance."""

from argparse import Namespace

from sgg.cli.arguments import Parser
from sgg.cli.scoring import add_scoring_options, publish, scoring_arguments


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("compare", __doc__)
    parser.add_argument("truth", help="a file or folder in any known format")
    parser.add_argument("a", help="the first model's predictions")
    parser.add_argument("b", help="the second model's; differences are B - A")
    add_scoring_options(parser)
    return parser.parse_args(arguments)


def run(options: Namespace) -> None:
    from sgg.evaluation import compare
    from sgg.formats import read_graphs

    settings = scoring_arguments(options, options.a, options.b)
    truth = read_graphs(options.truth, options.split, options.images)
    publish(
        compare(
            truth,
            read_graphs(options.a, images=options.images),
            read_graphs(options.b, images=options.images),
            **settings,
        ),
        options,
    )
