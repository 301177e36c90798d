"""Where a run keeps its files."""

import filecmp
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from sgg.checkpoint import Checkpoint
from sgg.checkpoint.storage import RUN_CONFIG
from sgg.core import InputError
from sgg.core.files import reading, write_bytes

logger = logging.getLogger(__name__)
PICTURE_FOLDER = "visualize"


def _file(name: str) -> Any:
    return property(lambda folder: folder.path / name)


@dataclass(frozen=True)
class RunFolder:
    """The files of the run at `path`. Nothing in it is overwritten: it moves to `earlier/`."""

    path: Path
    config, overrides, log = map(_file, (RUN_CONFIG, "run_overrides.yaml", "log.txt"))
    final, best, tensorboard = map(_file, ("model_final.pth", "model_best.pth", "tensorboard"))

    @classmethod
    def of(cls, checkpoint: Path) -> "RunFolder | None":
        """The run that a checkpoint lies in, if it does."""
        folders = map(cls, checkpoint.resolve().parents[:3])
        return next((folder for folder in folders if folder.overrides.exists()), None)

    def checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / f"step_{step:07d}.pth"

    def steps(self) -> list[int]:
        numbers = (path.stem.removeprefix("step_") for path in self.path.glob("checkpoints/*.pth"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def require_step(self, step: int) -> Path:
        if step not in (steps := self.steps()):
            there = ", ".join(map(str, steps)) or "none"
            raise InputError(
                f"{self.checkpoint(step)}: no such checkpoint; the run has steps: {there}"
            )
        return self.checkpoint(step)

    def stored_overrides(self) -> dict[str, Any]:
        if not self.overrides.exists():
            raise InputError(f"{self.path}: no run to resume; leave out --resume to start one")
        with reading(self.overrides):
            text = self.overrides.read_text(encoding="utf-8-sig")
        with suppress(yaml.YAMLError, TypeError, ValueError):
            return dict(yaml.safe_load(text))
        raise InputError(f"{self.overrides}: not lines of KEY: value")

    def last_checkpoint(self) -> Path | None:
        if self.final.exists():
            return self.final
        return self.checkpoint(steps[-1]) if (steps := self.steps()) else None

    def resume_point(self, step: int | None) -> Checkpoint | None:
        """That step's checkpoint, or the last; None if the run stopped before its first."""
        if step is not None:
            return Checkpoint.load(self.require_step(step))
        if steps := self.steps():
            return Checkpoint.load(self.checkpoint(steps[-1]))
        if not self.final.exists():
            return None
        if Checkpoint.load(self.final).step == 0:  # a model with no parameters to train
            raise InputError(
                f"{self.path}: the run is complete, and its last stage has no steps to resume; "
                "--inference evaluates it"
            )
        raise InputError(f"{self.path}: its checkpoints folder is gone, so it cannot resume")

    def rewind(self, step: int, last_step: int, results: list[Path]) -> None:
        """Set aside what training on from `step` would overwrite."""
        later = [self.checkpoint(other) for other in self.steps() if other > step]
        if later and self.best.exists() and Checkpoint.load(self.best).step > step:
            later.append(self.best)
        if later or step < last_step:
            self.set_aside([*later, self.final, *results])

    def record(self, config: str, overrides: dict[str, Any]) -> None:
        write_bytes(self.config, config.encode())
        write_bytes(self.overrides, yaml.safe_dump(overrides, allow_unicode=True).encode())

    def files(self) -> list[Path]:
        models = self.checkpoint(0).parent, self.final, self.best
        return [self.overrides, self.config, *models, self.tensorboard, self.log]

    def set_aside(self, paths: list[Path]) -> None:
        if earlier := self._move(paths):
            logger.info("Moved the earlier run's files to %s", earlier)

    @contextmanager
    def keeping_other(self, results: list[Path]) -> Iterator[None]:
        """Set `results` aside, unless the block writes the very same ones again."""
        earlier, is_same = self._move(results), False
        try:
            yield
            names = [old.name for old in earlier.iterdir() if old.is_file()] if earlier else []
            is_same = filecmp.cmpfiles(earlier or "", self.path, names, shallow=False)[0] == names
        finally:
            if earlier and (is_same or not any(map(Path.exists, results))):
                for old in sorted(earlier.rglob("*")):  # a folder comes before its files
                    if not (place := self.path / old.relative_to(earlier)).exists():
                        old.rename(place)
                shutil.rmtree(earlier)
                with suppress(OSError):
                    earlier.parent.rmdir()
            elif earlier:
                logger.info("The earlier results are now in %s", earlier)

    def _move(self, paths: list[Path]) -> Path | None:
        """Move those that exist into a new, numbered folder."""
        if not (paths := [path for path in paths if path.exists()]):
            return None
        folders = (self.path / "earlier" / str(number) for number in count(1))
        earlier = next(folder for folder in folders if not folder.exists())
        for path in paths:
            destination = earlier / path.relative_to(self.path)
            destination.parent.mkdir(parents=True, exist_ok=True)
            path.rename(destination)
        return earlier

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.path}: cannot make the folder: {error.strerror}") from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.create()
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(
                f"{self.path}: another run is training here; use --session N or OUTPUT_DIR"
            ) from error
        with lock:
            yield
