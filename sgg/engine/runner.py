"""What `--config-file` does, whatever the model: train and test, resume, or evaluate."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import torch
from detectron2.utils import comm

from sgg.checkpoint import Checkpoint
from sgg.checkpoint.storage import portable
from sgg.config import CfgNode, find_config, flatten
from sgg.config.keys import DEFAULTS, RUN_KEYS, defines_model
from sgg.config.loading import detectron2_defaults
from sgg.core import InputError
from sgg.deploy.devices import choose_device, refuse_an_idle_gpu
from sgg.engine.distributed import process_group
from sgg.engine.loop import Trainer
from sgg.engine.progress import console_log
from sgg.engine.run_folder import PICTURE_FOLDER, RunFolder
from sgg.evaluation.runs import METRICS_FILE

logger = logging.getLogger(__name__)
# Overrides that describe one command or one machine, and so are not remembered for later ones.
TRANSIENT_KEYS = ("OUTPUT_DIR", "MODEL.DEVICE", "DATALOADER.NUM_WORKERS")


@dataclass
class Experiment(ABC):
    """One command. The fields are its arguments; a subclass knows one kind of model."""

    config_file: str
    overrides: dict[str, Any] = field(default_factory=dict)  # by upper-case dotted key
    instances: int | None = None  # how many test images to score
    session: str | None = None  # a suffix for the run's folder
    resume: bool = False
    step: int | None = None  # of the checkpoint to resume or evaluate, if not the last
    inference: bool = False
    visualize: bool = False

    FIRST_STAGE: ClassVar[str]  # the subfolder of the stage that comes before the main one
    RESULT_FILES: ClassVar[tuple[str, ...]] = (METRICS_FILE, PICTURE_FOLDER)
    FIXED_KEYS: ClassVar[tuple[str, ...]] = ("SOLVER.OPTIMIZER",)

    def __post_init__(self) -> None:
        self.config_path = find_config(self.config_file)
        self.cfg = self.load_config(self.overrides)

    @abstractmethod
    def load_config(self, overrides: Mapping[str, Any]) -> CfgNode: ...

    @abstractmethod
    def run_name(self) -> str:
        """The name of the run's folder, where there is no OUTPUT_DIR."""

    @abstractmethod
    def stages(self, resumed: Checkpoint | None, earlier: Checkpoint | None) -> list[Trainer]:
        """The stages still to train, from the main stage's checkpoint or else the first one's."""

    @abstractmethod
    def restore(self, checkpoint: Checkpoint) -> None:
        """Load the model and the test set."""

    @abstractmethod
    def test(self) -> None:
        """Write the RESULT_FILES of the trained or restored model. Every process calls it."""

    def run(self) -> None:
        self.device = choose_device(self.cfg.MODEL.DEVICE)
        if not self.inference and self.cfg.MODEL.DEVICE == "auto":
            refuse_an_idle_gpu()
        torch.backends.cudnn.benchmark = self.cfg.CUDNN_BENCHMARK
        with process_group(self.device), ExitStack() as self.cleanup:
            # Only the first process logs, and its file gets what came before the folder was ready.
            self.copy_log_to = self.cleanup.enter_context(console_log(comm.is_main_process()))
            logger.info("Device: %s; processes: %d", self.device, comm.get_world_size())
            self.folder = self.folder_named(self.run_name())
            self.evaluate() if self.inference else self.train()

    def train(self) -> None:
        """Every fault of the input is found before an earlier run's files are touched."""
        folder, resumed, earlier = self.folder, None, None
        if self.resume:
            self.recall(folder.stored_overrides())
            resumed = folder.resume_point(self.step)
            earlier = None if resumed else self.first_stage.resume_point(None)
        stages = self.stages(resumed, earlier)
        comm.synchronize()  # every process has read what the next lines may move
        if comm.is_main_process():
            self.cleanup.enter_context(folder.locked())
            if not self.resume:
                folder.set_aside([*folder.files(), self.first_stage.path, *self.results])
            elif resumed is not None:
                folder.rewind(resumed.step, stages[-1].solver.MAX_ITER, self.results)
            folder.record(self.cfg.dump(allow_unicode=True), self.lasting_overrides)
            self.copy_log_to(folder.log)
        comm.synchronize()
        for stage in stages:
            stage.train()
        logger.info("The model is %s", folder.final)
        if self.cfg.DATASETS.TEST:
            self.test_keeping_other_results()
        else:
            logger.info("DATASETS.TEST is not set, so nothing is evaluated")
        stages[-1].mention_a_better_model()

    def evaluate(self) -> None:
        path = self.checkpoint_to_evaluate()
        checkpoint, home = Checkpoint.load(path), RunFolder.of(path)
        # A checkpoint names no data, but its run does.
        typed = home.stored_overrides() if home else {}
        stored = checkpoint.overrides | {k: typed[k] for k in typed if k.startswith("DATASETS.")}
        if self.cfg.DATASETS.TEST and not path.resolve().is_relative_to(self.folder.path.resolve()):
            stored.pop("DATASETS.TEST", None)  # somebody else's checkpoint, on this config's data
        self.recall(stored)
        self.restore(checkpoint)
        if comm.is_main_process():
            self.folder.create()
            self.copy_log_to(self.folder.log)
        self.test_keeping_other_results()

    def test_keeping_other_results(self) -> None:
        with self.folder.keeping_other(self.results if comm.is_main_process() else []):
            comm.synchronize()
            self.test()

    def checkpoint_to_evaluate(self) -> Path:
        # A config file's MODEL.WEIGHTS may be where training starts, such as ImageNet's, which is
        # no model to evaluate; so it counts only where the run has no checkpoint.
        weights, folder = self.cfg.MODEL.WEIGHTS, self.folder
        if weights and "MODEL.WEIGHTS" in self.overrides:
            return Path(weights).expanduser()
        if (
            last := folder.last_checkpoint()
            if self.step is None
            else folder.require_step(self.step)
        ):
            return last
        if weights.endswith(".pth") and "://" not in weights:
            return Path(weights).expanduser()
        earlier = " (earlier runs' are in earlier/)" * (folder.path / "earlier").exists()
        raise InputError(
            f"{folder.path}: no checkpoint to evaluate; train first, or name one with MODEL.WEIGHTS"
            + earlier
        )

    @property
    def first_stage(self) -> RunFolder:
        return RunFolder(self.folder.path / self.FIRST_STAGE)

    @property
    def results(self) -> list[Path]:
        return [self.folder.path / name for name in self.RESULT_FILES]

    @property
    def lasting_overrides(self) -> dict[str, Any]:
        return {key: value for key, value in self.overrides.items() if key not in TRANSIENT_KEYS}

    @property
    def suffix(self) -> str:
        return "" if self.session is None else f"_{self.session}"

    def folder_named(self, name: str) -> RunFolder:
        """OUTPUT_DIR or, without one, `name` in the config's own folder."""
        if not self.cfg.OUTPUT_DIR:
            return RunFolder(Path("output", self.config_path.stem, name + self.suffix))
        path = Path(self.cfg.OUTPUT_DIR).expanduser().absolute()
        return RunFolder(path.with_name(path.name + self.suffix) if self.suffix else path)

    def recall(self, stored: dict[str, Any]) -> None:
        """Apply the overrides that a run was started with, so that they need not be typed again."""
        if recalled := {key: value for key, value in stored.items() if key not in self.overrides}:
            if unknown := sorted(recalled.keys() - flatten(self.cfg).keys()):
                raise InputError(
                    f"the run was started with {unknown[0]}, an unknown config key. "
                    "If a plug-in defines it, add --plugin FILE.py"
                )
            listed = " ".join(f"{key} {value or repr(value)}" for key, value in recalled.items())
            logger.info("With the run's own overrides: %s", listed)
            self.overrides = recalled | self.overrides
            self.cfg = self.load_config(self.overrides)

    def adopt(self, checkpoint: Checkpoint, concerns: Callable[[str], bool] | None = None) -> None:
        """Where the config describes another model than the checkpoint's, the checkpoint holds."""
        trained = detectron2_defaults() | DEFAULTS | checkpoint.config
        comparable = portable(trained)
        changed = {
            key: trained[key]
            for key, value in portable(flatten(self.cfg)).items()
            if comparable.get(key, value) != value and key not in RUN_KEYS
            if (concerns(key) if concerns else key.startswith(("MODEL.", "INPUT.", "TEST.")))
        }
        for key in filter(defines_model, changed):
            if key in self.overrides:
                typed = self.overrides[key]
                raise InputError(
                    f"{checkpoint.path}: trained with {key} {changed[key]}, not {typed}"
                )
        if key := next(filter(defines_model, changed), ""):
            message = "%s was trained with %s %s; its own model settings replace the config's"
            logger.info(message, checkpoint.path, key, changed[key])
            self.cfg = self.load_config(changed | self.overrides)

    def starting_point(
        self, cfg: CfgNode, metadata: dict[str, Any], resumed: Checkpoint | None
    ) -> Checkpoint:
        """Where the stage with the config `cfg` starts."""
        start = Checkpoint(flatten(cfg), self.lasting_overrides, metadata)
        if resumed is None:
            return start
        for key in self.FIXED_KEYS:
            if (trained := resumed.config.get(key, DEFAULTS.get(key))) != start.config[key]:
                raise InputError(f"{resumed.path}: trained with {key} {trained}; it cannot change")
        if resumed.step > (last := cfg.SOLVER.MAX_ITER):
            raise InputError(f"{resumed.path}: already past step {last}, the last one")
        logger.info("Resuming from %s", resumed.path)
        return replace(start, model=resumed.model, step=resumed.step, trainer=resumed.trainer)
