"""A training run: its stages, then the test."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from detectron2.config import CfgNode

from sgg.core import GraphSet, InputError
from sgg.core.vocabulary import lookup
from sgg.modeling.boxes_model import BoxesModel
from sgg.modeling.meta_arch import GraphRCNN
from sgg.modeling.pretrained import initialise
from sgg.pipeline.box_samples import TrainingBoxes
from sgg.pipeline.cache import CachedExamples
from sgg.pipeline.config import require_same_model, stage_config
from sgg.pipeline.datasets import scoring_set, shared_photos_note, training_set
from sgg.pipeline.models import Model, build_model, restore_model
from sgg.pipeline.priors import Priors
from sgg.pipeline.request import DETECTOR_FOLDER, FREQUENCY_KEY, Request
from sgg.pipeline.samples import TrainingSamples
from sgg.pipeline.scoring import RESULT_FILES, Scorer
from sgg.training.checkpoint import Checkpoint
from sgg.training.loop import Trainer
from sgg.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

FIXED_KEYS = ("MODEL.TRAINING", "MODEL.BACKBONE.FREEZE_AT", FREQUENCY_KEY)  # for a resumed run


class TrainingRun:
    """All that can be wrong with the input is found before an earlier run's files are touched."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.folder = request.folder(request.config())
        if request.resume:
            request.recall_overrides(self.folder.stored_overrides())
        cfg, self.inner = request.config(), RunFolder(self.folder.path / DETECTOR_FOLDER)
        self.resumed = self.folder.resume_point(request.resume_step) if request.resume else None
        if cfg.MODEL.TRAINING == "boxes" and cfg.MODEL.WEIGHTS:
            raise InputError(
                f"MODEL.WEIGHTS {cfg.MODEL.WEIGHTS}: a `boxes` run has no detector to start from "
                "it; add --inference to evaluate it, or use --resume to train a run further"
            )
        self.graphs = training_set(cfg, self.folder.path)
        self.detector = None  # to freeze or, in a stepwise run, to resume
        if cfg.MODEL.TRAINING == "relations":
            self.detector = self.resumed or request.trained_detector(cfg)
            self.graphs = _numbered_like(self.graphs, self.detector)
        elif cfg.MODEL.TRAINING == "stepwise" and request.resume and self.resumed is None:
            self.detector = self.inner.resume_point(None)
        if source := self.resumed or self.detector:
            request.follow(source, detector_only=self.resumed is None)
        self.cfg = cfg = request.config()
        self.priors = Priors.count(self.graphs)
        load = partial(
            scoring_set, cfg, workspace=self.folder.path, vocabulary=self.priors.vocabulary
        )
        self.test = load("test", limit=request.instances) if cfg.DATASETS.TEST else None
        self.val = load("val", limit=request.instances) if cfg.DATASETS.VAL else None
        self.test_notes = self._overlap("TEST", self.test)
        self.val_notes = self._overlap("VAL", self.val)

    def _overlap(self, key: str, graphs: GraphSet | None) -> list[str]:
        notes = [] if graphs is None else shared_photos_note(graphs, self.graphs)
        names = self.cfg.DATASETS[key]
        if notes and names == self.cfg.DATASETS.TRAIN and Path(names[0]).is_dir():
            raise InputError(
                f"{names[0]}: has no separate splits for DATASETS.TRAIN and DATASETS.{key}; "
                "divide it into files or folders named train, val and test"
            )
        return notes

    def run(self) -> None:
        folder, kind = self.folder, self.cfg.MODEL.TRAINING
        first = None
        if kind == "stepwise" and self.resumed is None:
            first = self._stage("detector", self.inner, self.detector)
        last = self._stage("relations" if kind == "stepwise" else kind, folder, self.resumed)
        results = [folder.path / name for name in RESULT_FILES]
        with self.request.training(self.cfg, last.trainer, self.inner, results):
            self._describe()
            if first is not None:
                first.train()
                last.model.load_state_dict(first.model.state_dict(), strict=False)
                del first
            last.train()
            logger.info("The model is %s", folder.final)
            if self.test is None:
                logger.info("DATASETS.TEST is not set, so nothing is evaluated")
            else:
                scorer = Scorer(last.cfg, last.model, self.priors, self.test, self.test_notes)
                scorer.test(folder.path, self.request.visualize)

    def _stage(self, training: str, folder: RunFolder, resumed: Checkpoint | None) -> "_Stage":
        cfg = stage_config(self.cfg, training)
        start = self.request.starting_point(cfg, self.priors.metadata(), resumed, FIXED_KEYS)
        if resumed is not None:
            self._require_same_data(resumed)
            model = restore_model(cfg, resumed)
        else:
            model = build_model(cfg, self.priors)
            if isinstance(model, BoxesModel):
                if (labels := model.text_labels) is not None:
                    labels.embed(self.priors.vocabulary.objects)
            elif training != "relations":
                initialise(model.detector, cfg.MODEL.WEIGHTS, cfg.MODEL.TIMM.PRETRAINED)
            elif self.cfg.MODEL.TRAINING == "relations" and self.detector is not None:
                require_same_model(cfg, self.detector, detector_only=True)
                self.detector.restore(model.detector, "detector.")
        return _Stage(self, cfg, model, folder, start)

    def _require_same_data(self, resumed: Checkpoint) -> None:
        stored = Priors.stored_in(resumed)
        if stored.vocabulary != self.priors.vocabulary:
            raise InputError(f"{resumed.path}: its vocabulary is not that of {self.graphs.source}")
        if not stored.triplet_counts.equal(self.priors.triplet_counts):
            raise InputError(f"{resumed.path}: was trained on other data than {self.graphs.source}")

    def _describe(self) -> None:
        logger.info("Training on %s: %s", self.graphs.source, self.graphs.census())
        for note in dict.fromkeys(self.val_notes + self.test_notes):
            logger.info("%s", note)
        if self.resumed is not None:
            logger.info("Resuming from %s", self.resumed.path)
        elif self.detector is not None:
            action = "Resuming" if self.cfg.MODEL.TRAINING == "stepwise" else "Freezing"
            logger.info("%s the detector of %s", action, self.detector.path)


