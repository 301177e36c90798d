from dataclasses import replace

import numpy as np
import pytest
from helpers import random_graph

from sgg import InputError, evaluate
from sgg.core import GraphSet
from sgg.evaluation.marks import mark_edges
from sgg.evaluation.pairing import Pairing

GRAPH = random_graph(np.random.default_rng(0), "")


def graphs(folder, *names):
    """Each name is an id that is also the image, or (id, image)."""
    named = [(name, name) if isinstance(name, str) else name for name in names]
    return GraphSet.of(replace(GRAPH, id=id, image=image, folder=folder) for id, image in named)


@pytest.mark.parametrize(
    ("true_ids", "predicted_ids", "partners"),
    [
        (["a.jpg", "b.jpg", "c.jpg"], ["../photos/b.jpg", "../photos/a.jpg"], [1, 0, -1]),
        (["images/A.JPG"], ["C:\\photos\\a.jpg"], [0]),
        ([("17", "images/a.jpg")], ["../photos/a.jpg"], [0]),
        (["x/1.jpg", "y/1.jpg", "z/1.jpg"], ["../all/y/1.jpg", "../all/x/1.jpg"], [1, 0, -1]),
        (["x/1.jpg", "x/2.jpg"], ["x/1.jpg", "y/2.jpg"], [0, -1]),  # the ids are of one kind
    ],
)
def test_ids_that_differ_by_a_folder_are_joined(tmp_path, true_ids, predicted_ids, partners):
    pairing = Pairing(graphs(tmp_path, *true_ids), graphs(tmp_path, *predicted_ids))
    assert pairing.partners.tolist() == partners


@pytest.mark.parametrize("sides", [slice(None), slice(None, None, -1)])
def test_a_name_that_several_images_have_is_refused(tmp_path, sides):
    both = graphs(tmp_path, "1.jpg", "2.jpg"), graphs(tmp_path, "x/1.jpg", "y/1.jpg", "x/2.jpg")
    with pytest.raises(InputError, match="cannot tell whether .*1.jpg"):
        evaluate(*both[sides])


def test_the_photos_themselves_settle_it(tmp_path):
    for folder, content in ("test", "this"), ("copy", "this"), ("train", "that"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "1.jpg").write_text(content)
    truth = graphs(tmp_path, ("1.jpg", "test/1.jpg"))
    both = graphs(tmp_path / "copy", "../train/1.jpg", "../test/1.jpg")
    assert [marks is not None for marks in mark_edges(truth, both)] == [False, True]
    report = evaluate(truth, graphs(tmp_path, "copy/1.jpg"))
    assert report.notes == ["1 image joined by photo, as the ids differ"]
    with pytest.raises(InputError, match="shares no image id"):
        evaluate(truth, graphs(tmp_path, "train/1.jpg"))
