"""Telling the user how far a long job is."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from sgg.training import distributed

logger = logging.getLogger(__name__)


class Progress:
    def __init__(self, label: str, total: int, done: int = 0, period: float = 10.0) -> None:
        self.label, self.total, self.period = label, total, period
        self.started = self.shown = time.monotonic()
        self.done_before = done
        self.seconds_each = 0.0

    def update(self, done: int, detail: str = "") -> None:
        """Log a line, unless the last one is younger than `period` seconds."""
        now = time.monotonic()
        if done < self.total and now - self.shown < self.period:
            return
        recent = (now - self.shown) / max(done - self.done_before, 1)
        self.seconds_each = (self.seconds_each + recent) / 2 if self.seconds_each else recent
        self.shown, self.done_before = now, done
        if done < self.total:
            timing = f"{timedelta(seconds=round(self.seconds_each * (self.total - done)))} left"
        else:
            timing = f"took {timedelta(seconds=round(now - self.started))}"
        logger.info("%s", f"{self.label} {done}/{self.total}  {timing}  {detail}".rstrip())


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """A full disk is reported once, by the checkpoint that cannot be written."""


@contextmanager
def logging_to(path: Path | None) -> Iterator[None]:
    """Copy the first process's log to a file or, for None, to standard output."""
    if not distributed.is_main():
        yield
        return
    handler = (
        logging.StreamHandler(sys.stdout) if path is None else _LogFile(path, encoding="utf-8")
    )
    package = logging.getLogger("sgg")
    package.setLevel(logging.INFO)
    package.addHandler(handler)
    try:
        yield
    finally:
        package.removeHandler(handler)
        with suppress(OSError):
            handler.close()