class _Stage:
    def __init__(
        self, run: TrainingRun, cfg: CfgNode, model: Model, folder: RunFolder, start: Checkpoint
    ) -> None:
        self.cfg, self.model = cfg, model
        source = TrainingBoxes if isinstance(model, BoxesModel) else TrainingSamples
        self.samples = source(cfg, run.graphs)
        self.scorer = Scorer(cfg, model, run.priors, run.val or run.graphs)
        self.trainer = Trainer(
            cfg,
            model,
            load=self.samples,
            groups=self.samples.groups,
            folder=folder,
            start=start,
            label=f"{cfg.MODEL.TRAINING} step",
            validate=partial(self.scorer.validate, folder.path) if run.val else None,
            illustrate=self._illustrate,
        )

    def _illustrate(self) -> dict[str, np.ndarray]:
        if isinstance(self.samples, TrainingSamples):
            self.samples.report_unusable()  # here, so that a long run says it early
        return self.scorer.sample_pictures()

    def train(self) -> None:
        self.trainer.folder.create()
        if self.cfg.MODEL.TRAINING == "relations" and self.cfg.MODEL.RELATION.CACHE_DIR:
            assert isinstance(self.model, GraphRCNN) and isinstance(self.samples, TrainingSamples)
            # Only now, since the cache is named after the trained detector's weights.
            home = self.trainer.folder.path / Path(self.cfg.MODEL.RELATION.CACHE_DIR).expanduser()
            self.trainer.load = CachedExamples(self.cfg, self.model, self.samples, home)
        self.trainer.train()


def _numbered_like(graphs: GraphSet, detector: Checkpoint) -> GraphSet:
    classes = Priors.stored_in(detector).vocabulary.objects
    used = [graphs.vocabulary.objects[label] for label in sorted(set(graphs.labels.tolist()))]
    if unknown := [name for name, at in zip(used, lookup(used, classes), strict=True) if at < 0]:
        raise InputError(
            f"{detector.path}: the detector's vocabulary lacks {len(unknown)} classes "
            f"of {graphs.source}, such as {unknown[0]!r}"
        )
    return graphs.with_vocabulary(replace(graphs.vocabulary, objects=classes))
