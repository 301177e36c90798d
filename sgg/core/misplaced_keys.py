"""Refusing relations, objects or scores under another key, where they would silently vanish."""

import re
from functools import lru_cache
from typing import Any

from sgg.core.errors import InputError
from sgg.core.graph import Extras

_SCORE = r"(score|conf|confidence|prob|probabilit(y|ie)|logit|likelihood|certainty)s?"
_LIST = r"(_(list|annotation|pair|tuple|index|idx|label)s?)?"
_NAMES = {
    "relations": rf"(\w+_)?(rel|relation|relationship|triplet|triple|edge|predicate)s?{_LIST}",
    "objects": rf"(\w+_)?(obj|object|b?boxe|detection|annotation|instance|node|entitie)s{_LIST}",
    # An object's other numbers, such as its `occlusion_score` or `weight`, are the user's own.
    "object score": rf"((pred|det|detection|obj|object|b?box|class|cls|label)_?)?{_SCORE}|p",
    "relation score": rf"\w*{_SCORE}|p|weight|rank",
    "scores": rf"\w*{_SCORE}",
}
_ENDS = {"subject", "subject_id", "subj", "sub", "predicate", "predicate_id"}


@lru_cache(maxsize=4096)
def _names(key: str, meaning: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", key.strip()).lower()
    return re.fullmatch(_NAMES[meaning], words) is not None


def _holds(key: str, value: Any, meaning: str) -> bool:
    if "score" in meaning:
        is_number = isinstance(value, int | float) or str(value).replace(".", "", 1).isdecimal()
        fits = isinstance(value, list) or (is_number and meaning != "scores")
        return fits and _names(key, meaning)
    if not (value and isinstance(value, list | dict)):
        return False
    first = next(iter(value.values() if isinstance(value, dict) else value))
    has_ends = meaning == "relations" and isinstance(first, dict) and not _ENDS.isdisjoint(first)
    return has_ends or (_names(key, meaning) and isinstance(first, list | dict))


def refuse_misplaced(others: dict[str, Any], meaning: str, right_key: str, place: object) -> None:
    """`others` are the unknown keys of something that lacks `right_key`."""
    for key, value in others.items():
        if _holds(key, value, meaning):
            raise InputError(
                f"{place}: `{key}` seems to hold the {meaning}, which must be given as {right_key}"
            )


def without_scores(extras: Extras) -> Extras:
    """Without the keys that would be refused once `score` itself has gone."""

    def kept(keys: dict[str, Any], meaning: str) -> dict[str, Any]:
        return {key: value for key, value in keys.items() if not _holds(key, value, meaning)}

    return Extras(
        kept(extras.graph, "scores"),
        {row: kept(keys, "object score") for row, keys in extras.objects.items()},
        {row: kept(keys, "relation score") for row, keys in extras.relations.items()},
    )
