"""Products take every path through packing, blocking and prefetching, at small sizes."""

import numpy as np
import pytest

import unified as un
from records.nn import conv2d
from unified.native.target import tuning

EVERY_PATH = {
    "LARGEST_UNPACKED_BYTES": 0,
    "MOST_ROWS_UNPACKED": 0,
    "FEWEST_TERMS_IN_UNEVEN_ROWS": 1,
    "FEWEST_ROWS_AS_COLUMNS": 2,
    "SHORTEST_PACKED_STRIDE_BYTES": 1,
    "FEWEST_PANELS_SHARING_A_COPY": 1,
    "LARGEST_CACHED_BYTES": 0,
    "FEWEST_TERMS_HIDING_A_FETCH": 1,
    "LEAST_HOT_CYCLES": 0,
    "GROUP_PANELS": 2,
    "BLOCK_TILES": 2,
}


@pytest.fixture(params=[(7, 45_000), (20, 40)], ids=["one task", "many tasks"], autouse=True)
def _thresholds(request, monkeypatch):
    depth, cycles = request.param
    settings = {
        "BLOCK_DEPTH": depth,
        "LEAST_SHARED_CYCLES": cycles,
        "LEAST_TASK_CYCLES": cycles / 4,
    }
    for name, value in (EVERY_PATH | settings).items():
        monkeypatch.setattr(tuning, name, value)


def whole_numbers(dtype, *shapes):
    """Their sums of products are exact, in any order."""
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sizes", [(23, 43, 75), (14, 8, 131)])
def test_matrices_in_each_layout(sizes, dtype):
    def products(a, a_turned, b, b_turned):
        return [
            a @ b,
            a_turned.T @ b,
            a @ b_turned.T,
            (a_turned.T @ b_turned.T).T,
            a[::-1] @ b[::-1],
        ]

    rows, depth, columns = sizes
    shapes = (rows, depth), (depth, rows), (depth, columns), (columns, depth)
    operands = whole_numbers(dtype, *shapes)
    found = un.function(products, implementation="native")(*operands)
    for product, expected in zip(found, products(*operands), strict=True):
        np.testing.assert_array_equal(product, expected, strict=True)


@pytest.mark.parametrize("channels", [3, 22])
def test_convolutions_of_small_images(channels):
    x, w, g = whole_numbers("float32", (2, 5, 5, channels), (3, 3, channels, 70), (2, 5, 5, 70))

    def everything(x, w):
        y, pull_back = un.vjp(lambda x, w: un.nn.conv2d(x, w, padding=1), x, w)
        return y, *pull_back(g)

    margins, same = [(1, 1)] * 2, (1, 1)
    by_w = conv2d(x.swapaxes(0, 3), np.moveaxis(g, 0, 2), same, margins)
    by_x = conv2d(g, w[::-1, ::-1].mT, same, margins)
    expected = conv2d(x, w, same, margins), by_x, np.moveaxis(by_w, 0, 2)
    found = un.function(everything, implementation="native")(x, w)
    for result, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)
