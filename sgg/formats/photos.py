"""Finding the photos that an annotation file names."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from sgg.core import GraphSet, InputError
from sgg.core.graph import split_row
from sgg.core.graph_set import text_column
from sgg.core.photo_headers import header_size
from sgg.core.vocabulary import canonical

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff")
USUAL_FOLDERS = ("images", "", "../images")
GENOME_FOLDERS = ("VG_100K", "VG_100K_2", "images/VG_100K", "images/VG_100K_2")


class PhotoTree:
    """Every photo under a folder that the user named.

    Args:
        root: that folder. It is listed once, with its subfolders and what they link to.
    """

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: no such folder of photos")
        self.root = root.resolve()
        # File names by folder, under their stem, and under their stem and their folder's name.
        self._index: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
        seen = set()
        for folder, inner, names in os.walk(self.root, followlinks=True):
            seen.add(os.path.realpath(folder))
            paths = ((name, os.path.join(folder, name)) for name in sorted(inner))
            inner[:] = [n for n, p in paths if n[0] != "." and os.path.realpath(p) not in seen]
            place = os.path.relpath(folder, self.root).replace(os.sep, "/")
            for name in sorted(names):
                if name.lower().endswith(SUFFIXES):
                    for key in (_stem(name),), (_stem(name), os.path.basename(place)):
                        self._index[key].setdefault(place, []).append(name)

    def find(self, parents: list[str], file_name: str, hints: set[str]) -> str | None:
        """The path from the root. Of namesakes, the one whose folders are most like `parents`."""
        stem = _stem(file_name)
        by_folder = self._index.get((stem, *parents[-1:])) or self._index.get((stem,), {})
        endings = ("/".join(parents[first:]) for first in range(len(parents)))
        folders = [next((ending for ending in endings if ending in by_folder), "")]
        if not folders[0]:
            likeness = {folder: _likeness(folder, parents, hints) for folder in by_folder}
            folders = sorted(likeness, key=likeness.__getitem__, reverse=True)
            if len(folders) > 1 and likeness[folders[0]] == likeness[folders[1]]:
                raise InputError(
                    f"{self.root}: {file_name} is in both {folders[0]} and {folders[1]}; "
                    "name the folder that holds this set's photos"
                )
        if not folders:
            return None
        names = by_folder[folders[0]]
        return os.path.normpath(f"{folders[0]}/{file_name if file_name in names else names[0]}")


def _stem(name: str) -> str:
    stem, suffix = os.path.splitext(name)  # an upload's spaces become underscores
    return canonical(stem if suffix.lower() in SUFFIXES else name).replace(" ", "_")


def _likeness(folder: str, parents: list[str], hints: set[str]) -> tuple[int, int, bool]:
    parts = folder.casefold().split("/")
    ending = os.path.commonprefix([parts[::-1], [parent.casefold() for parent in parents[::-1]]])
    return len(ending), len(hints.intersection(parts)), folder == "."


class Photos:
    """Finds the photos of one annotation file. Each folder is listed only once.

    Args:
        folder: the annotations' folder, from which all paths are given.
        subfolders: where to look before the usual places.
        tree: where to look instead, if the user said.
        hint: a folder's name that tells namesakes in `tree` apart, such as the split's.
    """

    def __init__(
        self, folder: Path, *subfolders: str, tree: PhotoTree | None = None, hint: str = ""
    ) -> None:
        self.folder, self.tree = folder.resolve(), tree
        self.subfolders = (*subfolders, *USUAL_FOLDERS, f"../images/{self.folder.name}")
        self._hints = {self.folder.name.casefold(), hint}
        self._to_tree = os.path.relpath(tree.root, self.folder) if tree else ""
        self._listings: dict[str, dict[str, str]] = {}
        self._asked_as: dict[str, str] = {}

    def find(self, name: str) -> str | None:
        """The photo's path from the folder; letter case and the suffix may differ from `name`."""
        name = name.replace("\\", "/")
        parent, _, file_name = name.rpartition("/")
        if self.tree is None and parent and os.path.isfile(os.path.join(self.folder, name)):
            return name
        parents = parent.split("/") if parent else []
        if self.tree is None:
            found = self._find_nearby(parents, file_name)
        elif found := self.tree.find(parents, file_name, self._hints):
            found = os.path.join(self._to_tree, found)
        if found and parent and self._asked_as.setdefault(found, parent) != parent:
            raise InputError(
                f"{self.folder / found}: could be the photo of {name} or of "
                f"{self._asked_as[found]}/{file_name}; keep such photos in their own folders"
            )
        return found

    def locate(self, name: str) -> str:
        """As `find`, but for an absent photo, where it is expected."""
        if found := self.find(name):
            return found
        written = PureWindowsPath(name)
        is_bare = bool(written.anchor) or len(written.parts) == 1
        if self.tree is not None:
            return os.path.join(self._to_tree, written.name if is_bare else written.as_posix())
        return f"images/{written.name}" if is_bare else name

    def size(self, image: str, upright: bool = True) -> tuple[int, int] | None:
        return header_size(os.path.join(self.folder, image), upright)

    def _find_nearby(self, parents: list[str], file_name: str) -> str | None:
        # Tools store paths of their own machine, of which only the end is of use here.
        for first in range(len(parents) + 1):
            if listing := self._listing("/".join(parents[first:])):
                return listing.get(file_name) or listing.get(_stem(file_name))
        return None

    def _listing(self, parent: str) -> dict[str, str]:
        if parent not in self._listings:
            listing: dict[str, str] = {}
            for subfolder in () if PureWindowsPath(parent).anchor else self.subfolders:
                prefix = os.path.join(subfolder, parent, "")
                if os.path.isdir(self.folder / prefix):
                    for name in sorted(os.listdir(self.folder / prefix)):
                        if name.lower().endswith(SUFFIXES):
                            listing.setdefault(_stem(name), listing.setdefault(name, prefix + name))
            self._listings[parent] = listing
        return self._listings[parent]


def relocated(graphs: GraphSet, photos: Photos) -> GraphSet:
    """Each graph's photo looked for anew by its `image`, or by its id if it has none."""

    def photo(image: str, name: str) -> str:
        if not image:
            return photos.find(name) or ""
        return image if split_row(image)[1] is not None else photos.locate(image)

    images = map(photo, graphs.images.tolist(), graphs.ids.tolist())
    return replace(graphs, images=text_column(images), folder=photos.folder)
