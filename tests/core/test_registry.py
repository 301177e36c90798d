import pytest

from sgg import InputError
from sgg.core.registry import Registry


def test_a_part_is_found_under_its_name():
    shapes = Registry("shape")
    assert shapes.register("round")(float) is float
    assert shapes["round"] is float


def test_a_name_cannot_be_taken_twice():
    shapes = Registry("shape")
    shapes.register("round")(float)
    with pytest.raises(InputError, match="'round' is already registered"):
        shapes.register("round")(int)


def test_an_unknown_name_gets_the_nearest_and_the_way_to_add_it():
    shapes = Registry("shape")
    shapes.register("round")(float)
    with pytest.raises(InputError, match=r"unknown shape 'rund'; did you mean round\? .*--plugin"):
        shapes["rund"]
