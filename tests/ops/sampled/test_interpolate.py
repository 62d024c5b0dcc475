"""`un.interpolate` against SciPy, and its objects as containers."""

import io
import pickle

import numpy as np
import pytest
import scipy
from against_scipy import assert_like_scipy, draw, rng
from helpers import assert_close, run

import unified as un
from unified.interpolate import CubicSpline, PchipInterpolator, RegularGridInterpolator, interp1d

GRID, POINTS = np.linspace(0, 3, 6), np.array([0.31, 1.13, 2.96])
KINDS = ["linear", "nearest", "nearest-up", "previous", "next", "zero", "slinear", "quadratic"]


def knots(n):
    return np.cumsum(rng.uniform(0.5, 1, n)) - 1


def uses(f, x):
    """All that a piecewise polynomial does, inside, outside and at its knots."""
    t = np.concatenate([x[:-1], x + 0.2, [-4, np.nan]])[None]
    values = [f(t), f(0.1), f(t, 1), f(t + 0.1, 3), f(t, 4), f(t, 0, True)]
    integrals = [f.integrate(x[0] + 0.1, x[-1] - 0.1), f.integrate(6, -4)]
    return values, integrals, f.derivative(2)(t + 0.1), f.antiderivative(2)(t), f.c


@pytest.mark.parametrize("n", [2, 3, 4, 7])
@pytest.mark.parametrize(
    "ends",
    [
        *("not-a-knot", "natural", "clamped", "periodic"),
        ((1, [1, 2]), (2, [3, 4])),
        ((2, [1j, 2]), "not-a-knot"),
    ],
)
def test_cubic_splines(n, ends):
    x, y = knots(n), draw((2, n))
    y[:, -1] = y[:, 0] if ends == "periodic" else y[:, -1]
    assert_like_scipy(lambda m: uses(m.interpolate.CubicSpline(x, y, 1, ends), x), 1e-9)


@pytest.mark.parametrize("n", [2, 3, 12])
@pytest.mark.parametrize("extrapolate", [None, False, "periodic"])
def test_other_piecewise_polynomials(n, extrapolate):
    x, y, slopes, c = knots(n), draw((n, 3), "int64") // 50, draw((n, 3)), draw((2, 3, n - 1))
    for make in (
        lambda m: m.PchipInterpolator(x, y, extrapolate=extrapolate),
        lambda m: m.CubicHermiteSpline(x, y, slopes, extrapolate=extrapolate),
        lambda m: m.PPoly(c, x, extrapolate, 1),
    ):
        assert_like_scipy(lambda m, make=make: uses(make(m.interpolate), x), 1e-9)


def test_an_integral_in_the_tail_keeps_its_digits():
    x = np.linspace(0, 60, 601)
    assert_close(CubicSpline(x, np.exp(-x)).integrate(50, 55), np.exp(-50) - np.exp(-55), 1e-5)


def test_an_integral_has_the_right_curvature_at_a_knot():
    f = CubicSpline(GRID, GRID**2)
    assert_close(un.hessian(lambda b: f.integrate(0, b))(GRID[2]), 2 * GRID[2])


def test_flat_stretches_put_no_nan_in_the_gradient_of_pchip():
    total = un.grad(lambda y: PchipInterpolator(GRID, y)(POINTS).sum())(
        np.array([0, 0, 0, 1, 1, 2.0])
    )
    assert_close(total.sum(), 3.0)  # Raising all the values raises each result as much.


@pytest.mark.parametrize("kind", [*KINDS, "cubic", 4, 5])
@pytest.mark.parametrize(
    "options", [{"fill_value": "extrapolate"}, {"bounds_error": False, "fill_value": (1, np.nan)}]
)
def test_interp1d(kind, options):
    x = rng.permutation(knots(7))
    t = np.concatenate([x, (x[1:] + x[:-1]) / 2, [-2, 6, np.nan]])[None]
    for y in (draw(7), draw((7, 2), "int32"), draw((2, 7), "float32"), draw(7, "complex128")):
        axis = y.shape.index(7)
        assert_like_scipy(
            lambda m, y=y, i=axis: m.interpolate.interp1d(x, y, kind, i, **options)(t), 1e-8
        )


@pytest.mark.parametrize("shape", [5, (2, 5)])
def test_a_broken_line_may_jump(shape):
    y = draw(shape)
    assert_like_scipy(lambda m: m.interpolate.interp1d([0, 1, 1, 2, 3], y)([0, 0.5, 1, 1.5, 3]))


