"""Count a data set's images, classes and predicates, and list every problem with its place.

The exit status is 2 if a problem makes the set unusable, and 0 if training works around them all.
"""

from argparse import Namespace
from collections import Counter
from dataclasses import replace

from sgg.cli.arguments import Parser, add_source


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("check", __doc__)
    add_source(parser)
    parser.add_argument("--skip-photos", action="store_true", help="check only the annotations")
    return parser.parse_args(arguments)


def run(options: Namespace) -> None:
    from sgg.core import InputError
    from sgg.core.errors import counted, printable
    from sgg.core.validation import fatal_problems, repeated_ids
    from sgg.evaluation.tables import Table
    from sgg.formats.check import annotation_problems, photo_problems
    from sgg.formats.sources import read_unchecked

    graphs = read_unchecked(options.source, options.split)
    if len(graphs) == 0:
        raise InputError(f"{graphs.source}: holds no graph")
    print(f"{graphs.source}: {graphs.census()}")
    print(f"{counted(int((graphs.relation_counts == 0).sum()), 'image')} without a relation")
    for heading, names, used in (
        ("class", graphs.vocabulary.objects, graphs.labels),
        ("predicate", graphs.vocabulary.predicates, graphs.relations[:, 2]),
    ):
        counts = Counter(used.tolist()).most_common()
        rows = [[names[number], str(count), f"{count / len(used):.1%}"] for number, count in counts]
        print(f"\n{Table([[heading, 'count', 'share'], *rows]).text()}")

    fatal = [*fatal_problems(graphs), *repeated_ids(graphs)]
    problems, sizes = ([], graphs.sizes) if options.skip_photos else photo_problems(graphs)
    if len(problems) == len(graphs) > 20 and all(p.kind == "missing image" for p in problems):
        problems = [problems[0]._replace(detail=f"{problems[0].detail}; so is every other")]
    problems = [*fatal, *problems, *annotation_problems(replace(graphs, sizes=sizes))]
    print()
    for problem in problems:
        print(printable(str(problem)))
    kinds = ", ".join(f"{kind} {n:,}" for kind, n in Counter(p.kind for p in problems).items())
    print(f"{counted(len(problems), 'problem')}: {kinds}" if problems else "No problems")
    if fatal:
        raise InputError(f"unusable until mended: {fatal[0]}")
