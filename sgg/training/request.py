"""What the user asked of a run, whatever its model."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from sgg.training.config import find_config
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