@pytest.mark.parametrize("method", ["linear", "nearest", "slinear", "cubic", "quintic"])
@pytest.mark.parametrize("fill", [np.nan, None, 3])
def test_grids(method, fill):
    def values(m):
        f = m.interpolate.RegularGridInterpolator(grid, samples, method, False, fill, **exact)
        slopes = [f(points, nu=(1, 2))] if exact else []
        return (
            f(points),
            f(points[0]),
            f((points[:, :1], points[:, 1])),
            f(points, "linear"),
            slopes,
        )

    grid, samples = (knots(6), knots(7)[::-1]), draw((6, 7, 2))
    points = np.array([[0.3, 1.2], [grid[0][0], grid[1][0]], [-1, 1], [1, np.nan]])
    is_spline = method not in ("linear", "nearest")
    exact = {"solver": scipy.sparse.linalg.spsolve} if is_spline else {}
    assert_like_scipy(values, 1e-9)


def test_a_grid_may_have_an_axis_of_one_point():
    assert_like_scipy(lambda m: m.interpolate.interpn(([1], [0, 2]), [[1, 5]], [[1, 0.5]]))


MAKERS = {
    "spline": lambda y: CubicSpline(GRID, y, bc_type="natural"),
    "line": lambda y: interp1d(GRID, y, "quadratic", bounds_error=False, fill_value=0),
    "grid": lambda y: RegularGridInterpolator([GRID], y, "cubic"),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_interpolators_are_containers(make):
    def at_points(f):
        return f(POINTS)

    rows = draw((3, 6))
    expected, first = np.stack([make(y)(POINTS).numpy() for y in rows]), make(rows[0])
    traced = un.function(at_points, implementation="graph")
    assert_close([traced(make(y)) for y in rows], list(expected))
    assert_close(un.function(make, implementation="graph")(rows[0])(POINTS), expected[0])
    assert_close(un.vmap(at_points)(un.vmap(make)(rows)), expected)
    carrying = un.function(
        lambda: un.scan(lambda f, y: (make(y), f(POINTS)), first, rows[1:]), implementation="graph"
    )
    assert_close(carrying()[1], expected[:2])
    assert type(un.grad(lambda f: f(POINTS).sum())(first)) is type(first)
    un.save(file := io.BytesIO(), first)
    for copy in (
        un.load(io.BytesIO(file.getvalue()), like=first),
        pickle.loads(pickle.dumps(first)),
    ):
        assert_close(copy(POINTS), expected[0])


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_an_interpolator_keeps_its_own_samples(make):
    y = un.asarray(GRID**2)
    f = make(y)
    before = f(POINTS).numpy()
    y[:] = 0
    assert_close(f(POINTS), before)


def test_a_point_outside_raises_in_every_mode(mode):
    with pytest.raises(ValueError, match=r"3\.5 is outside the range of the samples"):
        run(interp1d(GRID, GRID).__call__, np.array([1, 3.5]))


def test_many_knots_need_no_dense_matrix():
    x = np.linspace(0, 1, 100_000)
    for f in (CubicSpline(x, x**3), interp1d(x, x**3, "cubic")):
        assert_close(f(0.123), 0.123**3, 1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CubicSpline([0, 1, 1], [1, 2, 3]), "increase strictly"),
        (lambda: CubicSpline([0, 1], [1, np.nan]), "finite"),
        (lambda: CubicSpline([0, 1], [1, 2, 3]), "x has 2 points, but y has 3"),
        (lambda: CubicSpline([0], [1]), "2 or more"),
        (lambda: CubicSpline([0, 1j], [1, 2]), "real"),
        (lambda: CubicSpline(GRID, GRID, bc_type="periodic"), "equal values"),
        (lambda: CubicSpline(GRID, GRID, bc_type=("periodic", "natural")), "bc_type is"),
        (lambda: CubicSpline(GRID, GRID, bc_type=((1, [0, 1]), "natural")), "shape"),
        (lambda: CubicSpline(GRID, GRID, extrapolate="yes"), "extrapolate is"),
        (lambda: CubicSpline(GRID, GRID)(1, -1), "negative"),
        (lambda: PchipInterpolator(GRID, GRID * 1j), "real values"),
        (lambda: interp1d(GRID, GRID, "smooth"), "kind is one of"),
        (lambda: interp1d([0, 1, 1, 2], GRID[:4], "cubic"), "all differ"),
        (
            lambda: interp1d(GRID, GRID, bounds_error=True, fill_value="extrapolate"),
            "cannot go with",
        ),
        (lambda: interp1d(GRID, GRID, fill_value=[1, 2]), "does not broadcast"),
        (lambda: RegularGridInterpolator([GRID], GRID[1:]), "a vector for each"),
        (lambda: RegularGridInterpolator([[0, 2, 1]], GRID[:3]), "strictly"),
        (lambda: RegularGridInterpolator([GRID], GRID, "pchip"), "method='pchip'"),
        (lambda: RegularGridInterpolator([[0, 1]], [0, 1], "cubic"), "4 or more"),
        (lambda: RegularGridInterpolator([GRID], GRID)([4]), "outside the grid"),
        (lambda: RegularGridInterpolator([GRID], GRID)([[1, 2]]), "the points have 2"),
        (lambda: RegularGridInterpolator([GRID], GRID)([1], nu=[1]), "nu is only"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(un.errors.UnifiedError, match=message):
        call()
