"""Strings, orders, objects and selections that traced data chooses."""

import bisect
import enum
import types

import numpy as np
import pandas as pd
import pytest
from converting import X, assert_like_numpy, assert_maps_and_pushes_forward, collect, name_of

import unified as un
from unified.errors import ConversionError

PROGRAMS = [
    lambda x: np.array(sorted(x, reverse=True)),
    lambda x: np.array(sorted(enumerate(x), key=lambda pair: int(pair[1]), reverse=True)),
    lambda x: np.array(sorted((int(v), -v) for v in x)),
    lambda x: np.array(max((np.sin(3 * v), k) for k, v in enumerate(x))),
    lambda x: x * ([int(x[0]), 1] < [0, 1, 0]) + ((x[0], 1) == (x[0], 1)),
    lambda x: x[bisect.bisect([0, 1, 2, 3], x[0])] * bisect.bisect_left([0, 1, 2], int(x[2])),
]
program = collect(PROGRAMS)
SERIES = pd.Series(np.sin(np.arange(70.0)), index=np.arange(70)[::-1])


class Heater(enum.Enum):
    OFF = 0
    ON = 2


@program
def a_thermostat(x):
    temperature, heater = 18.0, Heater.OFF
    for _ in range(70):
        if heater is Heater.OFF and temperature < 19:
            heater = Heater.ON
        elif heater == Heater.ON and temperature > 21:
            heater = Heater.OFF
        temperature += 0.1 * x[0] * (15 - temperature) + x[1] * heater.value
    return temperature


@program
def states_are_strings(x):
    state, total, rates = "", 0.0, {"": 1.0, "high": 2.0, "low": 3.0}
    for value in x:
        before = state
        if value > 1.5:
            state = "high"
        elif state in ("high", "other"):
            state = "low"
        total += rates[state] * value + (before != state) + isinstance(state, str) + bool(state)
    return total


@program
def a_string_that_is_known_after_a_loop(x):
    for i in range(70):
        phase = "early" if i < 30 else "late"
        x = x * (1.01 if phase == "early" else 0.98)
    return x * len(phase)


@program
def letters_at_traced_positions(x):
    first, second, score = "GATTACA" * 10, "TCGAT" * 14, 0.0
    for i in range(70):
        score += x[0] if first[i] == second[-i] else -x[1]
    return score


class Point:
    __slots__ = ("u", "v")

    def __init__(self, u, v):
        self.u, self.v = u, v


@program
def objects_with_slots_and_namespaces(x):
    point, last = Point(x[0], 0.0), types.SimpleNamespace(u=0.0)
    while point.v < 5:
        last = types.SimpleNamespace(u=point.u)
        point = Point(1.1 * point.u, point.v + point.u)
    return point.v + last.u


@program
def a_loop_over_a_series(x):
    total = 0.0
    for i, value in enumerate(SERIES):
        total = 0.2 * x[0] * total + value * SERIES.iloc[i - 1]
    return total


@program
def a_selection_is_carried(x):
    first = chosen = x[x > 1]
    while chosen.sum() > 9:
        chosen = 0.7 * chosen
    return chosen.mean() + first.sum()


@pytest.mark.parametrize("f", PROGRAMS, ids=name_of)
def test_values_and_gradients(mode, f):
    assert_like_numpy(f)


@pytest.mark.slow
@pytest.mark.parametrize("f", PROGRAMS, ids=name_of)
def test_vmap_and_forward_mode(mode, f):
    assert_maps_and_pushes_forward(f)


def side(x):
    return "left" if x[0] < 1 else "right"


def test_a_chosen_string_does_not_reach_plain_code():
    kept = types.SimpleNamespace()
    for f in (side, lambda x: setattr(kept, "side", side(x)), lambda x: len(f"{side(x)}")):
        with pytest.raises(ConversionError, match="'left' or 'right'"):
            un.function(un.convert(f))(X)


def test_an_array_of_a_branch_that_has_ended_may_await_collection(mode):
    def f(x):
        total = 0.0
        if x[0] < 1:
            work = {"b": np.ones(6)}
            work["cycle"] = work
            work["b"][:] = x * x
            total = work["b"].sum()
        return total

    assert_like_numpy(f)
