"""What the tools' command lines share."""

from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager

from sgg import InputError


@contextmanager
def reporting_errors(parser: ArgumentParser) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
