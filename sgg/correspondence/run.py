"""What `--config-file` does with a correspondence config."""

import logging
from pathlib import Path

import numpy as np
from detectron2.config import CfgNode

from sgg.core import InputError
from sgg.core.errors import counted
from sgg.correspondence.config import correspondence_config
from sgg.correspondence.data.photo_sets import build_quartets, models, scoring_set, training_photos
from sgg.correspondence.extras import opencv
from sgg.correspondence.modeling.flow_network import FlowNetwork
from sgg.correspondence.modeling.losses import CycleConsistency, Imitation
from sgg.correspondence.models import build_network, restore_network
from sgg.correspondence.reports import METRICS, PICTURES, Scorer, quartet_picture
from sgg.training import distributed
from sgg.training.checkpoint import Checkpoint
from sgg.training.config import flatten
from sgg.training.loop import Trainer
from sgg.training.progress import logging_to
from sgg.training.request import RunRequest
from sgg.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

RUN_FOLDER, IMITATION_FOLDER = "cycles", "imitation"


def run(request: RunRequest) -> None:
    if request.batch_size is not None:
        request.overrides["SOLVER.IMS_PER_BATCH"] = request.batch_size
    cfg = _config(request)
    folder = request.folder_named(cfg, RUN_FOLDER)
    opencv()
    with distributed.process_group(distributed.choose_device(cfg.MODEL.DEVICE)), logging_to(None):
        if not request.inference:
            _Training(request, folder).run()
        elif distributed.is_main():
            _evaluate(request, folder)


def _config(request: RunRequest) -> CfgNode:
    return correspondence_config(request.config_path, list(request.overrides.items()))


def _restored(cfg: CfgNode, checkpoint: Checkpoint) -> FlowNetwork:
    network = restore_network(checkpoint)
    for key, value in flatten(cfg.MODEL.FLOW, "MODEL.FLOW.").items():
        if (trained := checkpoint.config.get(key)) != value:
            raise InputError(f"{checkpoint.path}: trained with {key} {trained}, not {value}")
    return network


def _results(folder: RunFolder) -> list[Path]:
    return [folder.path / METRICS, folder.path / PICTURES]


def _evaluate(request: RunRequest, folder: RunFolder) -> None:
    path = folder.last_checkpoint()
    if weights := request.overrides.get("MODEL.WEIGHTS"):
        path = Path(weights).expanduser()
    elif request.resume_step is not None:
        path = folder.require_step(request.resume_step)
    if path is None:
        raise InputError(
            f"{folder.path}: no checkpoint to evaluate; train first, or name one with MODEL.WEIGHTS"
        )
    checkpoint = Checkpoint.load(path)
    network = restore_network(checkpoint)
    if path.resolve().is_relative_to(folder.path.resolve()):
        request.recall_overrides(checkpoint.overrides)
    cfg = _config(request)
    network.to(distributed.choose_device(cfg.MODEL.DEVICE))
    truth = scoring_set(cfg, "TEST", request.instances)
    quartets = build_quartets(cfg, truth.photos, models(cfg), network.input_size)
    with folder.logging():
        if request.instances or path != folder.last_checkpoint():
            folder.set_aside(_results(folder))
        logger.info("Evaluating %s, step %d", path, checkpoint.step)
        Scorer(network, truth).test(
            folder.path, quartets, cfg.TEST.RENDERED_PAIRS, request.visualize
        )


class _Training:
    """All that can be wrong with the input is found before an earlier run's files are touched."""

    def __init__(self, request: RunRequest, folder: RunFolder) -> None:
        self.request, self.folder = request, folder
        self.inner = RunFolder(folder.path / IMITATION_FOLDER)
        self.resumed = self.imitated = None
        if request.resume:
            request.recall_overrides(folder.stored_overrides())
            self.resumed = folder.resume_point(request.resume_step)
            self.imitated = None if self.resumed else self.inner.resume_point(None)
        self.cfg = cfg = _config(request)
        photos, self.meshes = training_photos(cfg), models(cfg)
        self.val, self.test = (
            scoring_set(cfg, key, request.instances) if cfg.DATASETS[key] else None
            for key in ("VAL", "TEST")
        )
        start = self.resumed or self.imitated
        if start is None and cfg.MODEL.WEIGHTS:
            start = Checkpoint.load(Path(cfg.MODEL.WEIGHTS).expanduser())
        self.network = build_network(cfg) if start is None else _restored(cfg, start)
        self.network.to(distributed.choose_device(cfg.MODEL.DEVICE))
        self.quartets = build_quartets(cfg, photos, self.meshes, self.network.input_size)

    def run(self) -> None:
        cfg, folder, stages = self.cfg, self.folder, []
        steps = round(cfg.SOLVER.MAX_ITER * cfg.SOLVER.IMITATION_FACTOR)
        if steps and self.resumed is None and not cfg.MODEL.WEIGHTS:
            short = cfg.clone()
            short.SOLVER.MAX_ITER = max(steps, self.imitated.step if self.imitated else 0)
            stages.append(self._trainer(short, self.inner, self.imitated))
        stages.append(self._trainer(cfg, folder, self.resumed))
        with self.request.training(cfg, stages[-1], self.inner, _results(folder)):
            self._describe()
            for stage in stages:
                stage.folder.create()
                stage.train()
            logger.info("The model is %s", folder.final)
            if distributed.is_main():
                self._test()

    def _trainer(self, cfg: CfgNode, folder: RunFolder, resumed: Checkpoint | None) -> Trainer:
        imitates = folder == self.inner
        weights = {name.lower(): weight for name, weight in cfg.LOSS.items()}
        return Trainer(
            cfg,
            Imitation(self.network) if imitates else CycleConsistency(self.network, weights),
            load=self.quartets.example if imitates else self.quartets,
            groups=np.zeros(len(self.quartets.photos)),
            folder=folder,
            start=self.request.starting_point(cfg, {"network": self.network.metadata()}, resumed),
            label="imitation step" if imitates else "cycle step",
            validate=Scorer(self.network, self.val).scores if self.val else None,
            illustrate=self._illustrate,
        )

    def _illustrate(self) -> dict[str, np.ndarray]:
        pictures = {"quartets": quartet_picture(self.quartets)}
        if self.val is not None:
            pictures["transfer"] = np.asarray(Scorer(self.network, self.val).picture(0))
        return pictures

    def _describe(self) -> None:
        photos = self.quartets.photos
        logger.info(
            "Training on %s and %s",
            counted(len(photos), "photo"),
            counted(len(self.meshes), "3D model"),
        )
        if start := self.resumed or self.imitated:
            logger.info("Resuming from %s", start.path)
        known = {hash(photo.tobytes()) for photo in photos}
        if self.test and (seen := sum(hash(one.tobytes()) in known for one in self.test.photos)):
            logger.info("Also among the training photos: %s", counted(seen, "test photo"))

    def _test(self) -> None:
        if self.test is None:
            logger.info("DATASETS.TEST is not set, so nothing is evaluated")
            return
        quartets = build_quartets(self.cfg, self.test.photos, self.meshes, self.network.input_size)
        Scorer(self.network, self.test).test(
            self.folder.path, quartets, self.cfg.TEST.RENDERED_PAIRS, self.request.visualize
        )
