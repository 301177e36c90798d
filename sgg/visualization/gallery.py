"""A folder of pictures with a page to explore them, written as the graphs arrive."""

import hashlib
import os
import re
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from PIL import Image

from sgg.core import InputError, SceneGraph
from sgg.core.files import reading, write_bytes
from sgg.core.images import load_photo, photo_stamp
from sgg.core.vocabulary import canonical
from sgg.evaluation import Report
from sgg.evaluation.marks import Marks
from sgg.visualization.diagram import NO_GRAPHVIZ, has_graphviz
from sgg.visualization.layouts import layouts
from sgg.visualization.names import Names
from sgg.visualization.outlines import mask_paths
from sgg.visualization.overlay import backdrop, draw_objects, image_size
from sgg.visualization.page import Index, refuse_foreign_page, script_json
from sgg.visualization.pictures import jpeg, write_diagram
from sgg.visualization.scene import Scene
from sgg.visualization.shown import default_rows

PAGE, PAGE_FILES = "index.html", "index_files"
REVISION = 2  # raise it when pictures or records change, so that old ones are drawn again
PICTURES = ("boxes.jpg", "graph.dot", "graph.svg", "graph.png")
UNFINISHED = b"// sgg is drawing this image\n"
RECORD_START = re.compile(rb"(// \w{64}\n)?receive\(\{|" + UNFINISHED)
THREADS = min(8, os.cpu_count() or 1)


class _Drawn(NamedTuple):
    name: str
    title: str
    scene: dict[str, Any]
    photo_problem: str = ""


