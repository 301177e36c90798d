"""What the user asked for, and the config and folder that follow from it."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from sgg.core import InputError
from sgg.core.errors import suggestion
from sgg.modeling.heads import RELATION_HEADS
from sgg.pipeline.config import scene_graph_config
from sgg.training.checkpoint import Checkpoint
from sgg.training.config import find_config
from sgg.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

OUTPUT_ROOT = Path("output")
DETECTOR_FOLDER = "detector"
ALGORITHM_KEY = "MODEL.RELATION.ALGORITHM"
# Overrides that describe one command or one machine, and so are not remembered for later ones.
TRANSIENT_KEYS = ("OUTPUT_DIR", "MODEL.DEVICE", "DATALOADER.NUM_WORKERS")


@dataclass
class Request:
    config_file: str
    overrides: dict[str, Any] = field(default_factory=dict)
    algorithm: str | None = None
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
        if self.algorithm is not None:
            if self.algorithm not in RELATION_HEADS:
                hint = suggestion(self.algorithm, RELATION_HEADS)
                known = hint or f"; choose from {', '.join(RELATION_HEADS)}"
                raise InputError(f"--algorithm: unknown algorithm {self.algorithm!r}{known}")
            self.overrides[ALGORITHM_KEY] = self.algorithm
        if self.batch_size is not None:
            keys = ["SOLVER.IMS_PER_BATCH", "SOLVER.RELATIONS.IMS_PER_BATCH"]
            self.overrides |= dict.fromkeys(
                ["TEST.IMS_PER_BATCH"] if self.inference else keys, self.batch_size
            )

    def config(self) -> CfgNode:
        return scene_graph_config(self.config_path, list(self.overrides.items()))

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

    def folder(self, cfg: CfgNode) -> RunFolder:
        if cfg.OUTPUT_DIR:
            path = Path(cfg.OUTPUT_DIR).expanduser().absolute()
            return RunFolder(path.with_name(path.name + self.suffix) if self.suffix else path)
        is_detector = cfg.MODEL.TRAINING == "detector"
        name = DETECTOR_FOLDER if is_detector else cfg.MODEL.RELATION.ALGORITHM
        return RunFolder(OUTPUT_ROOT / self.config_path.stem / f"{name}{self.suffix}")

    def latest_folder(self, cfg: CfgNode) -> RunFolder:
        """The run to evaluate. Where the user names none, it is the config's most recent."""
        named = self.folder(cfg)
        if cfg.OUTPUT_DIR or ALGORITHM_KEY in self.overrides:
            return named
        runs = map(RunFolder, named.path.parent.glob(f"*{self.suffix}"))
        times = {run: last.stat().st_mtime_ns for run in runs if (last := run.last_checkpoint())}
        return max(times, key=times.__getitem__, default=named)

    def trained_detector(self, cfg: CfgNode) -> Checkpoint:
        """The checkpoint whose detector a `relations` run freezes."""
        if cfg.MODEL.WEIGHTS:
            return Checkpoint.load(Path(cfg.MODEL.WEIGHTS).expanduser())
        if not cfg.MODEL.DETECTOR_CONFIG:
            raise InputError(
                f"{self.config_path}: MODEL.TRAINING relations needs a detector: "
                "set MODEL.WEIGHTS or MODEL.DETECTOR_CONFIG"
            )
        path = find_config(cfg.MODEL.DETECTOR_CONFIG, self.config_path.parent)
        detector_cfg = scene_graph_config(path)
        sessions = dict.fromkeys([self.session, None])
        finals = [Request(str(path), session=one).folder(detector_cfg).final for one in sessions]
        for final in finals:
            if final.exists():
                return Checkpoint.load(final)
        raise InputError(
            f"{finals[0]}: no trained detector; train one with --config-file {path}, "
            "or name its checkpoint with MODEL.WEIGHTS"
        )
