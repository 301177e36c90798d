"""Writing a graph's pictures."""

import io
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path, PurePosixPath

from PIL import Image

from sgg.core import InputError, SceneGraph
from sgg.core.files import atomic_file, atomic_path, write_bytes
from sgg.visualization.diagram import diagram
from sgg.visualization.overlay import overlay

PhotoLoader = Callable[[SceneGraph], Image.Image | None]


def require_graphviz() -> None:
    if shutil.which("dot") is None:
        raise InputError(
            "diagrams need Graphviz's `dot` program: use ./run, or install it with "
            "`conda install -c conda-forge graphviz` or your system's package manager"
        )


def write_pictures(
    graphs: Iterable[SceneGraph],
    folder: Path,
    load_photo: PhotoLoader,
    max_edges: int | None = None,
) -> Iterator[Path]:
    """Write NAME.boxes.jpg and NAME.graph.{dot,svg,png} for each graph, yielding NAME's path."""
    require_graphviz()

    def write(job: tuple[SceneGraph, str]) -> Path:
        graph, name = job
        with atomic_file(folder / f"{name}.boxes.jpg") as file:
            overlay(graph, load_photo(graph)).save(file, "JPEG", quality=90, subsampling=0)
        source = diagram(graph, max_edges).source.encode()
        write_bytes(folder / f"{name}.graph.dot", source)
        with (
            atomic_path(folder / f"{name}.graph.svg") as svg,
            atomic_path(folder / f"{name}.graph.png") as png,
        ):
            _run_dot(source, "-Tsvg", f"-o{svg}", "-Tpng", f"-o{png}")  # one layout serves both
        return folder / name

    jobs = _with_names(graphs)
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        while batch := list(islice(jobs, 64)):
            yield from pool.map(write, batch)


def _with_names(graphs: Iterable[SceneGraph]) -> Iterator[tuple[SceneGraph, str]]:
    """File names from the ids: safe, and distinct even where letter case does not count."""
    used: set[str] = set()
    for number, graph in enumerate(graphs, 1):
        last_part = PurePosixPath(graph.id.replace("\\", "/")).name
        stem = re.sub(r"\.(jpe?g|png|webp|gif|bmp|tiff?)$", "", last_part, flags=re.IGNORECASE)
        name = re.sub(r"[^\w-]+", "_", stem)[:56] or str(number)
        while name.casefold() in used:
            name += f"-{number}"
        used.add(name.casefold())
        yield graph, name


def _run_dot(source: bytes, *options: str) -> bytes:
    result = subprocess.run(["dot", *options], input=source, capture_output=True)
    if result.returncode:
        raise InputError(
            f"Graphviz failed: {' '.join(result.stderr.decode(errors='replace').split())}"
        )
    return result.stdout


def side_by_side(graph: SceneGraph, photo: Image.Image | None) -> Image.Image:
    """The overlay with the diagram to its right, where Graphviz is installed."""
    left = overlay(graph, photo)
    if shutil.which("dot") is None:
        return left
    right = Image.open(io.BytesIO(_run_dot(diagram(graph).source.encode(), "-Tpng")))
    both = Image.new("RGB", (left.width + right.width, max(left.height, right.height)), "white")
    both.paste(left, (0, (both.height - left.height) // 2))
    both.paste(right, (left.width, (both.height - right.height) // 2))
    return both
