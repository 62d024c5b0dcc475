"""Repeated calls skip taking their arguments apart."""

import sys

import numpy as np
import pytest
from helpers import assert_equal

import unified as un


def forbid_the_general_way(monkeypatch):
    monkeypatch.setattr(sys.modules["unified.function.api"], "Call", None)


def test_arrays_and_tensors_each_get_one(monkeypatch):
    f = un.function(lambda x: x + 1, implementation="native")
    arguments = un.ones(2), np.ones(2)
    for x in arguments * 2:
        f(x)
    forbid_the_general_way(monkeypatch)
    assert_equal([f(x) for x in arguments], [np.full(2, 2.0)] * 2)


def test_very_many_leaves_get_one_in_the_end(monkeypatch):
    f, xs = un.function(lambda xs: xs[-1] * 2, implementation="graph"), [1.5] * 2500
    for _ in range(30):
        f(xs)
    forbid_the_general_way(monkeypatch)
    assert f([*xs[1:], 4.0]).item() == 8


@pytest.mark.parametrize("other", [{"b": 1.0, "a": 5.0}, {"a": 5.0, "c": 1.0}, {"a": 5.0}])
def test_a_dict_has_to_have_the_same_keys_in_the_same_order(other):
    f = un.function(lambda d: {key: 2 * x for key, x in d.items()}, implementation="graph")
    for _ in range(3):
        assert_equal(f({"a": 1.0, "b": 2.0}), {"a": np.float64(2), "b": np.float64(4)})
    assert [(key, x.item()) for key, x in f(other).items()] == [
        (k, 2 * x) for k, x in other.items()
    ]


def test_keywords_are_not_overlooked():
    f = un.function(lambda x, scale=1.0: x * scale, implementation="graph")
    found = [f(2.0).item() for _ in range(3)] + [f(2.0, scale=3.0).item() for _ in range(3)]
    assert [*found, f(2.0).item()] == [2, 2, 2, 6, 6, 6, 2]
