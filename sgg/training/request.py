"""What the user asked of a run, whatever its model."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from sgg.core import InputError
from sgg.training.checkpoint import Checkpoint
from sgg.training.config import find_config, flatten
from sgg.training.loop import Trainer
from sgg.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

OUTPUT_ROOT = Path("output")
# Overrides that describe one command or one machine, and so are not remembered for later ones.
TRANSIENT_KEYS = ("OUTPUT_DIR", "MODEL.DEVICE", "DATALOADER.NUM_WORKERS")


@dataclass
class RunRequest:
    config_file: str
    overrides: dict[str, Any] = field(default_factory=dict)
    batch_size: int | None = None
    instances: int | None = None
    session: str | None = None
    resume: bool = False
    resume_step: int | None = None
    inference: bool = False
    visualize: bool = False

    def __post_init__(self) -> None:
        self.config_path = find_config(self.config_file)
        self.overrides = {key.upper(): value for key, value in self.overrides.items()}

    def lasting_overrides(self) -> dict[str, Any]:
        return {key: value for key, value in self.overrides.items() if key not in TRANSIENT_KEYS}

    def recall_overrides(self, stored: dict[str, Any]) -> None:
        """Apply the overrides that a run was started with, so that they need not be typed again."""
        recalled = {key: value for key, value in stored.items() if key not in self.overrides}
        if recalled:
            listed = " ".join(f"{key} {value or repr(value)}" for key, value in recalled.items())
            logger.info("With the run's own overrides: %s", listed)
        self.overrides = recalled | self.overrides

    @property
    def suffix(self) -> str:
        return "" if self.session is None else f"_{self.session}"

    def folder_named(self, cfg: CfgNode, name: str) -> RunFolder:
        """OUTPUT_DIR or, without one, `name` in the config's own folder."""
        if cfg.OUTPUT_DIR:
            path = Path(cfg.OUTPUT_DIR).expanduser().absolute()
            return RunFolder(path.with_name(path.name + self.suffix) if self.suffix else path)
        return RunFolder(OUTPUT_ROOT / self.config_path.stem / f"{name}{self.suffix}")

    def starting_point(
        self,
        cfg: CfgNode,
        metadata: dict[str, Any],
        resumed: Checkpoint | None,
        fixed_keys: Sequence[str] = (),
    ) -> Checkpoint:
        """Where a stage starts. On resuming, `fixed_keys` and the optimizer must be unchanged."""
        start = Checkpoint(flatten(cfg), self.lasting_overrides(), metadata)
        if resumed is None:
            return start
        for key in *fixed_keys, "SOLVER.OPTIMIZER":
            if (trained := resumed.config.get(key, False)) != start.config[key]:
                raise InputError(f"{resumed.path}: trained with {key} {trained}; it cannot change")
        if resumed.step > (last := cfg.SOLVER.MAX_ITER):
            raise InputError(f"{resumed.path}: already past step {last}, the last one")
        return replace(start, model=resumed.model, step=resumed.step, trainer=resumed.trainer)

    def training(
        self, cfg: CfgNode, last: Trainer, inner: RunFolder, results: list[Path]
    ) -> AbstractContextManager[None]:
        """Take the `last` stage's folder, and set aside what this run would overwrite there.

        `inner` is the folder of the stage before it.
        """
        folder = last.folder

        def prepare() -> None:
            if not self.resume:
                folder.set_aside([*folder.files(), inner.path, *results])
            elif last.start.step:
                folder.rewind(last.start.step, last.solver.MAX_ITER, results)
            folder.record(cfg.dump(allow_unicode=True), self.lasting_overrides())

        return folder.training(prepare)
