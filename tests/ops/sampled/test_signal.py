"""`un.signal`, and the cosine and sine transforms, against SciPy."""

import itertools

import numpy as np
import pytest
import scipy
from against_scipy import assert_like_scipy, draw
from helpers import assert_close, run

import unified as un

MODES = ["full", "same", "valid"]
DTYPES = ["float64", "float32", "complex128", "int64"]


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_cosine_and_sine_transforms(name, kind):
    def transforms(m):
        one, several = getattr(m.fft, name), getattr(m.fft, f"{name}n")
        options = itertools.product([None, "ortho", "forward"], [None, True, False], rows)
        return [
            [one(x, kind, norm=norm, orthogonalize=flag) for norm, flag, x in options],
            [
                [one(x, kind, 7, 0), several(x, kind), several(x, kind, (2, 5), (1, 0))]
                for x in grids
            ],
        ]

    rows, grids = [draw(2), draw(5)], [draw((3, 4), dtype) for dtype in DTYPES]
    assert_like_scipy(transforms, 1e-10)


def test_a_long_transform_needs_no_matrix():
    x = draw(200_003)
    assert_close(un.fft.dst(x, 4, norm="ortho"), scipy.fft.dst(x, 4, norm="ortho"), atol=1e-12)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shapes", [((), ()), (5, 2), (4, 7), ((5, 6), (2, 3)), ((2, 1), (5, 6)), ((3, 4, 5), (2, 2, 3))]
)
def test_convolutions(shapes, dtype, mode):
    x, w = (draw(shape, dtype) for shape in shapes)
    for method in ("auto", "direct", "fft"):
        assert_like_scipy(lambda m, method=method: m.signal.convolve(x, w, mode, method))
        assert_like_scipy(lambda m, method=method: m.signal.correlate(x, w, mode, method))
    assert_like_scipy(
        lambda m: [m.signal.fftconvolve(x, w, mode), m.signal.oaconvolve(x, w, mode)], 1e-9
    )


@pytest.mark.parametrize("mode", MODES)
def test_the_other_axes_of_fftconvolve_are_broadcast(mode):
    x, w = draw((3, 5)), draw((1, 2))
    assert_like_scipy(
        lambda m: [m.signal.fftconvolve(x, w, mode, 1), m.signal.fftconvolve(w, x, mode, [-1])]
    )


@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
@pytest.mark.parametrize("options", [("fill", 0), ("fill", 3), ("wrap",), ("symm",)])
def test_matrices_with_boundaries(name, options):
    pairs = [(draw((4, 5), x), draw((2, 3), x)) for x in DTYPES] + [(draw((2, 2)), draw((5, 6)))]
    cases = list(itertools.product(pairs, MODES))
    assert_like_scipy(
        lambda m: [getattr(m.signal, name)(*xs, mode, *options) for xs, mode in cases]
    )


@pytest.mark.parametrize("sizes", [(1, 1), (4, 1), (1, 3), (2, 5), (4, 2)])
@pytest.mark.parametrize("dtype", DTYPES[:3])
def test_lfilter(sizes, dtype):
    b, a, x = draw(sizes[0], dtype), draw(sizes[1], dtype), draw((2, 9, 3), dtype)
    a[0], zi = 4, draw((2, max(sizes) - 1, 1), dtype)
    assert_like_scipy(lambda m: [m.signal.lfilter(b, a, x), m.signal.lfilter(b, a, x, 1, zi)])
    assert_like_scipy(lambda m: m.signal.lfilter(b, a, x[:, :2], 1, zi))
    assert_like_scipy(lambda m: m.signal.lfilter(1, [2.0, 1], [1, 2, 3]))


def test_sections_and_filtering_both_ways():
    (b, a), sos = scipy.signal.butter(4, 0.2), scipy.signal.butter(6, 0.2, output="sos")
    x, zi = draw((30, 2)), draw((3, 2, 2))
    assert_like_scipy(lambda m: [m.signal.sosfilt(sos, x), m.signal.sosfilt(sos, x, 0, zi)])
    options = list(itertools.product(["odd", "even", "constant", None], [None, 0, 29]))
    assert_like_scipy(lambda m: [m.signal.filtfilt(b, a, x, 0, *each) for each in options])
    assert_like_scipy(lambda m: m.signal.lfilter_zi(b, a))


def test_a_filter_is_as_many_ops_whatever_the_length():
    gradient = un.function(un.grad(lambda a, x: un.signal.lfilter([1, 2], a, x).sum()))
    short, long = (gradient.trace(np.ones(3), np.ones(n)).graph for n in (10, 100_000))
    assert len(short.nodes) == len(long.nodes)


def test_samples_after_those_that_are_used_may_be_nan(mode):
    def early(r):
        return un.signal.lfilter([1.0], [1, -r], [1, 0, 0, np.nan])[2]

    assert_close(run(un.grad(early), 0.5), 1.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: un.fft.dct(np.ones(3), 5), "1, 2, 3 or 4"),
        (lambda: un.fft.dct(np.ones(1), 1), "at least two points"),
        (lambda: un.fft.dctn(np.ones((2, 2)), axes=(0, 0)), "twice"),
        (lambda: un.signal.convolve(np.ones(3), np.ones((1, 1))), "same number of axes"),
        (
            lambda: un.signal.convolve(np.ones((1, 2)), np.ones((2, 1)), "valid"),
            "at least as large",
        ),
        (lambda: un.signal.convolve([1], [1], "half"), "mode should be"),
        (lambda: un.signal.convolve([1], [1], method="quick"), "method should be"),
        (lambda: un.signal.convolve([], [1]), "empty"),
        (
            lambda: un.signal.fftconvolve(np.ones((2, 2)), np.ones((3, 3)), axes=0),
            "cannot convolve",
        ),
        (lambda: un.signal.convolve2d([1], [1]), "matrices"),
        (lambda: un.signal.convolve2d([[1]], [[1]], boundary="edge"), "boundary should be"),
        (lambda: un.signal.lfilter([1], [0, 1], [1.0]), "cannot be 0"),
        (
            lambda: un.signal.lfilter([1], [1, 1], [1.0], zi=[0, 0]),
            r"zi should have the shape \(1,\)",
        ),
        (lambda: un.signal.lfilter_zi([1], [1, -1]), "never settles"),
        (lambda: un.signal.sosfilt(np.full((1, 6), 2.0), [1.0]), "all ones"),
        (lambda: un.signal.filtfilt([1], [1, 0.5], np.ones(6)), "padlen is 6"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(un.errors.UnifiedError, match=message):
        call()
