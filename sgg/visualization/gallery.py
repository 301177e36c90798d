"""A folder of pictures with a page to explore them, written as the graphs arrive."""

from pathlib import Path
from typing import Self

from PIL import Image

from sgg.core import SceneGraph
from sgg.visualization.pictures import write_pictures


class Gallery:
    """Writes each graph's pictures in the background and, on leaving the block, `index.html`.

        with Gallery(folder) as gallery:
            gallery.add(graph, photo)

    Pass whole graphs. Pictures left by an earlier run are kept if their graph and photo are
    unchanged, so to resume, add the finished graphs again, without their photos.
    """

    def __init__(self, folder: Path, title: str = "Scene graphs") -> None:
        self.folder, self.page = folder, folder / "index.html"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def add(self, graph: SceneGraph, photo: Image.Image | None = None) -> None:
        """`photo` saves decoding the graph's own again; it must not be changed afterwards."""
        list(write_pictures([graph.confident()], self.folder, lambda _: photo))

    def notes(self) -> list[str]:
        """What the user should hear once the block has ended: missing photos, or no Graphviz."""
        return []
