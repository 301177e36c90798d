"""A graph's picture files, and their names."""

import io
import os
import re
from pathlib import Path, PurePosixPath, PureWindowsPath

from PIL import Image

from sgg.core import SceneGraph
from sgg.core.errors import printable
from sgg.core.files import atomic_path, write_bytes
from sgg.visualization.diagram import diagram, has_graphviz, run_dot
from sgg.visualization.overlay import overlay


class Names:
    """Each graph's file name and title, from its id. The same ids in turn get the same names."""

    def __init__(self) -> None:
        self.used: set[str] = set()

    def __call__(self, graph: SceneGraph) -> tuple[str, str]:
        """The name is safe, and distinct even where letter case does not count."""
        number, path = len(self.used) + 1, PurePosixPath(graph.id.replace("\\", "/"))
        stem = re.sub(r"\.(jpe?g|png|webp|gif|bmp|tiff?)$", "", path.name, flags=re.IGNORECASE)
        name = first_choice = re.sub(r"[^\w-]+", "_", stem)[:56] or str(number)
        while name.casefold() in self.used:
            name += f"-{number}"
        self.used.add(name.casefold())
        # A page gets passed around, so it must not tell where its maker keeps things.
        title = graph.id
        if os.pardir in path.parts or PureWindowsPath(graph.id).root:
            title = path.name if name == first_choice else f"{path.name} ({number})"
        return name, printable(title) or name


def jpeg(picture: Image.Image, quality: int, subsampling: str = "4:4:4") -> bytes:
    """Without the photo's comment and XMP, which Pillow would copy."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality, subsampling=subsampling, comment=b"", xmp=b"")
    return file.getvalue()


def write_diagram(graph: SceneGraph, stem: Path, max_edges: int | None, render: bool) -> None:
    """Write STEM.graph.dot and, if `render`, .svg and .png."""
    source = diagram(graph, max_edges).source
    write_bytes(f"{stem}.graph.dot", source.encode())
    if render:
        with atomic_path(f"{stem}.graph.svg") as svg, atomic_path(f"{stem}.graph.png") as png:
            run_dot(source, "-Tsvg", f"-o{svg}", "-Tpng", f"-o{png}")  # one layout serves both


def side_by_side(graph: SceneGraph, photo: Image.Image | None) -> Image.Image:
    """The overlay with the diagram to its right, where Graphviz is installed."""
    left = overlay(graph, photo)
    if not has_graphviz():
        return left
    right = Image.open(io.BytesIO(run_dot(diagram(graph).source, "-Tpng")))
    both = Image.new("RGB", (left.width + right.width, max(left.height, right.height)), "white")
    both.paste(left, (0, (both.height - left.height) // 2))
    both.paste(right, (left.width, (both.height - right.height) // 2))
    return both
