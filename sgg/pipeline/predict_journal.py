"""`graphs.jsonl` as it grows, with a record of what each line was made from."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np

from sgg.core import GraphSet, InputError, SceneGraph
from sgg.core.files import write_bytes
from sgg.core.images import photo_stamp
from sgg.core.validation import validate
from sgg.formats.jsonl import encode_graph, read_jsonl, write_graphs

GRAPHS, STAMPS = "graphs.jsonl", ".graphs.stamps"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _stamp(job: SceneGraph) -> str:
    """Changes with the photo, and with the given boxes."""
    return digest(photo_stamp(job), encode_graph(job, job.folder))


class Journal:
    """The stamps' first line names the model; each other, an id and what it was made from."""

    def __init__(self, folder: Path, model: str) -> None:
        self.path, self._stamps, self._model = folder / GRAPHS, folder / STAMPS, model
        self._stamp_of: dict[str, str] = {}
        self._earlier, self.kept = GraphSet.of([]), GraphSet.of([])
        self._is_other_model = False
        if not self.path.exists():
            return
        if not self._stamps.exists():
            raise InputError(f"{self.path}: `sgg predict` did not write it; choose another folder")
        _drop_unfinished_line(self._stamps)
        heading, _, rest = self._stamps.read_text(errors="replace").partition("\n")
        self._is_other_model = heading != model
        if not self._is_other_model:
            _drop_unfinished_line(self.path)
            self._earlier = validate(read_jsonl(self.path))
            self._stamp_of = {line[:32]: line[32:] for line in rest.split()}

    def remaining(self, jobs: GraphSet) -> GraphSet:
        """The jobs with no result yet, or an outdated one. `kept` is then every other result."""
        ids = self._earlier.ids.tolist()
        done = set(ids)
        is_done = [
            name in done and self._stamp_of.get(digest(name)) == _stamp(jobs[row])
            for row, name in enumerate(jobs.ids.tolist())
        ]
        jobs = jobs.take(np.flatnonzero(np.logical_not(is_done)))
        again = set(jobs.ids.tolist())
        self.kept = self._earlier.take(np.flatnonzero([name not in again for name in ids]))
        return jobs

    def set_aside(self) -> Path | None:
        """Another model's results are neither mixed with these nor lost."""
        if not self._is_other_model:
            return None
        names = (self.path.with_name(f"earlier_graphs_{number}.jsonl") for number in count(1))
        return self.path.rename(next(path for path in names if not path.exists()))

    @contextmanager
    def appending(self) -> Iterator[Callable[[SceneGraph, SceneGraph], None]]:
        """A function of a job and its result."""
        if not self.path.exists():
            write_bytes(self._stamps, f"{self._model}\n".encode())
        elif len(self.kept) < len(self._earlier):
            write_graphs(self.path, self.kept)
        folder = self.path.parent.resolve()
        with self._stamps.open("ab") as stamps, self.path.open("ab") as graphs:

            def append(job: SceneGraph, result: SceneGraph) -> None:
                # The stamp goes first: one without its line only means that the job is done again.
                stamps.write(f"{digest(job.id)}{_stamp(job)}\n".encode())
                stamps.flush()
                graphs.write(encode_graph(result, folder))
                graphs.flush()

            yield append


def _drop_unfinished_line(path: Path) -> None:
    with path.open("rb") as file:
        whole = sum(len(line) for line in file if line.endswith(b"\n"))
        file.seek(whole)
        rest = file.read()
    if rest:
        try:
            json.loads(rest)["objects"]
        except (ValueError, TypeError, KeyError):
            os.truncate(path, whole)
        else:  # a whole graph, as an editor may leave it
            with path.open("ab") as file:
                file.write(b"\n")
