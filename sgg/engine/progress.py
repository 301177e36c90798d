"""Telling the user how far a long job is."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from logging.handlers import MemoryHandler
from pathlib import Path

logger = logging.getLogger(__name__)


class Progress:
    """Logs how many of `total` steps are done, at most once every `period` seconds."""

    def __init__(self, label: str, total: int, done: int = 0, period: float = 10.0) -> None:
        self.label, self.total, self.period = label, total, period
        self.started = self.shown = time.monotonic()
        self.done_before = done
        self.seconds_each = 0.0

    def update(self, done: int, detail: str = "") -> None:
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
def console_log(enabled: bool = True) -> Iterator[Callable[[Path], None]]:
    """Log to standard output. The function that this yields copies the whole log to a file."""
    package, backlog = logging.getLogger("sgg"), MemoryHandler(capacity=1)
    handlers = [logging.StreamHandler(sys.stdout), backlog] if enabled else []
    package.setLevel(logging.INFO)

    def copy_to(path: Path) -> None:
        backlog.setTarget(file := _LogFile(path, encoding="utf-8"))
        files.append(file)

    files: list[logging.Handler] = []
    package.handlers += handlers
    try:
        yield copy_to
    finally:
        for handler in [*handlers, *files]:
            package.removeHandler(handler)
            with suppress(OSError):
                handler.close()
