"""Put runs or reports into one table for a paper, with the mean and spread over seeds."""

from argparse import Namespace
from pathlib import Path

from sgg.cli.arguments import Parser

SUFFIXES = {".md": "markdown", ".tex": "latex", ".csv": "csv"}


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("table", __doc__)
    add = parser.add_argument
    add(
        "runs",
        nargs="+",
        metavar="RUN",
        help="a run's folder, a folder of runs or a JSON report; NAME=RUN names its row",
    )
    add(
        "--format",
        type=str.lower,
        choices=SUFFIXES.values(),
        help="default: markdown, or as --out ends",
    )
    add("--metrics", nargs="+", default=[], metavar="NAME", help="the columns, such as R@50 mR@50")
    add("--tasks", nargs="+", default=[], type=str.lower, metavar="TASK", help="default: all")
    add("--out", type=Path, metavar="FILE", help="write the table here instead of printing it")
    return parser.parse_intermixed_args(arguments)


def run(options: Namespace) -> None:
    from sgg.core.files import require_not_a_source, write_bytes
    from sgg.evaluation.paper_table import PaperTable
    from sgg.evaluation.runs import CONFIG_FILE, find_rows

    models = find_rows(options.runs)
    table = PaperTable(models, options.metrics, options.tasks)
    suffix = options.out.suffix.lower() if options.out else ""
    text = getattr(table, options.format or SUFFIXES.get(suffix, "markdown"))()
    if options.out is None:
        print(text, end="")
        return
    files = [run.file for runs in models.values() for run in runs]
    require_not_a_source(options.out, [*files, *(file.with_name(CONFIG_FILE) for file in files)])
    write_bytes(options.out, text.encode())
