"""Interpolation, filters and distances: their derivatives, their modes, and SciPy's spellings."""

import io

import numpy as np
import pytest
import scipy
from helpers import HAS_JAX, assert_close, assert_like_original
from scipy import interpolate

import unified as un

X = np.array([0.31, 0.72, 1.13, 1.64, 2.25, 2.96])
GRID, M = np.linspace(0, 3, 6), np.random.default_rng(0).normal(size=(6, 6))

#: Each takes `scipy` or `un`, and values that serve as samples, knots, points and options.
CALLS = {
    "dct": lambda m, x: m.fft.dct(x, norm="ortho") + m.fft.idst(x, 4),
    "convolve": lambda m, x: (
        m.signal.correlate(x, x[:4], "same") + m.signal.fftconvolve(x, x, "same")
    ),
    "convolve2d": lambda m, x: m.signal.convolve2d(M * x, x.reshape(2, 3), "same", fillvalue=x[0]),
    "lfilter": lambda m, x: m.signal.lfilter(x[:2], x[:2:-1], M * x, 0, M[:2] * x),
    "filtfilt": lambda m, x: m.signal.filtfilt(x[:2], x[1::-1], x, padlen=2),
    "gaussian_filter": lambda m, x: m.ndimage.gaussian_filter(M * x, x[:2], (0, 1), radius=3),
    "ndimage.convolve": lambda m, x: m.ndimage.convolve(M * x, x.reshape(2, 3)),
    "map_coordinates": lambda m, x: m.ndimage.map_coordinates(M * x, x.reshape(2, 3)),
    "shift": lambda m, x: m.ndimage.shift(x, x[0], order=1, mode="grid-constant", cval=x[1]),
    "CubicSpline": lambda m, x: m.interpolate.CubicSpline(
        x, x**4, bc_type=((1, x[0]), "not-a-knot")
    )(x / 2),
    "periodic": lambda m, x: m.interpolate.CubicSpline(
        x, x[[0, 2, 4, 1, 3, 0]], bc_type="periodic"
    ).integrate(x[1] / 2, 9),
    "Pchip": lambda m, x: m.interpolate.PchipInterpolator(x, M[0] * x).antiderivative()(x / 2),
    "interp1d": lambda m, x: m.interpolate.interp1d(x, M * x, "quadratic")(x[1:] * 0.9),
    "grid": lambda m, x: m.interpolate.RegularGridInterpolator((x, GRID), M * x)(
        x.reshape(3, 2) * 0.9 + 0.1
    ),
    "cdist": lambda m, x: m.spatial.distance.cdist(x.reshape(3, 2), x.reshape(3, 2)),
    "pdist": lambda m, x: m.spatial.distance.squareform(
        m.spatial.distance.pdist(M * x, "minkowski", p=x[5])
    ),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def total(results):
    return sum(np.sum(np.sin(y)) for y in un.tree.leaves(results))


@pytest.mark.slow
@each_call
def test_scipys_spelling_has_its_values_and_slopes(call):
    def theirs(x):
        return call(scipy, x)

    with un.config.override(tracing_implementation="graph"):
        assert_like_original(un.convert(theirs), theirs, X)


@pytest.mark.slow
@each_call
def test_second_derivatives_mapped_and_saved(call):
    gradient, rows = un.grad(lambda x: total(call(un, x))), np.stack([X, X * 1.01])
    curvature = un.vmap(lambda x: un.jvp(gradient, (x,), (M[0],))[1])
    un.function(curvature, implementation="graph").trace(rows).save(file := io.BytesIO())
    loaded = un.load(io.BytesIO(file.getvalue()), implementation="graph")
    steps = [gradient(x + 1e-6 * M[0]) - gradient(x - 1e-6 * M[0]) for x in rows]
    assert_close(loaded(rows), un.stack(steps).numpy() / 2e-6, 1e-5, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["native", *["mlir"] * HAS_JAX])
def test_compiled(compiler):
    names = ["dct", "lfilter", "map_coordinates", "CubicSpline", "cdist"]
    both = un.value_and_grad(lambda x: total([CALLS[name](un, x) for name in names]))
    compiled = un.function(both, implementation=compiler)
    assert_close(compiled(X), [y.numpy() for y in both(X)], 1e-10)
    assert compiler == "mlir" or not compiled.trace(X).host_ops


OBJECTS = {
    "CubicSpline": interpolate.CubicSpline(GRID, M, axis=1),
    "Akima": interpolate.Akima1DInterpolator(GRID, M[0]),
    "BSpline": interpolate.make_interp_spline(GRID, M, axis=1),
    "line": interpolate.interp1d(GRID, M[0]),
    "steps": interpolate.interp1d(GRID, M, "previous", fill_value="extrapolate"),
    "cubic": interpolate.interp1d(GRID[1:], M[:, 1:], "cubic", bounds_error=False, fill_value=2),
    "grid": interpolate.RegularGridInterpolator((GRID, GRID[::-1]), M),
    "smooth grid": interpolate.RegularGridInterpolator((GRID, GRID), M, "cubic"),
}


@pytest.mark.parametrize("theirs", OBJECTS.values(), ids=OBJECTS)
def test_scipys_objects_take_traced_points(theirs):
    def at(x):
        return theirs(x)

    with un.config.override(run_eagerly=True):
        assert_like_original(un.convert(at), at, X)


@pytest.mark.slow
def test_scipys_objects_in_a_loop_and_in_an_equation():
    forcing = interpolate.CubicSpline(GRID, M[0])

    def iterated(x):
        f = interpolate.CubicSpline(GRID, x)
        assert isinstance(f, interpolate.PPoly)
        for _ in range(100):  # Unrolling would warn.
            f = interpolate.CubicSpline(GRID, x + 0.1 * forcing(np.sin(f(GRID))))
        return f(1.0) + forcing.integrate(0, x[0])

    def solved(x):
        tight = {"rtol": 1e-12, "atol": 1e-12}
        return scipy.integrate.odeint(lambda y, t: x[0] * forcing(t), [0.0], [0, 0.5], **tight)[
            1, 0
        ]

    value = un.function(un.convert(iterated), implementation="graph")(X)
    assert_close(value, iterated(X))
    assert_close(un.grad(un.convert(solved))(X)[0], forcing.integrate(0, 0.5))


def test_a_change_to_scipys_object_is_seen():
    spline, line = interpolate.CubicSpline(GRID, M[0]), interpolate.interp1d(GRID, M[1])

    def both(x):
        return spline(x) + line(x)

    traced = un.function(un.convert(both), implementation="graph")
    for change in (
        lambda: None,
        lambda: np.negative(spline.c, out=spline.c),
        lambda: spline.extend(np.ones((4, 1)), np.array([-1.0])),
        lambda: line.y.fill(2),
    ):
        change()
        assert_close(traced(X), both(X))
    line.bounds_error, line.fill_value = False, 7
    assert_close(traced(X + 1), both(X + 1))
    spline.extrapolate = "periodic"
    assert_close(traced(X + 1), both(X + 1))


@pytest.mark.parametrize(
    ("f", "named"),
    [
        (lambda x: scipy.signal.filtfilt([1], [1, 0.5], x, method="gust"), "method="),
        (lambda x: scipy.spatial.distance.pdist(x[:, None], "jaccard"), "jaccard"),
        (lambda x: scipy.ndimage.laplace(x, np.empty(6)), "output="),
        (lambda x: interpolate.RegularGridInterpolator([GRID], GRID, "pchip")(x), "pchip"),
        (lambda x: interpolate.UnivariateSpline(GRID, GRID)(x), "UnivariateSpline"),
    ],
)
def test_what_we_lack_is_named(f, named):
    with pytest.raises(un.errors.ConversionError, match=named):
        un.function(un.convert(f), implementation="graph")(X)
