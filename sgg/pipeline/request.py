"""What the user asked for, and the config and folder that follow from it."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from sgg.core import InputError
from sgg.core.errors import suggestion
from sgg.modeling.heads import RELATION_HEADS
from sgg.pipeline.config import earlier_settings, scene_graph_config
from sgg.training.checkpoint import Checkpoint
from sgg.training.config import find_config
from sgg.training.request import RunRequest
from sgg.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

DETECTOR_FOLDER = "detector"
FREQUENCY_FOLDER = "freq_prior"
ALGORITHM_KEY = "MODEL.RELATION.ALGORITHM"
FREQUENCY_KEY = "MODEL.RELATION.FREQUENCY_ONLY"


@dataclass
class Request(RunRequest):
    algorithm: str | None = None
    use_freq_prior: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.inherited: dict[str, Any] = {}
        if self.use_freq_prior:
            self.overrides[FREQUENCY_KEY] = True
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
        return scene_graph_config(self.config_path, list((self.inherited | self.overrides).items()))

    def lasting_overrides(self) -> dict[str, Any]:
        return self.inherited | super().lasting_overrides()

    def follow(self, checkpoint: Checkpoint, detector_only: bool = False) -> None:
        """A checkpoint of an earlier format keeps its own model, whatever the config file says."""
        self.inherited = earlier_settings(self.config(), checkpoint, detector_only)
        if self.inherited:
            logger.info("%s is from an earlier release; its model's settings hold", checkpoint.path)

    def folder(self, cfg: CfgNode) -> RunFolder:
        own = cfg.MODEL.RELATION
        name = FREQUENCY_FOLDER if own.FREQUENCY_ONLY else own.ALGORITHM
        if cfg.MODEL.TRAINING == "detector":
            name = DETECTOR_FOLDER
        return self.folder_named(cfg, name)

    def latest_folder(self, cfg: CfgNode) -> RunFolder:
        """The run to evaluate. Where the user names none, it is the config's most recent."""
        named = self.folder(cfg)
        if self.algorithm and not cfg.OUTPUT_DIR and named.path.name.startswith(FREQUENCY_FOLDER):
            return RunFolder(named.path.with_name(self.algorithm + self.suffix))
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
