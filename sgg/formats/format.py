"""What a file format is, and the registry of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sgg.core import GraphSet, Vocabulary
from sgg.core.registry import Registry
from sgg.formats.records import Record
from sgg.formats.source_file import SourceFile


@dataclass(frozen=True)
class Format:
    """How to recognise, read and perhaps write one kind of file.

    Args:
        read: gives a file's graphs, each as a dictionary like a line of the scene-graph file, or
            all as a GraphSet.
        keys: the keys that mark such a file: of its JSON object, or of its array's first entry.
        per_image: each file holds one image, and a folder of them is one set.
        recognises: tells such a file where its `keys` alone do not.
        title: what messages call it; by default its name in the registry.
        inner_keys: further keys that it has, at any depth. With `keys` and `shape`, they explain
            to the user of an unknown file how it differs.
        shape: what the file is as a whole.
        suffixes: of the files in a folder that may be of this format.
        companions: patterns of the files beside it that are read too, which no output may replace.
        find_companions: gives those that are known by their content.
        vocabulary: the names, in order, of a `per_image` set; by default those used, sorted.
        write: given a path, a set and its split if known, writes the set, and returns a phrase for
            each thing that it could not keep.
        instructions: given the same path and set, says what to do with the written file.
    """

    read: Callable[[SourceFile], GraphSet | Iterable[dict[str, Any] | Record]]
    keys: Sequence[str] = ()
    per_image: bool = False
    recognises: Callable[[SourceFile], bool] | None = None
    title: str = ""
    inner_keys: Sequence[str] = ()
    shape: str = "one JSON object"
    suffixes: Sequence[str] = (".json",)
    companions: Sequence[str] = ()
    find_companions: Callable[[SourceFile], Iterable[SourceFile]] | None = None
    vocabulary: Callable[[list[SourceFile]], Vocabulary] | None = None
    write: Callable[[Path, GraphSet, str | None], list[str]] | None = None
    instructions: Callable[[Path, GraphSet], str] | None = None

    def fits(self, file: SourceFile) -> bool:
        if self.recognises is not None:
            return self.recognises(file)
        if self.keys:
            return set(self.keys) <= set(file.keys)
        return file.path.suffix.lower() in self.suffixes


FORMATS: Registry[Format] = Registry("format")


def format_of(file: SourceFile) -> Format | None:
    """The latest registered that fits, so that a plug-in comes before the built-in formats."""
    return next((kind for kind in reversed(FORMATS.values()) if kind.fits(file)), None)
