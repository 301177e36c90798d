"""Argument parsing that fails with one line."""

import argparse
from pathlib import Path
from typing import NoReturn

SPLITS = ("train", "val", "test")


class UsageError(Exception):
    """A mistake on the command line."""


class Parser(argparse.ArgumentParser):
    """The arguments of `sgg command`, which always include --plugin."""

    def __init__(self, command: str, description: str | None, epilog: str | None = None) -> None:
        super().__init__(
            prog=f"sgg {command}".strip(),
            description=description,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        purpose = "run this Python file first, so that it can register parts and config keys"
        self.add_argument("--plugin", action="append", metavar="FILE.py", help=purpose)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def add_source(parser: Parser) -> None:
    parser.add_argument(
        "source", help="a file or folder; the format is recognised from the content"
    )
    parser.add_argument("--split", choices=SPLITS, help="one split of a source that holds several")
    add_images(parser)


def add_images(parser: Parser) -> None:
    purpose = "the folder of the photos, if they are not where the source says"
    parser.add_argument("--images", type=Path, metavar="DIR", help=purpose)


def add_object_price(parser: Parser) -> None:
    def price(text: str) -> float:
        if not 0 <= float(text) <= 100:
            raise argparse.ArgumentTypeError(f"expected a number from 0 to 100, not {text!r}")
        return float(text)

    purpose = "choose by a graph cut, showing a doubtful object only if its relations pay P for it"
    parser.add_argument(
        "--object-price", type=price, default=0.0, dest="price", metavar="P", help=purpose
    )


def refuse_to_overwrite(out: Path, *sources: str) -> None:
    """An output must not replace an input, or a file that a format keeps beside it."""
    from sgg.core.files import require_not_a_source
    from sgg.formats.sources import source_paths

    require_not_a_source(out, (path for source in sources for path in source_paths(source)))
