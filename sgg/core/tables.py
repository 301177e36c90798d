"""Tables for the terminal and for Markdown."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sgg.core.errors import printable


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", printable(text))


class Table(NamedTuple):
    """The first row is the heading, and the first column is text."""

    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in rows
        )

    def markdown(self) -> str:
        head, *body = ([markdown_text(cell) for cell in row] for row in self.rows)
        rule = ["---"] + ["---:"] * (len(head) - 1)
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))
