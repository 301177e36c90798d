"""Predicting a split, scoring it and drawing it."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from detectron2.utils import comm

from sgg.config import CfgNode
from sgg.core import GraphSet, InputError
from sgg.core.files import write_bytes, write_json
from sgg.core.images import load_photo
from sgg.engine.prediction import predict_graphs
from sgg.engine.progress import Progress
from sgg.engine.run_folder import PICTURE_FOLDER
from sgg.evaluation import Report, detection_report, evaluate
from sgg.evaluation.evaluator import TASKS
from sgg.evaluation.marks import mark_edges
from sgg.evaluation.report import recall_lines, summary
from sgg.evaluation.runs import METRICS_FILE
from sgg.formats import graph_writer, read_graphs
from sgg.modeling.baselines import SceneGraphModel
from sgg.visualization import Gallery, side_by_side

logger = logging.getLogger(__name__)

# The model's hardest task has the plain name.
PREDICTION_FILES = ["predictions.jsonl", *(f"predictions_{task}.jsonl" for task in TASKS[1:])]
REPORT_FILE = "report_test.md"
RESULT_FILES = (*PREDICTION_FILES, METRICS_FILE, REPORT_FILE, PICTURE_FOLDER)
SAMPLE_GRAPHS = 4
LOGGED_PROTOCOLS = {"motifs": "motif", "imp": "IMP"}


@dataclass
class Scorer:
    """Scores `model` against `truth`, with the config's TEST settings."""

    cfg: CfgNode
    model: SceneGraphModel
    truth: GraphSet
    notes: Sequence[str] = ()  # for every report

    def test(self, folder: Path, visualize: bool) -> None:
        tasks = self.model.tasks
        self._write_predictions(folder, tasks)
        comm.synchronize()  # the last one: drawing may outlast any timeout
        if not comm.is_main_process():
            return
        detected = self._read(folder, tasks[0])
        reports = self._reports(folder, tasks, detected)
        for report in reports.values():
            report.notes += self.notes
        write_json(
            folder / METRICS_FILE, {task: report.to_dict() for task, report in reports.items()}
        )
        sections = (f"## {task}\n\n{report.markdown()}" for task, report in reports.items())
        write_bytes(folder / REPORT_FILE, "\n".join(sections).encode())
        for protocol, title in LOGGED_PROTOCOLS.items() if self.model.finds_relations else ():
            report = evaluate(self.truth, detected, protocol, task=tasks[0], resamples=0)
            logger.info("%s", recall_lines(report, title))
        logger.info("\n%s\n\nThe full report is %s", summary(reports), folder / REPORT_FILE)
        if visualize:
            self._draw(folder, detected, reports)

    def validate(self, folder: Path) -> dict[str, float]:
        """The score that picks the best checkpoint comes first."""
        tasks = tuple(task for task in self.model.tasks if task != "sgcls")
        with TemporaryDirectory(prefix=".validation", dir=folder) as scratch:
            self._write_predictions(Path(scratch), tasks)
            if not comm.is_main_process():
                return {}
            detected = self._read(Path(scratch), tasks[0])
            reports = self._reports(Path(scratch), tasks, detected, resamples=0)
        return {
            f"{task} {name}": report.metrics[name]
            for task, report in reports.items()
            for name in ("R@50", "mR@50", "AP50")
            if name in report.metrics
        }

    def sample_pictures(self) -> dict[str, np.ndarray]:
        first, task = self.truth[:SAMPLE_GRAPHS], self.model.tasks[0]
        answers = predict_graphs(self.cfg, self.model, first, [task], False)
        graphs = [answer[task].confident() for answer in answers if isinstance(answer, dict)]
        return {
            f"graphs/{g.id}": np.asarray(
                side_by_side(g, load_photo(g) if task == "sgdet" else None)
            )
            for g in graphs
        }

    def _write_predictions(self, folder: Path, tasks: tuple[str, ...]) -> None:
        progress, unusable = Progress("predicting image", len(self.truth)), []
        answers = predict_graphs(self.cfg, self.model, self.truth, tasks)
        with ExitStack() as files:
            writers = {
                task: files.enter_context(graph_writer(folder / self._file(task)))
                for task in (tasks if comm.is_main_process() else ())
            }
            for done, answer in enumerate(answers, 1):
                if isinstance(answer, InputError):
                    unusable.append(str(answer))
                else:
                    for task, write in writers.items():
                        write(answer[task])
                progress.update(done)
            if len(unusable) == len(self.truth):
                raise InputError(f"{self.truth.source}: no photo is usable: {unusable[0]}")
        if unusable:
            logger.info("Unusable photos, scored 0: %d, such as %s", len(unusable), unusable[0])

    def _file(self, task: str) -> str:
        return PREDICTION_FILES[0 if task == self.model.tasks[0] else TASKS.index(task)]

    def _read(self, folder: Path, task: str) -> GraphSet:
        # With the model's whole vocabulary, a weak model is not mistaken for a foreign file.
        graphs = read_graphs(folder / self._file(task))
        return graphs.with_vocabulary(self.model.priors.vocabulary.merged(graphs.vocabulary))

    def _reports(
        self, folder: Path, tasks: tuple[str, ...], detected: GraphSet, resamples: int = 1000
    ) -> dict[str, Report]:
        """Scored from the files, so that `sgg evaluate` gives the very same figures."""
        seen, reports = self.model.priors.named_triplet_counts(), {}
        score = partial(evaluate, protocol=self.cfg.TEST.PROTOCOL, train=seen, resamples=resamples)
        first, *further = self.cfg.TEST.PER_PAIR or [None]
        for task in tasks if self.model.finds_relations else ():
            predictions = detected if task == tasks[0] else self._read(folder, task)
            reports[task] = score(self.truth, predictions, task=task, per_pair=first)
        for k in further if self.model.finds_relations else ():
            reports[f"{tasks[0]}, k = {k}"] = score(self.truth, detected, task=tasks[0], per_pair=k)
        if "sgdet" in tasks:
            reports["detection"] = detection_report(self.truth, detected)
        return reports

    def _draw(self, folder: Path, predictions: GraphSet, reports: dict[str, Report]) -> None:
        progress = Progress("drawing image", len(predictions))
        marks = mark_edges(self.truth, predictions) if self.model.finds_relations else iter(())
        for report in reports.values():  # a page gets passed around, so it names no local path
            report.notes = [
                note.replace(f"of {self.truth.source} ", "of the test set ")
                for note in report.notes
            ]
        with Gallery(folder / PICTURE_FOLDER, folder.resolve().name, reports) as gallery:
            for done, graph in enumerate(predictions, 1):
                gallery.add(graph, marks=next(marks, None))
                progress.update(done)
        logger.info("\n".join([*gallery.notes(), f"To see the pictures, open {gallery.page}"]))
