from helpers import NAMES

from sgg import GraphSet, SceneGraph
from tools.experiments.relabel import experiment


def test_the_relabelling_table_on_a_worked_example():
    # Three objects and one relation make five entries; the third object has no relation.
    boxes = [[20 * i, 0, 20 * i + 9, 9] for i in range(3)]
    graphs = GraphSet.of(SceneGraph(NAMES, boxes, [0, 1, 2], [[0, 1, 0]], id=name) for name in "ab")
    all_relabelled = {row[0]: row[-1] for row in experiment(graphs, 100).rows[1:]}
    assert all_relabelled == {
        "without relations": "100.0 / 80.0",
        "with relations": "0.0 / 40.0",
        "both": "0.0 / 20.0",
    }
