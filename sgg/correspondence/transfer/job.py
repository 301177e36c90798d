"""Carrying one annotation to many photos, and writing the results."""

from pathlib import Path

from sgg.core import InputError
from sgg.core.files import atomic_file
from sgg.core.images import load_image
from sgg.correspondence.data.file_lists import list_files
from sgg.correspondence.data.keypoints import write_keypoints
from sgg.correspondence.transfer.annotation_files import read_annotation
from sgg.correspondence.transfer.annotations import Mask, Parts, Points, picture_of
from sgg.correspondence.transfer.photo_pairs import Transfer
from sgg.engine.run_folder import RunFolder
from sgg.formats import write_graphs
from sgg.formats.photos import SUFFIXES

GRAPHS = "graphs.jsonl"
ENDINGS = {Points: ".keypoints.csv", Mask: ".mask.png"}


class TransferJob:
    """Every input is read once before anything is written.

    Args:
        photo: the annotated photo.
        annotation: its keypoints, mask or scene graph.
        targets: photos, or folders of them.
        out: the folder for the results, which must hold no input.
    """

    def __init__(self, photo: Path, annotation: Path, targets: list[str], out: Path) -> None:
        self.source, self.out = load_image(photo), out
        self.given = read_annotation(annotation, photo, self.source.size)
        if isinstance(self.given, Parts) and self.given.graph.ignores_exif:
            self.source = load_image(photo, upright=False)
        self.targets = _with_names(list_files(targets, SUFFIXES, "photo"))
        for path in (photo, annotation, *self.targets.values()):
            # Results there could replace annotations, and a second run would take them for photos.
            if out.resolve() in (path.parent.resolve(), path.resolve().parent):
                raise InputError(f"{out}: holds the input {path.name}; write to another folder")
        for path in self.targets.values():
            load_image(path)

    def run(self, transfer: Transfer, least: float, mirrored: bool) -> list[int]:
        """How many keypoints, labels or objects each target received."""
        source, drawn = transfer.encode(self.source, mirrored), self.given.draw(self.source)
        RunFolder(self.out).set_aside(self._annotation_files())  # they may have been corrected
        given = self.given.mirrored() if mirrored else self.given
        graphs, kept = [], []
        for name, path in self.targets.items():
            photo = load_image(path)
            target = transfer.encode(photo)
            backward = transfer.warp(target, source)
            carried = given.carry(transfer.warp(source, target), backward, least)
            kept.append(len(carried))
            match carried:
                case Points(keypoints, matchability):
                    write_keypoints(self.out / (name + ENDINGS[Points]), keypoints, matchability)
                case Mask(image):
                    with atomic_file(self.out / (name + ENDINGS[Mask])) as file:
                        image.save(file, "PNG")
                case Parts():
                    graphs.append(carried.located_at(path))
            picture = picture_of(self.source, drawn, carried.draw(photo), backward)
            with atomic_file(self.out / f"{name}.warp.jpg") as file:
                picture.save(file, "JPEG", quality=90)
        if graphs:
            write_graphs(self.out / GRAPHS, graphs)
        return kept

    def unmirrorable(self) -> int:
        """How many relations a mirror makes false, and has no predicate for."""
        if not isinstance(self.given, Parts):
            return 0
        return len(self.given.graph.relations) - len(self.given.mirrored().graph.relations)

    def _annotation_files(self) -> list[Path]:
        if isinstance(self.given, Parts):
            return [self.out / GRAPHS]
        return [self.out / (name + ENDINGS[type(self.given)]) for name in self.targets]


def _with_names(paths: list[Path]) -> dict[str, Path]:
    """Each photo once, under a name that is distinct even where letter case does not count."""
    named, used = {}, set()
    for number, path in enumerate({path.resolve(): path for path in paths}.values(), 1):
        name = path.stem
        while name.casefold() in used:
            name += f"-{number}"
        used.add(name.casefold())
        named[name] = path
    return named
