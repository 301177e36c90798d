"""Count a data set's images, classes and predicates, and list every problem with its place.

The exit status is 2 if a problem makes the set unusable for every command, and otherwise 0.
"""

from argparse import Namespace

from sgg.cli.arguments import Parser, add_source


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("check", __doc__)
    add_source(parser)
    parser.add_argument("--skip-photos", action="store_true", help="check only the annotations")
    return parser.parse_args(arguments)


def run(options: Namespace) -> None:
    from sgg.core import InputError
    from sgg.core.validation import (
        box_format_problems,
        fatal_problems,
        repeated_ids,
        scored_relations,
    )
    from sgg.formats.flaws import describe, flaws
    from sgg.formats.parts import read_part
    from sgg.formats.sources import parts_of

    every_fatal = []
    for number, part in enumerate(parts_of(options.source, options.split, options.images)):
        graphs = read_part(part)
        graphs.require_graphs()
        fatal = [*fatal_problems(graphs), *repeated_ids(graphs), *box_format_problems(graphs)]
        every_fatal += fatal
        problems = [
            *fatal,
            *scored_relations(graphs),
            *flaws(graphs, with_photos=not options.skip_photos),
        ]
        print("\n" * bool(number) + describe(graphs, problems))
    if every_fatal:
        raise InputError(f"unusable until mended: {every_fatal[0]}")
