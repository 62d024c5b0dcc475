"""`un.ndimage` against SciPy."""

import itertools

import numpy as np
import pytest
import scipy
from against_scipy import assert_like_scipy, draw
from helpers import assert_close, run

import unified as un

MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-wrap"]
each_mode = pytest.mark.parametrize("extension", MODES)


@each_mode
@pytest.mark.parametrize("order", range(6))
def test_sampling_near_and_far_and_at_ties(extension, order):
    points = np.concatenate([np.arange(-20, 20, 0.5), 9 * draw(20), [1e6 + 0.25]])[None]
    cases = [(draw(n), prefilter) for n in (1, 2, 5) for prefilter in (True, False)]
    assert_like_scipy(
        lambda m: [
            m.ndimage.map_coordinates(x, points, None, order, extension, 1.5, prefilter)
            for x, prefilter in cases
        ]
    )


@each_mode
@pytest.mark.parametrize("dtype", ["float32", "complex128", "uint8", ">f8"])
def test_sampling_several_axes(extension, dtype):
    x, points = draw((4, 5, 3), dtype), 1 + 2 * draw((3, 2, 7))
    assert_like_scipy(lambda m: m.ndimage.map_coordinates(x, points, mode=extension, cval=2))
    assert_like_scipy(lambda m: m.ndimage.shift(x, [0.3, -1.2, 0], order=2, mode=extension))


@pytest.mark.parametrize("extension", ["constant", "wrap"])
def test_the_slope_at_the_last_element_is_that_from_inside(extension):
    def sample(t):
        return un.ndimage.map_coordinates([0.0, 1, 4], [[t]], order=1, mode=extension)[0]

    assert_close([un.grad(sample)(0.0), un.grad(sample)(2.0)], [1.0, 3.0])


@each_mode
@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_weights(extension, name):
    def filtered(m):
        several, one = getattr(m.ndimage, name), getattr(m.ndimage, f"{name}1d")
        return [
            [
                several(x, w, None, extension, 2, (-1, 1)),
                several(x, w[0], mode=extension, axes=0),
                one(x, w.ravel(), 0, None, extension, 2, 1),
            ]
            for x, w in pairs
        ]

    dtypes = [
        ("float64",) * 2,
        ("float32", "float64"),
        ("float32", "complex128"),
        ("uint8", "int64"),
    ]
    pairs = [(draw((4, 5), one), draw((2, 3), other)) for one, other in dtypes]
    assert_like_scipy(filtered)


def test_integers_take_whole_weights_that_are_floats():
    board = draw((4, 4), "int32")
    assert_like_scipy(lambda m: m.ndimage.convolve(board, np.ones((3, 3))))
    assert_like_scipy(lambda m: m.ndimage.gaussian_filter(board, 1, output=float))


def test_nan_under_a_weight_of_zero_does_not_spread(mode):
    x, cross = draw((5, 5)), np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0.0]])
    x[2, 2] = np.nan
    assert_close(run(un.ndimage.convolve, x, cross), scipy.ndimage.convolve(x, cross))


@each_mode
@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
def test_named_filters(extension, dtype):
    x, options = draw((5, 6), dtype), {"mode": extension, "cval": 0.5}
    gaussians = list(itertools.product([1, 0, (2, 0.5)], [0, (1, 4)]))
    assert_like_scipy(
        lambda m: [
            [m.ndimage.gaussian_filter(x, *each, **options) for each in gaussians],
            m.ndimage.gaussian_filter(x, 1, mode=[extension, "wrap"], radius=(1, 3), axes=(1, 0)),
            m.ndimage.gaussian_filter1d(x, 1.3, 0, 2, truncate=2, **options),
            m.ndimage.uniform_filter(x, (4, 3), origin=(1, -1), **options),
            m.ndimage.uniform_filter1d(x, 9, 0, **options),
            m.ndimage.laplace(x, **options),
            m.ndimage.sobel(x, 0, **options),
        ]
    )


def test_sigma_needs_a_radius_only_if_it_is_traced():
    x, smooth = draw(9), scipy.ndimage.gaussian_filter
    slope = un.grad(lambda sigma: un.ndimage.gaussian_filter(x, sigma)[4])
    assert_close(slope(1.0), (smooth(x, 1 + 1e-6)[4] - smooth(x, 1 - 1e-6)[4]) / 2e-6)
    with pytest.raises(un.errors.TracingError, match="radius="):
        un.function(slope)(np.float64(1))
    with_radius = un.vmap(lambda sigma: un.ndimage.gaussian_filter(x, sigma, radius=4))
    assert_close(with_radius(np.array([0.0, 1.0])), np.stack([x, smooth(x, 1)]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: un.ndimage.gaussian_filter(x.astype(int), 1), "output=float"),
        (lambda x: un.ndimage.convolve1d(x.astype(int), [0.1, 0.9]), "output=float"),
        (lambda x: un.ndimage.gaussian_filter(x, [1, 2, 3]), "sigma needs one value, or 2"),
        (lambda x: un.ndimage.gaussian_filter1d(x, 0), "positive"),
        (lambda x: un.ndimage.laplace(x, np.empty((3, 3))), "an array as output="),
        (lambda x: un.ndimage.laplace(x * 1j, float), "complex"),
        (lambda x: un.ndimage.laplace(x, mode="edge"), "mode is one of"),
        (lambda x: un.ndimage.convolve(x, [1, 2]), "should have 2 axes"),
        (lambda x: un.ndimage.convolve(x, x, origin=2), "origin"),
        (lambda x: un.ndimage.map_coordinates(x, [1, 2]), "an array for each of the 2 axes"),
        (lambda x: un.ndimage.map_coordinates(x, [[1], [2]], order=6), "from 0 to 5"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(un.errors.UnifiedError, match=message):
        call(np.ones((3, 3)))
