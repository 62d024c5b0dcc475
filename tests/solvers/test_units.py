"""`root` takes the same path in any units."""

import numpy as np
import pytest
from helpers import assert_close, f64

import unified as un
from unified.errors import ConvergenceError
from unified.optimize import root

# The equations, a start and the root. The last two are from Moré, Garbow and Hillstrom.
SYSTEMS = {
    "hyperbola": (lambda x: [x[0] ** 2 - 1, x[0] * x[1] - 1], [2, 0.5], [1, 1]),
    "saturating": (
        lambda x: [np.tanh(x[0] + x[1] - 3), np.arctan(x[0] - 2 * x[1])],
        [2, 2],
        [2, 1],
    ),
    "valley": (lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1], [1, 1]),
    "local minimum": (
        lambda x: [
            x[0] - 13 + ((5 - x[1]) * x[1] - 2) * x[1],
            x[0] - 29 + ((x[1] + 1) * x[1] - 14) * x[1],
        ],
        *([6, 3], [5, 4]),
    ),
}
UNITS = [([1, 1e4], [1, 1]), ([1e-20, 1e20], [1, 1]), ([1e9, 1e-3], [1e-20, 1e12])]


def in_units(equations, start):
    @un.function
    def search(of_equations, of_unknowns):
        return root(
            lambda x: of_equations * un.array(equations(x / of_unknowns)), of_unknowns * f64(start)
        )

    return lambda *units: search(*map(f64, units))


@pytest.mark.slow
@pytest.mark.parametrize("name", SYSTEMS)
def test_the_same_root_in_as_many_iterations(mode, name):
    equations, start, expected = SYSTEMS[name]
    search = in_units(equations, start)
    iterations = search([1, 1], [1, 1]).nit
    for of_equations, of_unknowns in UNITS:
        found = search(of_equations, of_unknowns)
        assert_close(found.x / f64(of_unknowns), expected, 1e-13)
        assert abs(found.nit - iterations) <= 1  # Rounding may or may not leave a last step.


@pytest.mark.slow
@pytest.mark.parametrize(
    "equations",
    [lambda x: [abs(x[0] - 3) + 1e-8, x[1] - 1], lambda x: [x[0] ** 2 + x[1], x[1] - 1]],
)
def test_no_units_make_a_root_where_there_is_none(equations):
    search = in_units(equations, [0.7, 2])
    for units in [*UNITS, ([1e-30, 1e-30], [1, 1])]:
        with pytest.raises(ConvergenceError):
            search(*units)


def test_a_step_that_is_short_only_beside_a_huge_unknown_finds_no_root():
    with pytest.raises(ConvergenceError):
        root(lambda x: un.cos(x) + 1.5, 1e-9)  # The first step goes to 2.5e9.


def test_the_derivative_does_not_depend_on_them(mode):
    def first(c):
        return root(lambda x: [1e20 * (1e-20 * x[0] + x[1] - c), x[0] + x[1] - 2 * c], [3, 3]).x[0]

    assert_close(un.function(un.value_and_grad(first))(2.0), (2, 1), 1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_start_from_an_earlier_root_that_is_noise_about_zero(dtype):
    @un.function
    def search(start, c):
        def equations(x):
            gap = x[1] ** 2 - c
            return un.exp(x[0] + c) - np.e * un.exp(c - 1) + 0.3 * gap, gap + un.sin(x[0])

        return root(equations, start).x

    x = np.array([0.1, 1], dtype)
    for c in np.random.default_rng(1).uniform(0.5, 1.2, 100).astype(dtype):
        x = search(search(x, c), c)
        assert_close(x, [0, c**0.5], atol=100 * np.finfo(dtype).eps)
