"""Finding the photos that an annotation file names."""

import os
from pathlib import Path, PureWindowsPath

from sgg.core.photo_headers import header_size

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff")
USUAL_FOLDERS = ("images", "", "../images")
GENOME_FOLDERS = ("VG_100K", "VG_100K_2", "images/VG_100K", "images/VG_100K_2")


class Photos:
    """Looks in the usual places beside the annotations. Each folder is listed only once."""

    def __init__(self, folder: Path, *subfolders: str) -> None:
        self.folder, self.subfolders = folder.resolve(), (*subfolders, *USUAL_FOLDERS)
        self._listings: dict[str, dict[str, str]] = {}

    def find(self, name: str) -> str | None:
        """The photo's path from the folder; letter case and the suffix may differ from `name`."""
        name = name.replace("\\", "/")
        parent, _, file_name = name.rpartition("/")
        if parent and os.path.isfile(os.path.join(self.folder, name)):
            return name
        # Annotation tools store paths of the annotator's machine, of which only the end is useful.
        listing = self._listing("" if parent and PureWindowsPath(name).anchor else parent)
        return listing.get(file_name) or listing.get(os.path.splitext(file_name)[0].casefold())

    def locate(self, name: str) -> str:
        """As `find`, but for an absent photo, where it is expected."""
        if found := self.find(name):
            return found
        written = PureWindowsPath(name)
        return f"images/{written.name}" if written.anchor or len(written.parts) == 1 else name

    def size(self, image: str, upright: bool = True) -> tuple[int, int] | None:
        return header_size(os.path.join(self.folder, image), upright)

    def _listing(self, parent: str) -> dict[str, str]:
        if parent not in self._listings:
            listing = self._listings[parent] = {}
            for subfolder in self.subfolders:
                prefix = os.path.join(subfolder, parent, "")
                if (self.folder / prefix).is_dir():
                    for name in sorted(os.listdir(self.folder / prefix)):
                        stem, suffix = os.path.splitext(name)
                        if suffix.lower() in SUFFIXES:
                            path = listing.setdefault(name, prefix + name)
                            listing.setdefault(stem.casefold(), path)
        return self._listings[parent]
