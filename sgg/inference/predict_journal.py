"""`graphs.jsonl` as it grows, with a record of what each line was made from."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sgg.core import GraphSet, InputError, SceneGraph
from sgg.core.files import atomic_file, write_bytes
from sgg.core.images import photo_stamp
from sgg.core.validation import validate
from sgg.formats.jsonl import encode_graph, read_jsonl

GRAPHS, STAMPS = "graphs.jsonl", ".graphs.stamps"
LAYOUT = 2  # of the stamps' file


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Stamp(NamedTuple):
    """A job's given boxes with its photo's file times, and with its photo's bytes."""

    times: str
    content: str

    @classmethod
    def of(cls, job: SceneGraph) -> "Stamp":
        """Take it before the photo is read, so that any later change outdates it."""
        return cls(_times(job), _content(job))

    def fits(self, job: SceneGraph) -> bool:
        return self.times == _times(job) or self.content == _content(job)


def _times(job: SceneGraph) -> str:
    return digest(photo_stamp(job), encode_graph(job, job.folder))


def _content(job: SceneGraph) -> str:
    with suppress(OSError, ValueError):
        if job.photo_path and job.photo_path.is_file():
            return digest(file_digest(job.photo_path), encode_graph(job, job.folder))
    return _times(job)  # no photo, or one of many in a packed file


class Journal:
    """The results in `folder`, which are this run's to continue if `model` made them.

    The stamps' first line names the model. Each other has the digests of an id, of its line as
    it was written, and of what that was made from.
    """

    def __init__(self, folder: Path, model: str) -> None:
        self.path, self._stamps = folder / GRAPHS, folder / STAMPS
        self._heading = f"{LAYOUT} {model}"
        self._written: dict[str, tuple[str, Stamp]] = {}
        self._earlier, self.kept = GraphSet.of([]), GraphSet.of([])
        self._outdated: dict[int, str] = {}  # ids, by line number
        self._is_other_model = False
        if not self.path.exists():
            return
        if not self._stamps.exists():
            raise InputError(f"{self.path}: `sgg predict` did not write it; choose another folder")
        os.truncate(self._stamps, _finished_length(self._stamps))
        heading, _, rest = self._stamps.read_text(errors="replace").partition("\n")
        self._is_other_model = heading != self._heading
        if not self._is_other_model:
            self._end_last_line()
            self._earlier = validate(read_jsonl(self.path))
            rows = (row for row in map(str.split, rest.splitlines()) if len(row) == 4)
            self._written = {name: (line, Stamp(*stamp)) for name, line, *stamp in rows}

    def remaining(self, jobs: GraphSet) -> GraphSet:
        """The jobs with no result yet, or an outdated one. `kept` is then every other result."""
        ids = self._earlier.ids.tolist()
        done = {name: self._written.get(digest(name)) for name in ids}
        is_done = [
            (written := done.get(name)) is not None and written[1].fits(jobs[row])
            for row, name in enumerate(jobs.ids.tolist())
        ]
        jobs = jobs.take(np.flatnonzero(np.logical_not(is_done)))
        again = set(jobs.ids.tolist())
        self.kept = self._earlier.take(np.flatnonzero([name not in again for name in ids]))
        numbers = [] if self._earlier.lines is None else self._earlier.lines.tolist()
        self._outdated = {n: name for n, name in zip(numbers, ids, strict=True) if name in again}
        return jobs

    def set_aside(self) -> str:
        """Clears what this run replaces, losing nothing but its own untouched lines. Returns what
        the user should hear of that."""
        if self._is_other_model:
            earlier = self.path.rename(self._free_path())
            return f"The results of another model or other settings are now in {earlier}"
        if not self._outdated:
            return ""
        corrected, earlier = [], self._free_path()
        with atomic_file(self.path) as new, self.path.open(encoding="utf-8-sig") as old:
            for number, line in enumerate(map(str.encode, old), 1):
                if number not in self._outdated:
                    new.write(line)
                elif self._written.get(digest(self._outdated[number]), [""])[0] != digest(line):
                    corrected.append(line)
            if not corrected:
                return ""
            write_bytes(earlier, b"".join(corrected))
        return f"The graphs that you edited, of photos or boxes that changed, are now in {earlier}"

    @contextmanager
    def appending(self) -> Iterator[Callable[[Stamp, SceneGraph], None]]:
        """A function of a job's stamp and its result."""
        if not self.path.exists():
            write_bytes(self._stamps, f"{self._heading}\n".encode())
        folder = self.path.parent.resolve()
        with self._stamps.open("ab") as stamps, self.path.open("ab") as graphs:

            def append(stamp: Stamp, result: SceneGraph) -> None:
                line = encode_graph(result, folder)
                # The stamp goes first: one without its line only means that the job is done again.
                stamps.write(f"{digest(result.id)} {digest(line)} {' '.join(stamp)}\n".encode())
                stamps.flush()
                graphs.write(line)
                graphs.flush()

            yield append

    def _free_path(self) -> Path:
        paths = (self.path.with_name(f"earlier_graphs_{number}.jsonl") for number in count(1))
        return next(path for path in paths if not path.exists())

    def _end_last_line(self) -> None:
        """A kill may cut it short, and an editor may leave it without a line break."""
        with self.path.open("r+b") as file:
            file.seek(finished := _finished_length(self.path))
            if not (rest := file.read()):
                return
            try:
                json.loads(rest)
            except ValueError:
                write_bytes(earlier := self._free_path(), rest)  # it may be a mistyped correction
                print(f"The unfinished last line of {self.path} is now in {earlier}")
                file.truncate(finished)
            else:
                file.write(b"\n")


def _finished_length(path: Path) -> int:
    with path.open("rb") as file:
        return sum(len(line) for line in file if line.endswith(b"\n"))
