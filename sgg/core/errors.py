"""The one error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cause, on one line."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message that proposes the closest known word, if one is close."""
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(word.casefold(), by_folded, n=1)
    return f"; did you mean {by_folded[close[0]]}?" if close else ""


def counted(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("x", "s", "ch")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def printable(text: str) -> str:
    """Users' labels must not carry line breaks or terminal escapes into a report or a picture."""
    return "".join(character if character.isprintable() else " " for character in text)
