"""Finding saved reports, and telling which of them are seeds of one model."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sgg.core import InputError
from sgg.core.files import reading
from sgg.evaluation.report import Report
from sgg.formats.json_text import convert, read_json

METRICS_FILE, CONFIG_FILE = "metrics_test.json", "run_config.yaml"
SEED_IN_NAME = re.compile(r"[\W_]*(?<![a-z])seed[\W_]?\d+", re.IGNORECASE)


class Run(NamedTuple):
    """The saved results of one training run, or one report."""

    file: Path
    reports: dict[str, Report]  # by task
    settings: str  # its config without the seed and the folder, or "" if it has none
    seed: Any

    @classmethod
    def read(cls, file: Path) -> "Run":
        content = read_json(file, Any)
        is_object = isinstance(content, dict)
        entries = list(content.values()) if is_object and "metrics" not in content else [content]
        if not (entries and all(isinstance(e, dict) and e.get("metrics") for e in entries)):
            raise InputError(f"{file}: not a report; `sgg evaluate --json` and training write them")
        reports = [convert(entry, Report, file) for entry in entries]
        config = _config(file.with_name(CONFIG_FILE)) if file.name == METRICS_FILE else {}
        config.pop("OUTPUT_DIR", None)
        seed = config.pop("SEED", None)
        by_task = {r.task: next(x for x in reports if x.task == r.task) for r in reports}  # first k
        return cls(file, by_task, repr(config) if config else "", seed)

    @property
    def place(self) -> Path:
        """The path that names it."""
        path = Path(os.path.abspath(self.file))
        return path.parent if path.name == METRICS_FILE else path.with_suffix("")


def _config(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    with reading(path):
        try:
            return dict(yaml.safe_load(path.read_text("utf-8-sig")))
        except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
            raise InputError(f"{path}: not a YAML config") from error


def report_files(path: Path) -> list[Path]:
    """A report, a run's folder, or every run below a folder."""
    if not path.is_dir():
        return [path]
    files = []
    for folder, inner, names in os.walk(path):
        files += [Path(folder, METRICS_FILE)] * (METRICS_FILE in names)
        is_run = METRICS_FILE in names or CONFIG_FILE in names  # its subfolders hold old results
        inner[:] = [] if is_run else sorted(inner)
    if files:
        return files
    raise InputError(f"{path}: holds no {METRICS_FILE}; has the run finished, with a test set?")


def find_rows(sources: Sequence[str]) -> dict[str, list[Run]]:
    """Each model's runs, by name. A source is a path, or NAME=PATH to choose its row."""
    rows: dict[str, list[Run]] = {}
    unnamed: list[Run] = []
    order: dict[Path, int] = {}
    for source in sources:
        is_named = "=" in source and not os.path.exists(source)
        name, _, path = source.rpartition("=") if is_named else ("", "", source)
        for file in report_files(Path(path).expanduser()):
            if file.resolve() not in order:
                order[file.resolve()] = len(order)
                (rows.setdefault(name, []) if name else unnamed).append(Run.read(file))
    for name, runs in _seeds_together(unnamed):
        rows.setdefault(name, []).extend(runs)
    return dict(sorted(rows.items(), key=lambda row: order[row[1][0].file.resolve()]))


def _seeds_together(runs: list[Run]) -> Iterator[tuple[str, list[Run]]]:
    """Runs share a row if their configs differ only in the seed, and their names do not object."""
    groups: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in runs:
        plain, marked = SEED_IN_NAME.subn("", str(run.place))
        groups[run.settings, plain if marked or not run.settings else ""].append(run)
    rows: list[list[Run]] = []
    for group in groups.values():
        seeds = [run.seed for run in group if run.seed is not None]
        rows += [group] if len(set(map(repr, seeds))) == len(seeds) else [[run] for run in group]
    if not rows:
        return
    shared = [_shared_name(row) for row in rows]
    paths = [
        name if name and shared.count(name) == 1 else str(row[0].place)
        for name, row in zip(shared, rows, strict=True)
    ]
    base = os.path.commonpath([os.path.dirname(path) for path in paths])
    for path, row in zip(paths, rows, strict=True):
        yield os.path.relpath(path, base), row


def _shared_name(runs: list[Run]) -> str:
    names = {SEED_IN_NAME.sub("", str(run.place)) for run in runs}
    return (
        names.pop()
        if len(names) == 1
        else re.sub(r"[\W_]*\d*$", "", os.path.commonprefix([*names]))
    )
