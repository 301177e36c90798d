"""Score any model's predictions against the truth."""

from argparse import Namespace

from sgg.cli.arguments import Parser
from sgg.cli.scoring import add_scoring_options, publish, scoring_arguments


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("evaluate", __doc__)
    parser.add_argument("truth", help="a file or folder in any known format")
    parser.add_argument("predictions", help="joined to the truth by `id`")
    add_scoring_options(parser)
    return parser.parse_args(arguments)


def run(options: Namespace) -> None:
    from sgg.evaluation import evaluate
    from sgg.formats import read_graphs

    settings = scoring_arguments(options, options.predictions)
    truth = read_graphs(options.truth, options.split, options.images)
    publish(
        evaluate(truth, read_graphs(options.predictions, images=options.images), **settings),
        options,
    )
