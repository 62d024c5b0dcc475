"""Any byte but 0 is true to NumPy. Masks from images and files often have 255."""

import numpy as np
import pytest
from helpers import assert_close

import unified as un

BYTES = np.tile(np.array([255, 0, 2, 1, 128, 0, 4], np.uint8), 10)
X = np.arange(70.0)
USES = {
    "sum": lambda a, b: np.sum(a),
    "mean": lambda a, b: np.mean(a),
    "cumsum": lambda a, b: np.cumsum(a),
    "count": lambda a, b: np.count_nonzero(a),
    "casts": lambda a, b: [a.astype(x) for x in (np.uint8, np.int64, np.float32, np.complex128)],
    "logic": lambda a, b: [a & b, a | b, a ^ b, ~a, a + b, a * b],
    "comparisons": lambda a, b: [a == b, a != b, a < b, a >= b, np.maximum(a, b)],
    "reductions": lambda a, b: [np.all(a[2:5]), np.any(a[2:3]), np.min(a[2:5]), np.prod(a[2:5])],
    "positions": lambda a, b: [np.argmax(a[2:]), np.argmin(a), np.argsort(a, stable=True)],
    "sort": lambda a, b: np.sort(a),
    "isin": lambda a, b: np.isin(a, b[2:5:2].repeat(9)),
    "search": lambda a, b: np.searchsorted(a[1:5], b),
    "where": lambda a, b: np.where(a, X, -X),
    "arithmetic": lambda a, b: a * X,
    "products": lambda a, b: [a @ b, a @ X, a.reshape(7, 10) @ b.reshape(10, 7)],
    "moves": lambda a, b: np.sum(np.concatenate([a, b[::-1]]).reshape(2, 70).T, axis=1),
    "branch": lambda a, b: un.cond(a[2], lambda: un.ones(()), lambda: un.zeros(())).sum(),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("traced_by", [None, "graph", "native", "mlir"])
@pytest.mark.parametrize("is_constant", [False, True])
def test_any_byte_but_zero_is_true(traced_by, name, is_constant):
    if traced_by == "mlir":
        pytest.importorskip("jax")
    a, b = BYTES.view(bool), np.roll(BYTES, 2).view(bool)
    use = USES[name]

    def f(x, y):
        return use(un.asarray(a if is_constant else x), un.asarray(y))

    found = (un.function(f, implementation=traced_by) if traced_by else f)(a, b)
    assert_close(found, un.tree.map(np.asarray, use(BYTES != 0, np.roll(BYTES, 2) != 0)))
