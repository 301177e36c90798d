from dataclasses import replace

import numpy as np
from helpers import NAMES, random_graph, read_lines, record, refused, succeeds, write_lines

from sgg import SceneGraph
from sgg.matching import align
from tools.experiments.align import DISTURBANCES, error_rates


def tracks(graphs):
    return [[keys["track"] for keys in graph.extras.objects.values()] for graph in graphs]


def test_it_makes_under_half_the_errors_of_per_pair_assignment():
    random = np.random.default_rng(0)
    graphs = [random_graph(random, str(i), 10, 10) for i in range(8)]
    ours, baseline = error_rates(graphs, DISTURBANCES["medium"])
    assert ours < baseline / 2


def test_relations_tell_apart_what_labels_and_boxes_cannot():
    boxes = [[0, 0, 20, 20], [70, 0, 99, 30], [40, 50, 60, 70], [40, 50, 60, 70]]
    first = SceneGraph(NAMES, boxes, [1, 2, 0, 0], [[2, 0, 0], [3, 1, 1]], width=100, height=100)
    second = replace(first, relations=[[3, 0, 0], [2, 1, 1]])
    assert tracks(align([first, second])) == [[0, 1, 2, 3], [0, 1, 3, 2]]


def test_tracks_outlast_the_window_as_the_camera_pans():
    scene = random_graph(np.random.default_rng(1), "", 6, 4)
    frames = [replace(scene, boxes=scene.boxes + 5 * step) for step in range(40)]
    assert tracks(align(frames, window=2)) == [list(range(6))] * 40


def test_the_command_adds_tracks_and_changes_nothing_else(tmp_path):
    cat, mat, dog = ("cat", [10, 10, 30, 30]), ("mat", [0, 30, 90, 50]), ("dog", [60, 0, 70, 9])
    lines = [
        record("a", [cat, mat], [(0, "on", 1)], note=1),
        record("empty", []),
        record("b", [dog, mat, ("Cat", cat[1], 0.5)], [(2, "on", 1)]),
    ]
    source = write_lines(tmp_path / "in.jsonl", lines)
    assert "5 objects in 3 tracks" in succeeds("align", source, "--out", "out.jsonl")
    succeeds("draw", "out.jsonl", "--out", "pictures")
    assert '"1 Cat' in (tmp_path / "pictures/b.graph.dot").read_text()
    written = read_lines("out.jsonl")
    assert [[o.pop("track") for o in line["objects"]] for line in written] == [
        [0, 1],
        [],
        [2, 1, 0],
    ]
    assert written == lines
    assert "part of the input" in refused("align", source, "--out", source)
    write_lines(source, [record("crowd", [cat] * 301)])
    assert "line 1: 301 objects" in refused("align", source, "--out", "out.jsonl")


def test_unrelated_objects_share_no_track():
    cat = SceneGraph(NAMES, [[10, 10, 60, 60]], [0], [], width=640, height=480)
    dog = replace(cat, boxes=[[500, 400, 560, 460]], labels=[1])
    assert tracks(align([cat] * 3 + [dog] * 3)) == [[0]] * 3 + [[1]] * 3


def test_relations_that_are_mere_guesses_change_nothing():
    random = np.random.default_rng(0)
    graphs = [random_graph(random, str(i), 5, 0) for i in range(4)]
    every_pair = [(s, o, 0) for s in range(5) for o in range(5)]
    guessed = [replace(g, relations=every_pair, relation_scores=[0.001] * 25) for g in graphs]
    assert tracks(align(guessed)) == tracks(align(graphs))
