"""index.html: the viewer, the reports, and just enough of every image to list and search it."""

import json
import shutil
from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from tempfile import TemporaryFile
from typing import Any

from sgg.core import InputError
from sgg.core.errors import printable
from sgg.core.files import atomic_file, reading
from sgg.evaluation import Report
from sgg.evaluation.marks import MARKED_K
from sgg.visualization.names import public_text

SIGNATURE = b'<meta name="generator" content="sgg">'
SCRIPTS = ("dom.js", "search.js", "viewer.js", "report.js", "page.js")
MARKS = ("", "hit", "extra", "missed")


def script_json(value: Any) -> str:
    """JSON that no label can end a <script> element from."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def refuse_foreign_page(path: Path) -> None:
    if path.exists():
        with reading(path), path.open("rb") as file:
            if SIGNATURE not in file.read(1024):
                raise InputError(f"{path}: is not a page that sgg wrote; choose another folder")


class Index:
    """The list of images. Entries wait in a file, so memory grows only with distinct triplets."""

    def __init__(self) -> None:
        self.entries = TemporaryFile()  # noqa: SIM115
        self.count = 0
        self.words: dict[str, int] = {}
        self.phrases: dict[tuple[int, ...], int] = {}  # a triplet's words, or an object's one

    def add(self, name: str, title: str, scene: dict[str, Any], has_photo: bool) -> None:
        """search.js reads the entry."""
        objects = [row for row in scene["objects"] if not row["missed"]]
        labels = [row["label"] for row in scene["objects"]]
        triplets = [
            ((labels[row["ends"][0]], row["label"], labels[row["ends"][1]]), row)
            for row in scene["relations"]
        ]
        found = self._scores([((row["label"],), row) for row in objects]), self._scores(triplets)
        entry = [name, title, has_photo, scene["recalled"], *found]
        self.entries.write(f"{',' * bool(self.count)}{script_json(entry)}".encode())
        self.count += 1

    def _scores(self, rows: Sequence[tuple[tuple[str, ...], Any]]) -> list[float | None]:
        """The lowest score shown by default; then each phrase's code and best score, in turn."""
        best: dict[int, Any] = {}
        for names, row in rows:
            words = tuple(self.words.setdefault(name, len(self.words)) for name in names)
            phrase = self.phrases.setdefault(words, len(self.phrases))
            code = 8 * phrase + 2 * MARKS.index(row.get("mark", "")) + row["chosen"]
            scores = best.get(code, row["score"]), row["score"]
            best[code] = None if None in scores else max(scores)
        shown = (row["score"] for _, row in rows if row["chosen"] and row["score"] is not None)
        return [min(shown, default=None), *(number for pair in best.items() for number in pair)]

    def write(self, path: Path, title: str, reports: Mapping[str, Report]) -> None:
        sources = files("sgg.visualization")
        page = Template(sources.joinpath("page.html").read_text("utf-8"))
        data = {
            "words": list(self.words),
            "phrases": list(self.phrases),
            "marks": MARKS,
            "k": MARKED_K,
            "reports": [_report(name, report) for name, report in reports.items()],
        }
        before, _, after = page.substitute(
            title=escape(printable(title)),
            style=sources.joinpath("page.css").read_text("utf-8"),
            script="\n".join(sources.joinpath(name).read_text("utf-8") for name in SCRIPTS),
            data=script_json(data),
            entries="\0",
        ).partition("\0")
        with self.entries, atomic_file(path) as file:
            file.write(before.encode())
            self.entries.seek(0)
            shutil.copyfileobj(self.entries, file)
            file.write(after.encode())


def _report(name: str, report: Report) -> dict[str, Any]:
    return {
        "name": name,
        "heading": report.heading(),
        "notes": [public_text(note) for note in report.notes],
        "metrics": report.metrics,
        "intervals": report.intervals,
        "misses": report.misses,
        "predicates": list(report.predicates.items()),  # JavaScript would reorder numeric keys
    }
