"""Results, and their forms: text, Markdown and JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from sgg.core.errors import counted, printable
from sgg.core.tables import Table, markdown_text


@dataclass(kw_only=True)
class _Result:
    protocol: str
    task: str
    images: int
    unit: str = "percent"
    iou: float | None = None
    per_pair: int | str | None = None  # the papers' k: a number, or "all"
    test_set: str | None = None  # a fingerprint of the truth
    zero_shot_triplets: int | None = None
    groups: dict[str, list[str]] = field(default_factory=dict)  # the head, body and tail predicates

    def blocks(self) -> list[str | Table]:
        raise NotImplementedError

    def heading(self) -> str:
        return f"Task {self.task}, protocol {self.conditions()}"

    def conditions(self) -> str:
        threshold = f", IoU {self.iou:g}" if self.iou else ""
        limit = f"; predicates per pair: k = {self.per_pair}" if self.per_pair else ""
        return f"{self.protocol}{threshold}, {counted(self.images, 'image')}, in {self.unit}{limit}"

    def training_lines(self) -> list[str]:
        """What the metrics that depend on the training split are taken over."""
        lines = [f"{name.title()}: {', '.join(own) or 'none'}" for name, own in self.groups.items()]
        if self.zero_shot_triplets is not None:
            lines.insert(0, f"Zero-shot: {counted(self.zero_shot_triplets, 'true triplet')}")
        return lines

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value not in (None, {}, [])}

    def __str__(self) -> str:
        return "\n\n".join(
            b.text() if isinstance(b, Table) else printable(b) for b in self.blocks()
        )

    def markdown(self) -> str:
        parts = (b.markdown() if isinstance(b, Table) else markdown_text(b) for b in self.blocks())
        return "\n\n".join(parts) + "\n"


@dataclass(kw_only=True)
class Report(_Result):
    """One model's scores. docs/evaluation.md explains each field."""

    metrics: dict[str, float]
    intervals: dict[str, list[float]] = field(default_factory=dict)  # 95%: low, high
    images_without_prediction: int = 0
    predicates: dict[str, dict[str, float]] = field(default_factory=dict)
    misses: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def blocks(self) -> list[str | Table]:
        blocks: list[str | Table] = [self.heading(), *self.notes, self._metric_table()]
        if self.intervals:
            blocks.append("In brackets: 95% bootstrap intervals over images.")
        blocks += self.training_lines()
        if self.misses:
            total = sum(next(iter(self.misses.values())).values())
            rows = [
                [cause, *(f"{100 * column[cause] / total:.2f}" for column in self.misses.values())]
                for cause in next(iter(self.misses.values()))
            ]
            blocks.append(Table([[f"of {counted(total, 'true triplet')}", *self.misses], *rows]))
        if self.predicates:
            recalls = list(next(iter(self.predicates.values())))[1:]
            rows = [
                [name, str(row["count"]), *(f"{row[recall]:.2f}" for recall in recalls)]
                for name, row in self.predicates.items()
            ]
            blocks.append(Table([["predicate", "count", *recalls], *rows]))
        return blocks

    def _metric_table(self) -> Table:
        cells: dict[str, dict[str, str]] = {}
        ks = list(dict.fromkeys(name[name.index("@") :] for name in self.metrics if "@" in name))
        for name, value in self.metrics.items():
            family, at, k = name.partition("@")
            interval = self.intervals.get(name)
            cell = f"{value:.2f}" + (" ({:5.2f} to {:5.2f})".format(*interval) if interval else "")
            cells.setdefault(family, {}).update(dict.fromkeys([at + k] if at else ks or [""], cell))
        return Table(
            [["metric", *(ks or ["value"])], *([f, *row.values()] for f, row in cells.items())]
        )


@dataclass(kw_only=True)
class Comparison(_Result):
    """Two models' scores on the same images, each by metric."""

    a: dict[str, float]
    b: dict[str, float]
    differences: dict[str, float]  # b - a
    intervals: dict[str, list[float]]  # of the differences
    notes: list[str]

    def blocks(self) -> list[str | Table]:
        rows = [["metric", "A", "B", "B - A", "95% interval", "better"]]
        for name, difference in self.differences.items():
            interval = self.intervals.get(name)
            low, high = interval or (0, 0)
            scores = f"{self.a[name]:.2f}", f"{self.b[name]:.2f}", f"{difference:+.2f}"
            better = "B" if low > 0 else "A" if high < 0 else ""
            rows.append([name, *scores, f"{low:+.2f} to {high:+.2f}" if interval else "", better])
        legend = "A side is named as better where the paired bootstrap interval excludes 0."
        return [self.heading(), *self.notes, Table(rows), legend, *self.training_lines()]


def summary(reports: Mapping[str, Report]) -> str:
    """A run's tasks side by side, and its detection AP."""
    recalls = {task: report for task, report in reports.items() if task != "detection"}
    parts = []
    if recalls:
        first = next(iter(recalls.values()))
        names = [name for name in first.metrics if name.split("@")[0] in ("R", "mR", "SGGen+")]
        rows = [
            [task, *(f"{r.metrics[name]:.2f}" for name in names)] for task, r in recalls.items()
        ]
        heading = f"Protocol {first.conditions()}"
        parts.append("\n".join([heading, *first.notes, Table([["task", *names], *rows]).text()]))
        if "phrR@50" in first.metrics:
            parts.append(phrase_table([r for r in recalls.values() if r.task == first.task]).text())
    if detection := reports.get("detection"):
        scores = "  ".join(f"{name} {value:.2f}" for name, value in detection.metrics.items())
        heading = f"Detection, {counted(detection.images, 'image')}, in {detection.unit}:  {scores}"
        parts.append("\n".join([heading, *([] if recalls else detection.notes)]))
    return "\n\n".join(parts)


def phrase_table(reports: Sequence[Report]) -> Table:
    """The table of papers on VRD, from one task's report for each k."""
    columns = [(kind, k) for kind in ("relationship", "phrase") for k in (50, 100)]
    rows = [["triplets", "k", *(f"{kind} R@{k}" for kind, k in columns)]]
    for triplets, recall in ("all", "R"), ("zero-shot", "zR"):
        names = [f"{'phr' * (kind == 'phrase')}{recall}@{k}" for kind, k in columns]
        for report in (report for report in reports if names[0] in report.metrics):
            scores = (f"{report.metrics[name]:.2f}" for name in names)
            rows.append([triplets, str(report.per_pair), *scores])
    return Table(rows)


def recall_lines(report: Report, title: str) -> str:
    """The block that graph-rcnn.pytorch logs and people's scripts parse: fractions, not percent."""
    lines = [
        f"{report.task}-recall@{name.removeprefix('R@')}: {value / 100:.4f}"
        for name, value in report.metrics.items()
        if name.startswith("R@")
    ]
    return "\n".join([f"{'=' * 21}{report.task}({title}){'=' * 25}", *lines])
