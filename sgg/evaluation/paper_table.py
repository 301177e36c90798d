"""A paper's table: a row for each model, with the mean and spread over its seeds."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from statistics import mean, stdev
from typing import NamedTuple

from sgg.core import InputError
from sgg.core.errors import printable, suggestion
from sgg.core.tables import markdown_text
from sgg.evaluation.report import Report
from sgg.evaluation.runs import Run

USUAL_METRICS = "R@50 mR@50 F1@50 zR@50 mR_head@50 mR_body@50 mR_tail@50"
PROTOCOL_METRICS = {
    "vrd": "R@50 R@100 phrR@50 phrR@100 zR@50 zR@100 phrzR@50 phrzR@100",
    "openimages": "R@50 wmAP_rel wmAP_phr score_wtd",
}
# What reports must share to stand in one table, and the metrics that it matters for.
CONDITIONS = {
    "protocol": ("protocols", ""),
    "iou": ("IoU thresholds", ""),
    "per_pair": ("numbers of predicates per pair", ""),
    "images": ("test sets, by their number of images", ""),
    "test_set": ("test sets", ""),
    "zero_shot_triplets": ("zero-shot triplets, so leave zR out of --metrics", "zR"),
    "groups": ("head, body and tail predicates, so leave those out of --metrics", "mR_"),
}
LATEX_SIGNS = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"{{{sign}}}" for sign in "[*-"},  # or they join a line break, or one another
}


class Cell(NamedTuple):
    """A metric over a model's seeds."""

    mean: float
    spread: float | None  # the sample standard deviation, given several seeds
    is_best: bool


class Row(NamedTuple):
    """One model on one task."""

    task: str
    name: str
    seeds: int
    cells: list[Cell | None]


