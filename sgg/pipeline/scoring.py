"""Predicting a split, scoring it and drawing it."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from detectron2.config import CfgNode

from sgg.core import GraphSet, InputError
from sgg.core.files import write_bytes, write_json
from sgg.core.images import load_photo
from sgg.evaluation import Report, detection_report, evaluate
from sgg.evaluation.evaluator import TASKS
from sgg.evaluation.report import recall_lines, summary
from sgg.formats import graph_writer, read_graphs
from sgg.modeling.meta_arch import GraphRCNN
from sgg.pipeline.datasets import Priors
from sgg.pipeline.inference import predict_graphs
from sgg.training import distributed
from sgg.training.progress import Progress
from sgg.visualization import side_by_side, write_pictures

logger = logging.getLogger(__name__)

PREDICTION_FILES = {task: f"predictions_{task}.jsonl" for task in TASKS} | {
    "sgdet": "predictions.jsonl"
}
METRICS_FILE, REPORT_FILE, PICTURE_FOLDER = "metrics_test.json", "report_test.md", "visualize"
RESULT_FILES = (*PREDICTION_FILES.values(), METRICS_FILE, REPORT_FILE, PICTURE_FOLDER)
SAMPLE_GRAPHS = 4


@dataclass
class Scorer:
    cfg: CfgNode
    model: GraphRCNN
    priors: Priors
    truth: GraphSet
    notes: Sequence[str] = ()  # for every report

    def test(self, folder: Path, visualize: bool) -> None:
        tasks = TASKS[:1] if self.model.relations is None else TASKS
        self._write_predictions(folder, tasks)
        distributed.barrier()  # the last one: drawing may outlast any timeout
        if not distributed.is_main():
            return
        detected = self._read(folder, "sgdet")
        reports = self._reports(folder, tasks, detected)
        for report in reports.values():
            report.notes += self.notes
        write_json(
            folder / METRICS_FILE, {task: report.to_dict() for task, report in reports.items()}
        )
        sections = (f"## {task}\n\n{report.markdown()}" for task, report in reports.items())
        write_bytes(folder / REPORT_FILE, "\n".join(sections).encode())
        if "sgdet" in reports:
            imp = evaluate(self.truth, detected, "imp", task="sgdet", resamples=0)
            logger.info("%s\n%s", recall_lines(reports["sgdet"], "motif"), recall_lines(imp, "IMP"))
        logger.info("\n%s\n\nThe full report is %s", summary(reports), folder / REPORT_FILE)
        if visualize:
            self._draw(folder, detected)

    def validate(self, folder: Path) -> dict[str, float]:
        """The score that picks the best checkpoint comes first."""
        tasks = TASKS[:1] if self.model.relations is None else ("sgdet", "predcls")
        with TemporaryDirectory(prefix=".validation", dir=folder) as scratch:
            self._write_predictions(Path(scratch), tasks)
            if not distributed.is_main():
                return {}
            detected = self._read(Path(scratch), "sgdet")
            reports = self._reports(Path(scratch), tasks, detected, resamples=0)
        return {
            f"{task} {name}": report.metrics[name]
            for task, report in reports.items()
            for name in ("R@50", "mR@50", "AP50")
            if name in report.metrics
        }

    def sample_pictures(self) -> dict[str, np.ndarray]:
        first = self.truth[:SAMPLE_GRAPHS]
        answers = predict_graphs(
            self.cfg, self.model, self.priors.vocabulary, first, ["sgdet"], False
        )
        graphs = [answer["sgdet"].confident() for answer in answers if isinstance(answer, dict)]
        return {f"graphs/{g.id}": np.asarray(side_by_side(g, load_photo(g))) for g in graphs}

    def _write_predictions(self, folder: Path, tasks: tuple[str, ...]) -> None:
        progress, unusable = Progress("predicting image", len(self.truth)), []
        answers = predict_graphs(self.cfg, self.model, self.priors.vocabulary, self.truth, tasks)
        with ExitStack() as files:
            writers = {
                task: files.enter_context(graph_writer(folder / PREDICTION_FILES[task]))
                for task in (tasks if distributed.is_main() else ())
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

    def _read(self, folder: Path, task: str) -> GraphSet:
        # With the model's whole vocabulary, a weak model is not mistaken for a foreign file.
        graphs = read_graphs(folder / PREDICTION_FILES[task])
        return graphs.with_vocabulary(self.priors.vocabulary.merged(graphs.vocabulary))

    def _reports(
        self, folder: Path, tasks: tuple[str, ...], detected: GraphSet, resamples: int = 1000
    ) -> dict[str, Report]:
        """Scored from the files, so that `sgg evaluate` gives the very same figures."""
        seen, reports = self.priors.seen_triplets(), {}
        for task in tasks if self.model.relations is not None else ():
            predictions = detected if task == "sgdet" else self._read(folder, task)
            reports[task] = evaluate(
                self.truth, predictions, train=seen, task=task, resamples=resamples
            )
        return reports | {"detection": detection_report(self.truth, detected)}

    def _draw(self, folder: Path, predictions: GraphSet) -> None:
        progress = Progress("drawing image", len(predictions))
        shown = (graph.confident() for graph in predictions)
        for done, _ in enumerate(write_pictures(shown, folder / PICTURE_FOLDER, load_photo), 1):
            progress.update(done)
        logger.info("The pictures are in %s", folder / PICTURE_FOLDER)
