"""Files that are still being written, and that no killed command leaves behind."""

import os
import signal
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from signal import SIGTERM
from threading import current_thread, main_thread
from typing import BinaryIO

SETTLED_SECONDS = 1


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """A file in `target`'s folder that takes its place once the block has finished."""
    _remove_abandoned(target.parent)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    with _removed_on_sigterm(partial):
        try:
            nameless = _open_nameless(target.parent)
            with nameless or partial.open("wb") as file:
                _lock(file)
                yield file
                file.flush()
                os.fsync(file.fileno())
                if nameless:  # any `src_dir_fd` makes Python call linkat, which follows the link
                    os.link(f"/proc/self/fd/{file.fileno()}", partial, src_dir_fd=file.fileno())
                os.utime(partial)
            partial.replace(target)
        finally:
            with suppress(OSError):
                partial.unlink()


def _open_nameless(folder: Path) -> BinaryIO | None:
    """Linux's local disks offer a file that vanishes with its process, however that ends."""
    with suppress(OSError, AttributeError):
        if os.path.isdir("/proc/self/fd"):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _lock(file: BinaryIO) -> bool:
    """False if another process is writing the file, or if the system cannot tell."""
    with suppress(OSError, ImportError):
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


@lru_cache(maxsize=1024)
def _remove_abandoned(folder: Path) -> None:
    """Elsewhere SIGKILL leaves a partial file, which the next command to write there removes."""
    for partial in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        with suppress(OSError), partial.open("r+b") as file:
            # A live writer's file is unlocked for an instant at each end.
            if _lock(file) and time.time() - partial.stat().st_mtime > SETTLED_SECONDS:
                partial.unlink()


_partials: dict[Path, int] = {}  # by the process that writes each, since forks inherit this


def _terminate(number: int, _frame: object) -> None:
    for partial, process in list(_partials.items()):
        if process == os.getpid():
            partial.unlink(missing_ok=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@contextmanager
def _removed_on_sigterm(partial: Path) -> Iterator[None]:
    is_ours = current_thread() is main_thread() and signal.getsignal(SIGTERM) == signal.SIG_DFL
    _partials[partial] = os.getpid()
    if is_ours:
        signal.signal(SIGTERM, _terminate)
    try:
        yield
    finally:
        del _partials[partial]
        if is_ours:
            signal.signal(SIGTERM, signal.SIG_DFL)
