"""The gradients of stiff equations, by us and by diffrax, at equal accuracy.

A tolerance means something else to each solver. So each method gets the loosest of a ladder at
which its gradient is within `ACCURACY` of differences of SciPy's solutions, and the fastest counts.
"""

import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from timing import seconds, steady_seconds

ACCURACY = 1e-5
_TOLERANCES = 10.0 ** -np.arange(3, 10.5, 0.5)


class Equation(NamedTuple):
    """The loss is the sum of squares of the last state."""

    #: `slope(xp, y, rates)`, where `xp` is like NumPy.
    slope: Callable[..., Any]
    y0: np.ndarray
    end: float
    rates: np.ndarray
    #: The absolute tolerance, as a part of the relative one.
    scale: float


def _robertson(xp, y, rates):
    slow, fast, back = rates * xp.stack([y[0], y[1] ** 2, y[1] * y[2]])
    return xp.stack([back - slow, slow - fast - back, fast])


def _brusselator(xp, y, rates):
    """Two substances that react and diffuse along a line, whose ends are held fixed."""
    (a, b, diffusion), (u, v) = rates, xp.reshape(y, (2, -1))

    def spread(w, edge):
        padded = xp.concatenate([edge * xp.ones(1), w, edge * xp.ones(1)])
        return diffusion * (len(w) + 1) ** 2 * (padded[:-2] - 2 * w + padded[2:])

    reaction = u * u * v - b * u
    return xp.concatenate([a - u + reaction + spread(u, 1.0), spread(v, 3.0) - reaction])


_LINE = np.linspace(0, 1, 42)[1:-1]
_WAVE = np.concatenate([1 + np.sin(2 * np.pi * _LINE), np.full(_LINE.size, 3.0)])
EQUATIONS = {
    "robertson": Equation(_robertson, np.array([1.0, 0, 0]), 1e5, np.array([0.04, 3e7, 1e4]), 1e-4),
    "brusselator-80": Equation(_brusselator, _WAVE, 10.0, np.array([1, 3, 0.02]), 1.0),
}
#: The name of a method, and its gradient as a function of the log rates and the tolerance.
Method = tuple[str, Callable[[np.ndarray, float], Any]]


def _reference(equation: Equation) -> np.ndarray:
    from scipy.integrate import solve_ivp

    def loss(log_rates):
        def slope(_, y):
            return equation.slope(np, y, np.exp(log_rates))

        options = {"rtol": 1e-13, "atol": 1e-13 * equation.scale}
        found = solve_ivp(slope, (0, equation.end), equation.y0, "LSODA", **options)
        return np.sum(found.y[:, -1] ** 2)

    x, steps = np.log(equation.rates), 1e-4 * np.eye(len(equation.rates))
    return (
        np.array(
            [8 * (loss(x + h) - loss(x - h)) - loss(x + 2 * h) + loss(x - 2 * h) for h in steps]
        )
        / 12e-4
    )


def _unified(equation: Equation) -> Iterator[Method]:
    import unified as un

    def loss(log_rates, tolerance):
        rates, options = un.exp(log_rates), {"rtol": tolerance, "atol": tolerance * equation.scale}
        found = un.integrate.solve_ivp(
            lambda _, y: equation.slope(un, y, rates),
            (0, equation.end),
            equation.y0,
            "Radau",
            **options,
        )
        return un.sum(found.y[:, -1] ** 2)

    yield "Rodas5P", un.function(un.grad(loss))


def _diffrax(equation: Equation) -> Iterator[Method]:
    # A step that fails at a loose tolerance then gives NaN, and its checks cost no time.
    os.environ["EQX_ON_ERROR"] = "nan"
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)

    def loss(solver, adjoint, log_rates, tolerance):
        term = diffrax.ODETerm(lambda _, y, rates: equation.slope(jax.numpy, y, rates))
        found = diffrax.diffeqsolve(
            *(term, solver, 0.0, equation.end, None, equation.y0, jax.numpy.exp(log_rates)),
            stepsize_controller=diffrax.PIDController(tolerance, tolerance * equation.scale),
            adjoint=adjoint,
        )
        return jax.numpy.sum(found.ys[-1] ** 2)

    modes = {
        "reverse": (jax.grad, diffrax.RecursiveCheckpointAdjoint(checkpoints=1024)),
        "forward": (jax.jacfwd, diffrax.ForwardMode()),
    }
    for solver in (diffrax.Kvaerno5(), diffrax.Kvaerno4()):
        for mode, (transform, adjoint) in modes.items():
            gradient = jax.jit(transform(functools.partial(loss, solver, adjoint)))
            yield f"{type(solver).__name__}, {mode}", gradient


SOLVERS = {"unified": _unified, "diffrax": _diffrax}


def fastest(name: str, library: str) -> dict[str, Any]:
    """The library's fastest method among those that are accurate enough."""
    equation, runs = EQUATIONS[name], []
    x, expected = np.log(equation.rates), _reference(equation)
    for method, gradient in SOLVERS[library](equation):

        def run(tolerance, gradient=gradient):
            return np.asarray(gradient(x, tolerance))

        first = seconds(functools.partial(run, _TOLERANCES[0]))
        for tolerance in _TOLERANCES:
            error = np.linalg.norm(run(tolerance) - expected) / np.linalg.norm(expected)
            if error <= ACCURACY:
                steady = steady_seconds(functools.partial(run, tolerance))
                runs.append({"method": method, "first": first, "seconds": steady, "error": error})
                break
    return min(runs, key=lambda run: run["seconds"])


if __name__ == "__main__":
    print(json.dumps(fastest(*sys.argv[1:])))
