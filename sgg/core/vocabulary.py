"""The names behind label ids."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sgg.core.errors import InputError, suggestion

NO_LABEL = "(no label)"  # of the boxes of a file that labels none


def canonical(name: str) -> str:
    """What is left of a name without letter case, spacing and the encoding of its accents."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The first spelling of each name, in order."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(canonical(name), name)
    return tuple(spellings.values())


def lookup(names: Iterable[str], known: Sequence[str]) -> np.ndarray:
    """The position in `known` of each name, however it is spelt, or -1."""
    positions = {canonical(name): index for index, name in enumerate(known)}
    positions |= {name: index for index, name in enumerate(known)}
    found = [positions.get(name, positions.get(canonical(name), -1)) for name in names]
    return np.array(found, dtype=np.int32)


def swap_sides(name: str, sides: Sequence[tuple[str, str]] = (("left", "right"),)) -> str:
    """With each word of `sides` as its opposite: "toTheLeftOf" gives "toTheRightOf"."""
    opposite = dict(sides) | {right: left for left, right in sides}
    hump = "(?<=[a-z])(?=[A-Z])"
    word = rf"(?:(?<![A-Za-z])|{hump})(?ai:{'|'.join(opposite)})(?=(?i:most|of)|{hump}|[^A-Za-z]|$)"

    def swapped(match: re.Match[str]) -> str:
        new = opposite[match[0].lower()]
        if match[0].isupper():
            return new.upper()
        return new.capitalize() if match[0][0].isupper() else new

    return re.sub(word, swapped, name)


def mirror_ids(names: Sequence[str], stated: Sequence[str] = ()) -> np.ndarray:
    """The id each name has in a mirror ("left of" gives "right of"), or -1 if that is missing.

    `stated` lists names two by two, each the other's mirror image whatever its words say.
    """

    def mirrored(name: str) -> str:
        return canonical(swap_sides(name)).replace(" ", "")

    unspaced = [canonical(name).replace(" ", "") for name in names]
    partners = lookup(map(mirrored, names), unspaced)
    unchanged = [mirrored(name) == plain for name, plain in zip(names, unspaced, strict=True)]
    ids = np.where(unchanged, np.arange(len(names)), partners)
    pairs = lookup(stated, names)
    if (pairs < 0).any():
        unknown = stated[int(pairs.argmin())]
        raise InputError(f"no predicate {unknown!r} to mirror{suggestion(unknown, names)}")
    ids[np.isin(ids, pairs)] = -1
    ids[pairs] = pairs.reshape(-1, 2)[:, ::-1].flatten()
    return ids


@dataclass(frozen=True)
class Vocabulary:
    """Object and predicate names. Ids count from 0, and there is no background entry."""

    objects: tuple[str, ...] = ()
    predicates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for kind in ("objects", "predicates"):
            given = getattr(self, kind)
            is_list = isinstance(given, Iterable) and not isinstance(given, str | set)
            names = tuple(given) if is_list else (None,)
            if not all(isinstance(name, str) for name in names):
                raise InputError(f"a Vocabulary's `{kind}` must be a list of names: {given!r:.60}")
            object.__setattr__(self, kind, names)

    def merged(self, *others: "Vocabulary") -> "Vocabulary":
        """Every name once, ours first, with spellings of one name made one."""
        parts = (self, *others)
        return Vocabulary(
            distinct(chain.from_iterable(part.objects for part in parts)),
            distinct(chain.from_iterable(part.predicates for part in parts)),
        )
