"""Finding the sets that a file or folder holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from sgg.core import InputError
from sgg.formats.format import FORMATS, Format, format_of
from sgg.formats.source_file import Request, SourceFile
from sgg.formats.splits import split_named
from sgg.formats.unknown import unknown_format
from sgg.formats.vg150_arrays import was_exported

PROBED_FILES = 5
PROBED_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Part:
    """One set of graphs in a source.

    Args:
        path: its file, or the folder that stands for it.
        format: how to read it.
        files: one, unless the format has a file for each image.
        claims_folder: its layout makes it the folder's set, whatever else lies there.
        batches: its parts, if it lies in several folders; it then has no `files`.
    """

    path: Path
    format: Format
    files: list[SourceFile]
    claims_folder: bool = False
    batches: Sequence["Part"] = ()

    @property
    def split(self) -> str | None:
        return split_named(self.path.name)


def find_parts(path: Path, request: Request) -> list[Part]:
    """The sets that make up a source, or the wanted split of it."""
    if not path.is_dir():
        file = SourceFile(path, request)
        if (kind := format_of(file)) is None:
            raise (path.suffix.lower() != ".xml" and file.fault) or unknown_format(path, file)
        return [Part(path, kind, [file])]
    if found := _parts_in(path, request) or _batches(path, request):
        return found
    patterns = (
        f"{depth}[!.]*{suffix}" for depth in ("", "*/") for suffix in _suffixes() + [".xml"]
    )
    files = (file for pattern in patterns for file in sorted(path.glob(pattern)) if file.is_file())
    raise unknown_format(path, next((SourceFile(file, request) for file in files), None))


def _batches(folder: Path, request: Request) -> list[Part]:
    """Subfolders that each hold one set, all in one format, are together one set."""
    inner = sorted(path for path in folder.iterdir() if path.is_dir() and path.name[0] != ".")
    parts = [part for path in inner for part in _parts_in(path, request, is_split=True)]
    homes = {part.files[0].path.parent for part in parts if not part.split}
    if len(homes) < len(parts) or any(part.format is not parts[0].format for part in parts):
        names = ", ".join(str(part.path.relative_to(folder)) for part in parts[:8])
        raise InputError(f"{folder}: holds sets only in its subfolders ({names}); name one")
    return [Part(folder, parts[0].format, [], batches=parts)] if parts else []


def _listed(parts: list[Part]) -> str:
    return ", ".join(part.path.name for part in parts[:8])


def several_sets(path: Path, parts: list[Part]) -> InputError:
    return InputError(f"{path}: holds several sets ({_listed(parts)}); name one")


def _parts_in(folder: Path, request: Request, is_split: bool = False) -> list[Part]:
    files = _candidates(folder)
    packed = _recognised([file for file in files if file.suffix.lower() == ".h5"], request)
    exported = [part for part in packed if was_exported(part.path)]
    if whole := _whole_folder(folder, files, [p for p in packed if p not in exported], request):
        return [replace(whole, claims_folder=True)]
    if is_split:
        return _recognised(files, request)
    places = files + sorted(p for p in folder.iterdir() if split_named(p.name) and p.is_dir())
    # Recognising a JSON file reads all of it, so those of other splits are left alone.
    named = [p for p in places if request.split and split_named(p.name) == request.split]
    if not exported and (found := _recognised(named, request)):
        return found
    found = _recognised(places, request)
    if exported and len(found) > 1 and not all(part.split for part in found):
        raise several_sets(folder, found)  # else the export may stand in for its own source
    if request.split is None or len(found) == len(exported) == 1 or not any(p.split for p in found):
        return found
    if wanted := [part for part in found if part.split == request.split]:
        return wanted
    raise InputError(f"{folder}: has no {request.split} split, only {_listed(found)}")


def _whole_folder(
    folder: Path, files: list[Path], packed: list[Part], request: Request
) -> Part | None:
    """The set of a layout that claims its folder, whatever else lies there."""
    # "VG-SGG-with-attri.h5" sorts before "VG-SGG.h5", and holds all that it does.
    if len(packed) == 1 or {p.path.name for p in packed} == {"VG-SGG.h5", "VG-SGG-with-attri.h5"}:
        return packed[0]
    if (genome := folder / "scene_graphs.json") in files:  # holds all that relationships.json does
        return find_parts(genome, request)[0]
    for kind in reversed(FORMATS.values()):
        own = [file for file in files if kind.per_image and _may_be(kind, file)]
        probed = [file for file in own[:PROBED_FILES] if file.stat().st_size < PROBED_BYTES]
        if any(kind.fits(SourceFile(file, request)) for file in probed):
            return Part(folder, kind, [SourceFile(file, request) for file in own])
    return None


def _recognised(places: list[Path], request: Request) -> list[Part]:
    parts = []
    for place in places:
        if place.is_dir():
            inner = _parts_in(place, request, is_split=True)
            if len(inner) > 1:
                raise several_sets(place, inner)
            parts += [replace(part, path=place) for part in inner or _batches(place, request)]
        elif (kind := format_of(file := SourceFile(place, request))) and kind.suffixes:
            parts.append(Part(place, kind, [file]))
        elif file.fault and place.suffix.lower() == ".json":
            raise file.fault
    return parts


def _may_be(kind: Format, file: Path) -> bool:
    is_companion = any(fnmatch(file.name, pattern) for pattern in kind.companions)
    return file.suffix.lower() in kind.suffixes and not is_companion


def _suffixes() -> list[str]:
    return list(dict.fromkeys(suffix for kind in FORMATS.values() for suffix in kind.suffixes))


def _candidates(folder: Path) -> list[Path]:
    suffixes = _suffixes()
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and path.is_file()
    )
