"""A graph's picture files."""

import io
from pathlib import Path

from PIL import Image

from sgg.core import SceneGraph
from sgg.core.files import atomic_path, write_bytes
from sgg.visualization.diagram import diagram, has_graphviz, run_dot
from sgg.visualization.overlay import overlay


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
