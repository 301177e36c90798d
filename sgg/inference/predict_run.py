"""What `sgg predict` does. Decoding runs ahead of the model, and drawing behind it."""

import gc
import shutil
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from PIL import Image
from tqdm import tqdm

from sgg.core import GraphSet, InputError, SceneGraph
from sgg.core.errors import counted, printable
from sgg.core.files import reading
from sgg.core.images import load_photo
from sgg.inference import DEFAULT_WEIGHTS
from sgg.inference.predict_inputs import blank_graphs, find_photos, given_graphs
from sgg.inference.predict_journal import GRAPHS, Journal, Stamp, digest, file_digest
from sgg.visualization import Gallery

DECODED_AHEAD = 2


@dataclass
class PredictRun:
    """Nothing in `out` changes until the model has given its first result."""

    photos: Sequence[str]
    out: Path
    weights: Path | None = None
    boxes: str | None = None
    detector: str | None = None
    device: str = "auto"
    min_object_score: float | None = None
    objects: list[str] | None = None
    predicates: list[str] | None = None
    pictures: bool = True
    price: float = 0.0
    skipped = 0

    def run(self) -> None:
        jobs = self._jobs()
        with self._locked(), ExitStack() as stack:
            journal = Journal(self.out, self._model_stamp())
            gallery = Gallery(self.out, price=self.price) if self.pictures else None
            remaining = journal.remaining(jobs)
            results, done_before = self._results(remaining), len(jobs) - len(remaining)
            with _collection_paused():
                first = list(islice(results, 1))
            if not (first or done_before):
                raise InputError("no photo could be used")
            if note := journal.set_aside():
                print(note)
            append = stack.enter_context(journal.appending())
            if gallery:
                stack.enter_context(gallery)
                for graph in journal.kept:
                    gallery.add(graph)
            made, skipped_before = 0, self.skipped
            bar = tqdm(total=len(jobs), initial=done_before, unit="photo", disable=None)
            with bar:
                for made, (stamp, graph, photo) in enumerate(chain(first, results), 1):
                    append(stamp, graph)
                    if gallery:
                        gallery.add(graph, photo)
                    bar.update(done_before + made + self.skipped - skipped_before - bar.n)
        counts = [f"{counted(made, 'graph')} written"]
        counts += [f"{len(journal.kept):,} kept from before"] * bool(len(journal.kept))
        counts += [f"{counted(self.skipped, 'photo')} skipped"] * bool(self.skipped)
        print(
            f"{journal.path}: {', '.join(counts)}" + (f"; open {gallery.page}" if gallery else "")
        )
        for note in (self._notes() if made else []) + (gallery.notes() if gallery else []):
            print(printable(note))

    @cached_property
    def _predictor(self) -> Any:
        from sgg.inference.predictor import Predictor  # a run with nothing to do needs no torch

        return Predictor.load(
            self.weights,
            detector=self.detector,
            device=self.device,
            min_object_score=self.min_object_score,
            objects=self.objects,
            predicates=self.predicates,
        )

    def _jobs(self) -> GraphSet:
        folder = self.out.resolve()
        photos = find_photos(self.photos, self._skip)
        if self.boxes is None:
            return blank_graphs(photos, folder)
        if Path(self.boxes).resolve() in (folder, folder / GRAPHS):
            raise InputError(f"{self.boxes}: is where the results go; choose another folder")
        return given_graphs(self.boxes, photos if self.photos else None, folder, self._skip)

    def _results(self, jobs: GraphSet) -> Iterator[tuple[Stamp, SceneGraph, Image.Image | None]]:
        """Each usable job's stamp, its graph and its photo."""
        for row, (job, stamp, decoding) in enumerate(_decoded(jobs)):
            try:
                photo = decoding.result()
            except InputError as error:
                photo = None
                if not self.boxes or jobs.has_photo(row) or self._predictor.needs_photos:
                    self._skip(error)
                    continue
            if self.boxes:
                yield stamp, self._predictor.relate(job, photo), photo
            elif photo:
                found = self._predictor.detect_and_relate(photo)
                yield stamp, replace(found, id=job.id, image=job.image, folder=job.folder), photo

    def _skip(self, cause: object) -> None:
        self.skipped += 1
        tqdm.write(printable(f"skipped: {cause}"), file=sys.stderr)

    def _model_stamp(self) -> str:
        weights = _contents((self.weights or DEFAULT_WEIGHTS).expanduser())
        path = Path(self.detector or "").expanduser()
        detector = _contents(path) if self.detector and path.exists() else self.detector
        names = [] if self.objects is self.predicates is None else [self.objects, self.predicates]
        return digest(weights, detector, self.min_object_score, bool(self.boxes), *names)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if self.out.exists() and not self.out.is_dir():
            raise InputError(f"{self.out}: is not a folder")
        is_new = not self.out.exists()
        self.out.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.out / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"{self.out}: another run is writing here") from error
        with lock:
            try:
                yield
            finally:
                if is_new and [path.name for path in self.out.iterdir()] == [".lock"]:
                    shutil.rmtree(self.out, ignore_errors=True)

    def _notes(self) -> list[str]:
        notes = []
        if not self._predictor.finds_relations:
            notes.append(
                f"{self.weights} holds only a detector; give it as --detector for relations"
            )
        if unknown := list(self._predictor.unknown_labels):
            listed = ", ".join(unknown[:5]) + (", ..." if len(unknown) > 5 else "")
            notes.append(f"Labels that the model does not know have no relations: {listed}")
        return notes


def _decoded(jobs: GraphSet) -> Iterator[tuple[SceneGraph, Stamp, Future[Image.Image]]]:
    pending: deque[tuple[SceneGraph, Stamp, Future[Image.Image]]] = deque()
    with ThreadPoolExecutor(DECODED_AHEAD) as pool:
        for job in jobs:
            pending.append((job, Stamp.of(job), pool.submit(load_photo, job)))
            if len(pending) > DECODED_AHEAD:
                yield pending.popleft()
        yield from pending


def _contents(path: Path) -> list[str]:
    hashes = []
    for file in sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]:
        with reading(file):
            hashes.append(file_digest(file))
    return hashes


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Importing torch and transformers makes no garbage, but the search for it takes a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
