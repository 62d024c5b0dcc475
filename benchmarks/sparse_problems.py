"""Sparse problems, beside an adjoint written by hand, CasADi, and our own dense form.

Every call gets new values, so that none finds the factors of an earlier one.
"""

import itertools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu, spsolve
from timing import seconds, steady_seconds

#: From a size, to a function of one array, and a point.
Problem = Callable[[int], tuple[Callable[[np.ndarray], Any], np.ndarray]]


def _faces(n: int) -> tuple[Any, np.ndarray]:
    """The differences across the faces of a grid, and a conductivity for each."""
    line = scipy.sparse.diags_array([-1.0, 1.0], offsets=[-1, 0], shape=(n + 1, n))
    unit = scipy.sparse.eye_array(n)
    faces = scipy.sparse.vstack([scipy.sparse.kron(line, unit), scipy.sparse.kron(unit, line)])
    return faces.tocsr(), 1 + np.random.default_rng(0).random(faces.shape[0])


def _poisson(n: int):
    import unified as un

    faces, conductivity = _faces(n)

    def loss(k):
        u = spsolve((faces.T @ scipy.sparse.diags_array(k) @ faces).tocsc(), np.ones(n * n))
        return np.sum(u**2)

    return un.function(un.grad(un.convert(loss))), conductivity


def _poisson_by_hand(**options: Any) -> Problem:
    def problem(n: int):
        faces, conductivity = _faces(n)

        def gradient(k):
            lu = splu((faces.T @ scipy.sparse.diags_array(k) @ faces).tocsc(), **options)
            u = lu.solve(np.ones(n * n))
            return -(faces @ lu.solve(2 * u, "T")) * (faces @ u)

        return gradient, conductivity

    return problem


def _defects(xp, z, steps):
    """Trapezoidal collocation of a driven pendulum: its angles, speeds and torques."""
    angle, speed, torque = (z[i * (steps + 1) : (i + 1) * (steps + 1)] for i in range(3))
    pairs = (angle, speed), (speed, torque * xp.cos(angle) - xp.sin(angle) - 0.1 * speed**3)
    return [y[1:] - y[:-1] - 5 / steps * (slope[1:] + slope[:-1]) for y, slope in pairs]


def _collocation_point(size: int) -> tuple[int, np.ndarray, np.ndarray]:
    rng, steps = np.random.default_rng(0), size // 3
    return steps, rng.random(3 * steps + 3), rng.random(2 * steps)


def _collocation(order: int) -> Problem:
    def problem(size: int):
        import unified as un

        steps, z, multipliers = _collocation_point(size)

        def defects(z):
            return un.concat(_defects(un, z, steps))

        def lagrangian(z, multipliers):
            return un.sum(z**2) + multipliers @ defects(z)

        derivative = un.function(
            un.hessian(lagrangian, sparse=True) if order == 2 else un.jacobian(defects, sparse=True)
        )
        return (lambda z: derivative(*[z, multipliers][:order]).data), z

    return problem


def _casadi(order: int, symbols: str) -> Problem:
    def problem(size: int):
        import casadi

        steps, point, weights = _collocation_point(size)
        z, multipliers = (getattr(casadi, symbols).sym("x", len(x)) for x in (point, weights))
        defects = casadi.vertcat(*_defects(casadi, z, steps))
        if order == 2:
            matrix = casadi.hessian(casadi.sumsqr(z) + casadi.dot(multipliers, defects), z)[0]
        else:
            matrix = casadi.jacobian(defects, z).T  # It goes column by column.
        # Its buffers spare it the conversion of arrays, which would take longer than the work.
        buffer, evaluate = casadi.Function("f", [z, multipliers], [matrix]).buffer()
        entries = np.empty(matrix.nnz())
        buffer.set_arg(1, memoryview(weights))
        buffer.set_res(0, memoryview(entries))

        def run(z, _alive=weights):
            buffer.set_arg(0, memoryview(z))
            evaluate()
            return entries

        return run, point

    return problem


def _laplace(*, sparse: bool) -> Problem:
    def problem(size: int):
        import unified as un

        rng = np.random.default_rng(0)
        group, counts = rng.integers(size, size=10 * size), rng.poisson(1, 10 * size)

        def joint(u, s):
            prior = un.sum(un.diff(u) ** 2 + u[1:] ** 2) / (2 * s**2)
            return un.sum(un.exp(u[group]) - counts * u[group]) + prior

        def marginal(s):
            u = un.optimize.root(un.grad(joint), np.zeros(size), (s,), sparse=sparse).x
            curvature = un.hessian(joint, sparse=sparse)(u, s)
            logdet = un.sparse.logdet(curvature) if sparse else un.linalg.slogdet(curvature)[1]
            return joint(u, s) + logdet / 2

        return un.function(un.grad(marginal)), np.array(0.5)

    return problem


_SYMMETRIC = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
#: By name: the sizes, and each way to solve it. Ours comes first.
PROBLEMS: dict[str, tuple[tuple[int, ...], dict[str, Problem]]] = {
    "poisson": (
        (64, 256),
        {
            "unified": _poisson,
            "splu by hand": _poisson_by_hand(),
            "splu by hand, symmetric": _poisson_by_hand(**_SYMMETRIC),
        },
    ),
    **{
        f"collocation-{name}": (
            (6000, 60_000),
            {
                "unified": _collocation(order),
                **{f"casadi {x}": _casadi(order, x) for x in ("SX", "MX")},
            },
        )
        for order, name in ((1, "jacobian"), (2, "hessian"))
    },
    "laplace": (
        (2000, 20_000),
        {"unified": _laplace(sparse=True), "dense": _laplace(sparse=False)},
    ),
}
#: The least speed-up over the fastest peer.
TARGETS = {"poisson": 1 / 1.2, "collocation-jacobian": 1, "collocation-hessian": 1, "laplace": 100}
#: A dense matrix would not fit in memory beyond this size.
LARGEST_DENSE = 2000


def measure(name: str, way: str, size: str) -> dict[str, float]:
    """The times of the set-up with the first call, and of later calls; and the result's norm."""
    import casadi  # noqa: F401 (importing is no part of the set-up)

    import unified  # noqa: F401

    start = time.perf_counter()
    run, point = PROBLEMS[name][1][way](int(size))
    result = np.array(run(point))
    first = time.perf_counter() - start
    points = itertools.cycle([point * (1 + 1e-9 * i) for i in range(1, 100)])

    def call():
        return run(next(points))

    steady = min(seconds(call) for _ in range(3)) if seconds(call) > 0.1 else steady_seconds(call)
    return {"first": first, "seconds": steady, "norm": float(np.linalg.norm(result))}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