class PaperTable:
    """Has a block of rows for each task, in which the best mean of each column is marked.

    Args:
        models: the runs of each model, by its name.
        metrics: the columns; by default the protocol's usual ones.
        tasks: the blocks; by default all that have any of the metrics.
    """

    def __init__(
        self,
        models: Mapping[str, Sequence[Run]],
        metrics: Sequence[str] = (),
        tasks: Sequence[str] = (),
    ) -> None:
        runs = [run for seeds in models.values() for run in seeds]
        known_tasks = list(dict.fromkeys(task for run in runs for task in run.reports))
        _require_known("task", tasks, known_tasks)
        tasks = tasks or known_tasks
        saved = [(run, run.reports[task]) for task in tasks for run in runs if task in run.reports]
        known = list(dict.fromkeys(name for _, report in saved for name in report.metrics))
        _require_known("metric", metrics, known)
        usual = PROTOCOL_METRICS.get(saved[0][1].protocol, USUAL_METRICS).split()
        self.metrics = list(metrics or [name for name in usual if name in known] or known)
        saved = [(run, report) for run, report in saved if report.metrics.keys() & self.metrics]
        kinds = ([x for x in saved if (x[1].task == "detection") == kind] for kind in (False, True))
        conditions = [self._shared_conditions(kind) for kind in kinds if kind]
        self.rows: list[Row] = []
        for task in dict.fromkeys(report.task for _, report in saved):
            seeds = {
                n: [r.reports[task] for r in own if task in r.reports] for n, own in models.items()
            }
            seeds = {name: reports for name, reports in seeds.items() if reports}
            columns = (_column(list(seeds.values()), metric) for metric in self.metrics)
            for (name, reports), *cells in zip(seeds.items(), *columns, strict=True):
                self.rows.append(Row(task, name, len(reports), cells))
        self.tasks = list(dict.fromkeys(row.task for row in self.rows))
        several = any(row.seeds > 1 for row in self.rows)
        self.caption = (
            f"Task {', '.join(self.tasks)}, protocol {' and '.join(conditions)}. "
            f"{'Mean ± standard deviation over seeds. ' * several}The best is bold."
        )

    def _shared_conditions(self, saved: list[tuple[Run, Report]]) -> str:
        for key, (noun, metric) in CONDITIONS.items():
            # Older reports lack some of these.
            stated = [
                (r.file, x) for r, report in saved if (x := getattr(report, key)) not in (None, {})
            ]
            for file, value in stated if any(metric in name for name in self.metrics) else ():
                if value != stated[0][1]:
                    values = "" if key == "groups" else f" ({stated[0][1]} and {value})"
                    raise InputError(f"{stated[0][0]} and {file}: different {noun}{values}")
        return saved[0][1].conditions()

    def _grid(self, text: Callable[[str], str], bold: str, spread: str) -> list[list[str]]:
        def written(cell: Cell | None) -> str:
            if cell is None:
                return text("–")
            value = (bold if cell.is_best else "%.1f") % cell.mean
            return value if cell.spread is None else value + spread % cell.spread

        head = [text(name) for name in ("Task", "Model", "Seeds", *self.metrics)]
        body = (
            [text(r.task), text(r.name), str(r.seeds), *map(written, r.cells)] for r in self.rows
        )
        return [row[len(self.tasks) == 1 :] for row in (head, *body)]

    def markdown(self) -> str:
        head, *body = self._grid(markdown_text, "**%.1f**", " ± %.1f")
        rule = ["---:"] * (len(self.metrics) + 1)
        rows = head, ["---"] * (len(head) - len(rule)) + rule, *body
        lines = (f"| {' | '.join(row)} |\n" for row in rows)
        return f"{''.join(lines)}\n{markdown_text(self.caption)}\n"

    def latex(self) -> str:
        head, *body = self._grid(latex_text, r"\textbf{%.1f}", r"{\scriptsize$\pm$%.1f}")
        head = [re.sub(r"\\_([a-z]+)", r"\\textsubscript{\1}", cell) for cell in head]
        lines, task = [], None
        for row, cells in zip(self.rows, body, strict=True):
            lines += [r"\midrule"] * (row.task != task) + [" & ".join(cells) + r" \\"]
            task = row.task
        figures = len(self.metrics) + 1
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs}",
                r"\begin{table*}",
                r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
                rf"\caption{{{latex_text(self.caption)}}}\smallskip",
                rf"\begin{{tabular}}{{{'l' * (len(head) - figures)}{'r' * figures}}}",
                r"\toprule",
                " & ".join(head) + r" \\",
                *lines,
                r"\bottomrule",
                r"\end{tabular}",
                "\\end{table*}\n",
            ]
        )

    def csv(self) -> str:
        """Figures stay numbers, so the spread and the marks have columns of their own."""
        names = [f"{metric}{suffix}" for metric in self.metrics for suffix in ("", " sd")]
        rows = [list(map(csv_text, ["Model", "Task", "Seeds", *names, "Best in"]))]
        for row in self.rows:
            figures = [x for cell in row.cells for x in (cell[:2] if cell else (None, None))]
            best = [
                m for m, cell in zip(self.metrics, row.cells, strict=True) if cell and cell.is_best
            ]
            numbers = ("" if x is None else f"{x:.2f}" for x in figures)
            rows.append(
                [
                    csv_text(row.name),
                    csv_text(row.task),
                    str(row.seeds),
                    *numbers,
                    csv_text(" ".join(best)),
                ]
            )
        file = io.StringIO()
        csv.writer(file, lineterminator="\n").writerows(rows)
        return file.getvalue()


def _require_known(noun: str, wanted: Sequence[str], known: Sequence[str]) -> None:
    for name in wanted:
        if name not in known:
            hint = suggestion(name, known) or f"; they have {', '.join(known)}"
            raise InputError(f"no report has the {noun} {name}{hint}")


def _column(models: list[list[Report]], metric: str) -> list[Cell | None]:
    """A model has a cell if all its seeds have the metric. Means that print alike are tied."""
    values = [
        [r.metrics[metric] for r in own] if all(metric in r.metrics for r in own) else []
        for own in models
    ]
    best = max((round(mean(own), 1) for own in values if own), default=None)
    return [
        Cell(mean(own), stdev(own) if own[1:] else None, round(mean(own), 1) == best)
        if own
        else None
        for own in values
    ]


def latex_text(text: str) -> str:
    def written(sign: str) -> str:
        if "α" <= sign <= "ω" and sign not in "ος":  # pdfLaTeX has Greek only in formulas
            return f"$\\{unicodedata.name(sign).split()[-1].lower().replace('lamda', 'lambda')}$"
        return LATEX_SIGNS.get(sign, sign)

    return "".join(map(written, unicodedata.normalize("NFC", printable(text))))


def csv_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
