"""What the page can show of one image: its default part, the likelier rest, and what was missed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sgg.core import Extras, SceneGraph
from sgg.core.errors import printable
from sgg.core.graph import NO_SCORE
from sgg.core.ragged import first_occurrences
from sgg.evaluation.marks import MARKED_K, Marks
from sgg.evaluation.outcomes import CAUSES
from sgg.visualization.style import colour, object_marks, shown

MAX_SPARE_OBJECTS = 100


@dataclass
class Scene:
    """Predicted rows come first, led by the default part; the truth's come after them."""

    graph: SceneGraph  # its objects' tracks hold their numbers
    default_objects: int
    default_relations: int
    predicted_objects: int
    marks: list[str]  # [relations] "hit", "extra", "missed" or ""
    causes: dict[int, str]  # of each miss
    recalled: tuple[int, int] | None = None  # true triplets hit, and in all

    @classmethod
    def of(
        cls, graph: SceneGraph, objects: np.ndarray, relations: np.ndarray, marks: Marks | None
    ) -> "Scene":
        """`objects` and `relations` are the rows of the default part."""
        best = np.argsort(-graph.relation_scores, kind="stable")
        if marks:
            best = best[marks.counted[best]]
        else:
            best = best[first_occurrences(*graph.relations[best].T)][:MARKED_K]
        edges = _joined(relations, best)
        nodes = _joined(
            objects,
            graph.relations[edges, :2].ravel(),
            np.argsort(-graph.scores, kind="stable")[:MAX_SPARE_OBJECTS],
            marks.stand_in[marks.stand_in >= 0] if marks else objects,
        )
        part = graph.subgraph(nodes, edges)
        scene = cls(part, len(objects), len(relations), len(nodes), [""] * len(edges), {})
        if marks:
            kinds = np.select([marks.hit, marks.counted], ["hit", "extra"], "")
            scene.marks = kinds[edges].tolist()
            scene._add_misses(marks, nodes)
        numbers = object_marks(part)
        first_free = max(numbers, default=-1) + 1
        numbers += range(first_free, first_free + len(scene.graph.boxes) - len(nodes))
        keys = part.extras.objects
        numbered = {row: keys.get(row, {}) | {"track": n} for row, n in enumerate(numbers)}
        scene.graph = replace(scene.graph, extras=Extras(graph.photo_extras().graph, numbered))
        return scene

    def _add_misses(self, marks: Marks, nodes: np.ndarray) -> None:
        """A miss joins the predicted objects that match its ends or, failing that, true ones."""
        graph, truth = self.graph, marks.truth
        rows = np.flatnonzero(marks.missed & first_occurrences(*truth.relations.T))
        ends, predicates = truth.relations[rows, :2], truth.relations[rows, 2]
        unfound = np.unique(ends[marks.stand_in[ends] < 0])
        places = {row: place for place, row in enumerate(nodes.tolist())}
        place = np.array([places.get(row, -1) for row in marks.stand_in.tolist()], dtype=int)
        place[unfound] = len(nodes) + np.arange(len(unfound))
        missed = np.column_stack([place[ends], predicates + len(graph.vocabulary.predicates)])
        self.causes = {
            row: CAUSES[cause] for row, cause in enumerate(marks.cause[rows], len(self.marks))
        }
        self.marks += ["missed"] * len(rows)
        self.recalled = int((~marks.missed).sum()), len(marks.missed)
        names = graph.vocabulary
        self.graph = replace(
            graph,
            vocabulary=replace(
                names,
                objects=names.objects + truth.vocabulary.objects,
                predicates=names.predicates + truth.vocabulary.predicates,
            ),
            boxes=np.vstack([graph.boxes, truth.boxes[unfound]]),
            labels=np.append(graph.labels, truth.labels[unfound] + len(names.objects)),
            scores=np.append(graph.scores, [NO_SCORE] * len(unfound)),
            relations=np.vstack([graph.relations, missed]),
            relation_scores=np.append(graph.relation_scores, [NO_SCORE] * len(rows)),
        )

    def to_dict(self) -> dict[str, Any]:
        graph = self.graph
        numbers, labels = object_marks(graph), graph.label_names()
        objects = [
            {
                "number": numbers[row] + 1,
                "label": printable(labels[row]),
                "caption": shown(labels[row]),
                "colour": colour(numbers[row]),
                "box": box,
                "score": _brief(graph.scores[row]),
                "chosen": row < self.default_objects,
                "missed": row >= self.predicted_objects,
            }
            for row, box in enumerate(graph.boxes.round(1).tolist())
        ]
        relations = [
            {
                "ends": ends,
                "label": printable(graph.vocabulary.predicates[predicate]),
                "caption": shown(graph.vocabulary.predicates[predicate]),
                "score": _brief(graph.relation_scores[row]),
                "chosen": row < self.default_relations or row in self.causes,
                "mark": self.marks[row],
                "cause": self.causes.get(row),
            }
            for row, (*ends, predicate) in enumerate(graph.relations.tolist())
        ]
        return {"objects": objects, "relations": relations, "recalled": self.recalled}


def _joined(*rows: np.ndarray) -> np.ndarray:
    joined = np.concatenate(rows)
    return joined[first_occurrences(joined)]


def _brief(score: float) -> float | None:
    return None if score == NO_SCORE else float(f"{score:.4g}")
