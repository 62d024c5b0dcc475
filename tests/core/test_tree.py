"""Nested containers."""

import dataclasses
import functools

import numpy as np
import pytest
from helpers import assert_equal, f32

import unified as un


class Interval:
    def __init__(self, low, high):
        self.low, self.high = low, high


un.tree.register(Interval, lambda x: ((x.low, x.high), None), lambda _, ends: Interval(*ends))


def test_map_matches_dicts_by_key_and_keeps_the_first_order():
    found = un.tree.map(lambda a, b: a - b, {"z": 5, "a": [2, None]}, {"a": [1, None], "z": 1})
    assert list(found.items()) == [("z", 4), ("a", [1, None])]


def test_a_mismatch_names_the_place():
    with pytest.raises(
        ValueError, match=r"tree 2\['a'\] should be a list of 2 item\(s\), but is a list of 1"
    ):
        un.tree.map(max, {"a": [1, 2]}, {"a": [1]})


def test_a_registered_class_is_differentiated(mode):
    gradient = un.function(un.grad(lambda x: x.high - 2 * x.low))(Interval(1.0, 2.0))
    assert_equal((gradient.low, gradient.high), (-2, 1))


def test_ravel_goes_there_and_back():
    vector, unravel = un.tree.ravel({"w": f32([[1, 2]]), "b": 3.0})
    assert_equal((vector, unravel(vector * 2)), ([1, 2, 3], {"w": [[2, 4]], "b": 6}))
    assert unravel(vector)["w"].dtype == un.float32
    with pytest.raises(ValueError, match="3 elements"):
        unravel(np.ones(4))


@dataclasses.dataclass
class Cached:
    w: object

    @functools.cached_property
    def squares(self):
        return self.w**2


def test_a_cached_property_is_worked_out_again(mode):
    params = Cached(np.array([1.0, 2.0]))
    assert params.squares.tolist() == [1, 4]
    assert len(un.tree.leaves(params)) == 1
    assert_equal(un.function(un.grad(lambda p: un.sum(p.squares)))(params).w, [2, 4])


@dataclasses.dataclass
class Derived:
    log_scale: float

    def __post_init__(self):
        self.scale = np.exp(self.log_scale)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, p: un.grad(f)(p),
        lambda f, p: un.jvp(f, (p,), (p,)),
        un.check_gradients,
        un.optimize.minimize,
    ],
)
def test_an_attribute_that_is_no_field_is_not_differentiated(transform):
    with pytest.raises(ValueError, match=r"\['model'\]\.scale, which is not a field"):
        transform(lambda p: (p["model"].scale - 3) ** 2, {"model": Derived(0.0)})


def test_an_attribute_that_is_no_field_can_be_passed_along(mode):
    assert_equal(un.function(un.grad(lambda x, p: x * p.scale))(5.0, Derived(0.0)), 1)
