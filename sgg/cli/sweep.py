"""Train a config for several seeds, heads and settings, and print their table.

Run the same command again to pick up where it stopped.
"""

import shlex
from argparse import Namespace
from functools import partial
from pathlib import Path

from sgg.cli.arguments import Parser, positive
from sgg.cli.experiment import prepare_libraries, require_detectron2


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("sweep", __doc__)
    add = parser.add_argument
    add("--config-file", required=True, metavar="FILE", help="such as configs/sgg_boxes.yaml")
    add("--heads", metavar="A,B", help="a row for each of these heads, or for `all`")
    add(
        "--setting",
        action="append",
        default=[],
        metavar='"NAME: KEY VALUE ..."',
        help="a further row, with these config settings; may be repeated",
    )
    add("--seeds", type=positive, default=3, metavar="N", help="default: 3")
    add("--jobs", type=positive, default=1, metavar="N", help="runs at once (default: 1)")
    add("--out", type=Path, metavar="DIR", help="default: output/CONFIG_sweep")
    add("overrides", nargs="*", metavar="KEY VALUE", help="config settings for every row")
    options = parser.parse_intermixed_args(arguments)

    def pairs(words: list[str]) -> dict[str, str]:
        if len(words) % 2:
            parser.error(f"settings come as KEY VALUE pairs, but got: {' '.join(words)}")
        return dict(zip(map(str.upper, words[::2]), words[1::2], strict=True))

    options.overrides, options.rows = pairs(options.overrides), []
    for setting in options.setting:
        name, colon, words = setting.partition(":")
        try:
            if not colon:
                raise ValueError("it has no colon")
            options.rows.append((name.strip(), pairs(shlex.split(words))))
        except ValueError as error:
            parser.error(f'--setting takes "NAME: KEY VALUE ...", not {setting!r}: {error}')
    options.plugins = options.plugin or []
    require_detectron2(parser)
    return options


def run(options: Namespace) -> None:
    prepare_libraries()

    from sgg.core import InputError
    from sgg.core.errors import counted
    from sgg.engine.sweep_jobs import plan, run_jobs
    from sgg.evaluation.paper_table import PaperTable
    from sgg.evaluation.runs import METRICS_FILE, Run
    from sgg.modeling.heads import RELATION_HEADS

    heads = (
        list(RELATION_HEADS)
        if options.heads == "all"
        else (options.heads or "").replace(",", " ").split()
    )
    named = [(head, {"MODEL.RELATION.ALGORITHM": head}) for head in heads] + options.rows
    stem = Path(options.config_file).stem
    rows = {name: options.overrides | own for name, own in named or [(stem, {})]}
    if len({name.casefold() for name in rows}) < len(named):
        raise InputError("two heads or settings have the same name")
    out = (options.out or Path("output", f"{stem}_sweep")).expanduser()
    jobs = plan(options.config_file, rows, options.seeds, out)
    left, failures = [job for job in jobs if not job.is_done()], []
    print(
        f"{out}: {len(left)} of {counted(len(jobs), 'run')} to do; each logs to its folder",
        flush=True,
    )
    ended = run_jobs(left, options.jobs, partial(_prepare, options.plugins))
    for number, (folder, cause) in enumerate(ended, 1):
        print(f"{number}/{len(left)} {folder}: {'failed' if cause else 'done'}", flush=True)
        failures += [f"{folder}: {cause}"] if cause else []
    models: dict[str, list[Run]] = {}
    for job in jobs:
        if job.is_done():
            models.setdefault(job.folder.parent.name, []).append(
                Run.read(job.folder / METRICS_FILE)
            )
    if models:
        print(f"\n{PaperTable(models).markdown()}")
    if failures:
        raise InputError(f"{counted(len(failures), 'run')} failed; the first is {failures[0]}")


def _prepare(plugins: list[str]) -> None:
    from sgg.core.registry import load_plugin

    prepare_libraries()
    for plugin in plugins:
        load_plugin(plugin)
