import json

import pytest
from helpers import read_lines, record, write_lines

from sgg import InputError, read_graphs, write_graphs
from sgg.formats import jsonl

LINE = {
    "image": "images/é.jpg",
    "width": 640,
    "height": 480,
    "camera": {"lens": [1, None]},
    "objects": [
        {"label": "Man", "box": [10.1, 20, 200, 400], "score": 0.9, "attributes": ["tall"]},
        {"label": "man", "box": [0, 150, 420, 470], "track": 4},
    ],
    "relations": [{"subject": 0, "predicate": "near", "object": 1, "score": 0, "by": "x"}],
}


def test_a_round_trip_keeps_everything(tmp_path):
    lines = [LINE, record("empty", [])]
    write_graphs(tmp_path / "b.jsonl", read_graphs(write_lines(tmp_path / "a.jsonl", lines)))
    assert read_lines(tmp_path / "b.jsonl") == lines


def test_writing_elsewhere_keeps_the_id_and_still_finds_the_photo(tmp_path):
    graphs = read_graphs(write_lines(tmp_path / "a.jsonl", [LINE]))
    write_graphs(tmp_path / "out" / "b.jsonl", graphs)
    moved = read_graphs(tmp_path / "out" / "b.jsonl")[0]
    assert (moved.id, moved.image) == ("images/é.jpg", "../images/é.jpg")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = json.dumps(LINE | {"image": "images\\é.jpg"}, ensure_ascii=False)
    (tmp_path / "A.TXT").write_bytes(f"\r\n{text}\r\n \r\n{text}".encode("utf-8-sig"))
    graphs = read_graphs(tmp_path / "A.TXT")
    assert [graph.triplets() for graph in graphs] == [[("Man", "near", "man")]] * 2
    assert graphs[0].photo_path == tmp_path / "images" / "é.jpg"
    assert graphs.place(1).endswith("line 4")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "b", "objects": [', "ends too early"),
        ("{'id': 'b'}", "not valid UTF-8 JSON at column 2"),
        ("[1]", "Expected `object`"),
        ('{"name": "b"}', "not a scene graph"),
        ('{"id": "b", "Relations": []}', "'Relations' must be written 'relations'"),
        ('{"objects": [{"label": "a", "box": [1, 2, 3]}]}', r"length 4.*objects\[0\].box"),
        ('{"objects": [{"label": "", "box": [1, 2, 3, 4]}]}', r"objects\[0\].label"),
        ('{"objects": [{"box": [1, 2, 3, 4]}]}', "missing required field `label`"),
        ('{"id": "b", "deep": ' + "[" * 100_000, "nested too deeply"),
        (json.dumps(record("b", [("a", [0, 0, 1, 1])] * 5001)), "limit for one image is 5,000"),
    ],
    ids=range(10),
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, line, message):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(LINE)}\n{line}\n")
    with pytest.raises(InputError, match=f"a.jsonl, line 2: .*{message}"):
        read_graphs(tmp_path / "a.jsonl")


def test_other_encodings_and_endless_lines_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "a.jsonl"
    path.write_text(json.dumps(LINE), encoding="utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_graphs(path)
    monkeypatch.setattr(jsonl, "MAX_LINE_LENGTH", 50)
    with pytest.raises(InputError, match="line 1: longer than the limit"):
        read_graphs(write_lines(path, [LINE]))


def test_a_file_of_several_splits_never_leaks_one_into_another(tmp_path):
    lines = [record(name, [], split=name[:-1]) for name in ("train1", "test1", "train2")]
    path = write_lines(tmp_path / "all.jsonl", lines)
    assert read_graphs(path, "train").ids.tolist() == ["train1", "train2"]
    assert read_graphs(f"{path}:test", "train").ids.tolist() == ["test1"]
    assert len(read_graphs(path)) == 3
    write_lines(path, [record("v", [], split="Valid"), *lines])
    assert read_graphs(path, "val").ids.tolist() == ["v"]
    with pytest.raises(InputError, match="line 1: `split` must be"):
        read_graphs(write_lines(path, [record("untagged", []), *lines]), "test")


def test_one_split_of_a_folder_is_read_without_opening_the_others(tmp_path):
    write_lines(tmp_path / "val.jsonl", [record("v", [])])
    (tmp_path / "train.json").write_text('{"half a download": [')
    assert read_graphs(tmp_path, "val").ids.tolist() == ["v"]


def test_a_folder_is_read_whole_or_not_at_all(tmp_path):
    for name in ("train", "dev", "test"):
        write_lines(tmp_path / f"{name}.jsonl", [record(name, [])])
    assert [g.extras.graph["split"] for g in read_graphs(tmp_path)] == ["val", "test", "train"]
    write_lines(tmp_path / "more.jsonl", [record("more", [])])
    with pytest.raises(InputError, match="several sets"):
        read_graphs(tmp_path)


CAT = {"label": "cat", "box": [0, 0, 9, 9]}
EDGE = {"subject": 0, "predicate": "on", "object": 0}


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"relationships": [EDGE]}, "relationships"),
        ({"relations": [], "links": [EDGE]}, "links"),
        ({"relTriplets": [[0, 0, 3]]}, "relTriplets"),
        ({"objects": [CAT | {"relations": [{"name": "on", "object": 0}]}]}, "relations"),
        ({"objects": [], "detections": [CAT]}, "detections"),
        ({"objects": [CAT | {"Confidence": 0.5}]}, "Confidence"),
        ({"relations": [EDGE | {"triplet_score": "0.5"}]}, "triplet_score"),
        ({"relations": [EDGE], "rel_scores": [0.5]}, "rel_scores"),
    ],
)
def test_what_would_vanish_under_another_key_is_refused(tmp_path, keys, named):
    with pytest.raises(InputError, match=f"line 2.*`{named}` seems to hold"):
        read_graphs(write_lines(tmp_path / "a.jsonl", [LINE, {"id": "b", "objects": [CAT]} | keys]))


def test_a_user_s_own_keys_raise_no_alarm(tmp_path):
    own = {"weight": 3, "occlusion_score": 0.2, "confidence": "high", "edge_points": [[1, 2]]}
    lines = [
        {"id": "a", "objects": [CAT | own], "predicates": ["on"], "config": [{"a": 1}]},
        {"id": "b", "objects": [CAT], "relations": [EDGE | {"score": 0.1, "logit": -2}]},
    ]
    assert len(read_graphs(write_lines(tmp_path / "a.jsonl", lines))) == 2
