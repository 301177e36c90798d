from pathlib import Path

import pytest
from helpers import record, refused, succeeds, write_lines

from sgg import read_graphs

SPLITS = ("train", "val", "test")


def write_set(count, image, **keys):
    lines = [
        record(str(n), [], image=image.format(n=n, group=n // 10))
        | {key: value(n) for key, value in keys.items()}
        for n in range(count)
    ]
    return write_lines(Path("all.jsonl"), lines)


def split(out, *options):
    succeeds("split", "all.jsonl", "--out", out, *options)
    return [{int(name) for name in read_graphs(out, name).ids} for name in SPLITS]


@pytest.mark.parametrize(
    ("image", "keys", "options"),
    [
        ("photos/{group}/{n}.jpg", {}, []),
        ("{n}.jpg", {"scene": lambda n: n // 10}, []),
        ("{n}.jpg", {"video": lambda n: n // 10}, ["--by", "video"]),
        ("{n}.jpg", {}, ["--by", "order"]),
    ],
)
def test_like_photos_stay_together(image, keys, options):
    write_set(200, image, **keys)
    parts = split("out", *options)
    assert [len(part) for part in parts] == [140, 20, 40]
    assert [len({n // 10 for n in part}) for part in parts] == [14, 2, 4]
    assert set.union(*parts) == set(range(200))


def test_the_seed_decides_and_more_photos_move_few():
    write_set(100, "{n}.jpg")
    first = split("a")
    assert first == split("b") != split("c", "--seed", 1)
    write_set(110, "{n}.jpg")
    assert len(split("d")[2] & first[2]) >= 17


def test_no_split_is_left_empty_or_replaced():
    write_set(21, "{group}/{n}.jpg")
    assert all(split("out", "--by", "folder"))
    assert "exists" in refused("split", "all.jsonl", "--out", "out")
    assert "has no `day`" in refused("split", "all.jsonl", "--out", "x", "--by", "day")
    write_set(20, "{group}/{n}.jpg")
    assert "2 folders cannot fill" in refused("split", "all.jsonl", "--out", "x", "--by", "folder")