class Gallery:
    """Writes each graph's pictures in the background and, on leaving the block, `index.html`.

        with Gallery(folder) as gallery:
            gallery.add(graph, photo)

    Pass whole graphs. Pictures left by an earlier run are kept if their graph and photo are
    unchanged, so to resume, add the finished graphs again, without their photos. Those of graphs
    that were not added again are deleted.

    Args:
        folder: where the pictures and the page go.
        title: the page's heading.
        reports: the evaluations to show, by task.
        limits: those of `sgg.mrf.selection.select`, but `price` defaults to 0.
    """

    def __init__(
        self,
        folder: Path | str,
        title: str = "Scene graphs",
        reports: Mapping[str, Report] | None = None,
        **limits: Any,
    ) -> None:
        self.folder, self.page = Path(folder), Path(folder, PAGE)
        refuse_foreign_page(self.page)
        self._title, self._reports, self._limits = title, reports or {}, limits
        self._has_graphviz = has_graphviz()
        self._names, self._index = Names(), Index()
        self._listed: set[str] = set()
        self._pool = ThreadPoolExecutor(THREADS)
        self._pending: deque[Future[_Drawn]] = deque()
        self._without_photo, self._first_problem = 0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After an error or an interruption, the page lists the images that were finished."""
        try:
            self._collect(0)
        except InputError:
            if kind is None:  # else the first error is the one to tell; Ctrl-C also stops `dot`
                raise
        finally:
            self._pool.shutdown(cancel_futures=True)
            if self._index.count:
                self._index.write(self.page, self._title, self._reports)
                self._delete_unlisted()

    def add(
        self, graph: SceneGraph, photo: Image.Image | None = None, marks: Marks | None = None
    ) -> None:
        """`photo` saves decoding the graph's own again; it must not be changed afterwards."""
        self._pending.append(
            self._pool.submit(self._draw, *self._names(graph), graph, photo, marks)
        )
        self._collect(2 * THREADS)

    def notes(self) -> list[str]:
        """What the user should hear once the block has ended: missing photos, or no Graphviz."""
        missing = f"Drawn without a photo: {self._without_photo:,}, such as {self._first_problem}"
        no_diagrams = f"Drawn without diagrams; {NO_GRAPHVIZ}"
        return [missing] * bool(self._without_photo) + [no_diagrams] * (not self._has_graphviz)

    def _collect(self, may_wait: int) -> None:
        while self._pending and (len(self._pending) > may_wait or self._pending[0].done()):
            drawn = self._pending.popleft().result()
            self._index.add(drawn.name, drawn.title, drawn.scene, not drawn.photo_problem)
            self._listed.add(drawn.name)
            self._without_photo += bool(drawn.photo_problem)
            self._first_problem = self._first_problem or drawn.photo_problem

    def _files(self, name: str) -> list[Path]:
        """The page's photo, then the PICTURES."""
        photo = self.folder / PAGE_FILES / f"{name}.jpg"
        return [photo, *(self.folder / f"{name}.{kind}" for kind in PICTURES)]

    def _delete_unlisted(self) -> None:
        """Whoever sends the folder sees only what the page lists. A record marks files as ours."""
        listed = {_identity(self.folder / PAGE_FILES / f"{name}.js") for name in self._listed}
        for record in list((self.folder / PAGE_FILES).glob("*.js")):
            if record.is_file() and _identity(record) not in listed:
                with reading(record), record.open("rb") as file:
                    is_ours = RECORD_START.match(file.read(80))
                if is_ours:
                    _delete(*self._files(record.stem), record)

    def _draw(
        self,
        name: str,
        title: str,
        graph: SceneGraph,
        photo: Image.Image | None,
        marks: Marks | None,
    ) -> _Drawn:
        rows = default_rows(graph, **self._limits)
        part, scene = graph.subgraph(*rows), Scene.of(graph, *rows, marks)
        drawn = _Drawn(name, title, scene.to_dict())
        stamp = self._stamp(scene.graph, drawn.scene)
        record = self.folder / PAGE_FILES / f"{name}.js"
        if photo is None and self._is_drawn(name, record, stamp):
            return drawn
        write_bytes(record, UNFINISHED)  # it vouches for the pictures, so it is finished last
        _delete(*self._files(name))
        try:
            photo = photo or load_photo(graph)
        except InputError as error:
            drawn, stamp = drawn._replace(photo_problem=str(error)), b""

        size = image_size(graph, photo)
        picture = backdrop(size, photo)
        if photo:
            smaller = photo.convert("RGB") if photo.width < picture.width else picture
            write_bytes(record.with_suffix(".jpg"), jpeg(smaller, 85, "4:2:0"))
        draw_objects(part, picture, size)
        write_bytes(self.folder / f"{name}.boxes.jpg", jpeg(picture, 90))
        max_edges = self._limits.get("max_relations")
        write_diagram(part, self.folder / name, max_edges, self._has_graphviz)
        try:
            placed = layouts(scene, max_edges) if self._has_graphviz else []
        except InputError:  # dot gives up on the odd tangled graph, which must not end a long run
            placed, stamp = [], b""
        masks = mask_paths(scene.graph, size)
        added = {"name": name, "size": size, "layouts": placed, "masks": masks}
        content = script_json(drawn.scene | added)
        write_bytes(record, stamp + f"receive({content})\n".encode())
        return drawn

    def _stamp(self, graph: SceneGraph, scene: dict[str, Any]) -> bytes:
        """A comment that changes with anything that the pictures depend on."""
        photo = photo_stamp(graph), graph.ignores_exif
        masks = [keys.get("mask") for keys in graph.extras.objects.values()]
        settings = REVISION, self._has_graphviz, self._limits.get("max_relations")
        inputs = [settings, photo, int(graph.width), int(graph.height), masks, script_json(scene)]
        digest = hashlib.sha256(msgspec.json.encode(inputs, order="sorted")).hexdigest()
        return f"// {digest}\n".encode()

    def _is_drawn(self, name: str, record: Path, stamp: bytes) -> bool:
        paths = self._files(name)[: None if self._has_graphviz else -2]
        with suppress(OSError):
            return record.read_bytes().startswith(stamp) and all(map(Path.exists, paths))
        return False


def _identity(path: Path) -> int | str:
    """Some file systems store a name in another letter case, or with its accents apart."""
    with reading(path):
        return path.stat().st_ino or canonical(path.name)


def _delete(*paths: Path) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{path}: cannot delete: {error.strerror}") from error
