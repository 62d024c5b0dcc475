"""`un.spatial.distance` against SciPy."""

import numpy as np
import pytest
from against_scipy import assert_like_scipy, draw
from helpers import assert_close, peak_megabytes, run

import unified as un
from unified.ops.spatial import pairs
from unified.ops.spatial.metrics import METRICS
from unified.spatial.distance import cdist, pdist, squareform

OPTIONS = {
    "seuclidean": [{"V": [1, 2, 0.5]}],
    "mahalanobis": [{"VI": np.cov(draw((3, 9)))}],
    "minkowski": [{"p": p, "w": [1, 0, 2.5]} for p in (0.5, 1, 3, np.inf)],
}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("in_blocks", [False, True])
def test_metrics(metric, in_blocks, monkeypatch):
    if in_blocks:
        monkeypatch.setattr(pairs, "_MOST_TERMS", 40)
    a, b = draw((7, 3)), draw((4, 3), "float32")
    b[0, 0] = a[0, 0] = 0
    for options in [{}, *OPTIONS.get(metric, [{"w": [1, 0, 2.5]}])]:
        assert_like_scipy(lambda m, k=options: m.spatial.distance.cdist(a, b, metric, **k), 1e-7)
        assert_like_scipy(lambda m, k=options: m.spatial.distance.pdist(a, metric, **k))


def test_a_function_as_the_metric():
    def metric(u, v, power):
        return ((u - v) ** power).sum()

    a, b = draw((3, 2)), draw((4, 2))
    assert_like_scipy(lambda m: m.spatial.distance.cdist(a, b, metric, power=3))
    assert_like_scipy(lambda m: m.spatial.distance.pdist(b, metric, power=3))


@pytest.mark.parametrize("n", [0, 1, 2, 5])
def test_squareform_both_ways(n):
    def forms(m):
        distance = m.spatial.distance
        matrix = distance.squareform(distance.pdist(x).astype(np.float32))
        return matrix, distance.squareform(matrix), distance.squareform(square, checks=False)

    x, square = draw((n, 2)), draw((n, n), "int32")
    assert_like_scipy(forms)


@pytest.mark.parametrize("metric", sorted({*METRICS} - {"hamming"}))
def test_the_diagonal_adds_nothing_to_a_gradient(metric):
    x, options = draw((5, 3)), {"minkowski": {"p": 3}}.get(metric, OPTIONS.get(metric, [{}])[0])
    whole = un.grad(lambda x: cdist(x, x, metric, **options).sum())
    half = un.grad(lambda x: pdist(x, metric, **options).sum())
    assert_close(whole(x), 2 * half(x).numpy(), atol=1e-12)
    un.assert_gradients(lambda x: cdist(x, x, metric, **options).sum(), x)


def test_a_kernel_has_its_curvature_where_points_meet(mode):
    def kernel(x):
        return un.exp(-(cdist(x[None], [[1.0, 2.0]])[0, 0] ** 2))

    assert_close(run(un.hessian(kernel), np.array([1.0, 2.0])), -2 * np.eye(2))


def test_near_points_far_from_the_origin_keep_their_digits():
    assert_close(cdist([[1e9, 0]], [[1e9 + 3, 4]]), np.array([[5.0]]), rtol=0)


def test_memory_does_not_grow_with_the_features(monkeypatch):
    monkeypatch.setattr(pairs, "_MOST_TERMS", 1 << 16)
    x, gradient = draw((100, 300)), un.grad(lambda x: cdist(x, x, "sqeuclidean").sum())
    assert_close(gradient(x), 4 * len(x) * (x - x.mean(0)))
    assert peak_megabytes(lambda: gradient(x)) < 12  # All the differences would take 24.


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: cdist(x, x[0]), "a row for each point"),
        (lambda x: cdist(x, x[:, :1]), "as many columns"),
        (lambda x: cdist(x, x * 1j), "real"),
        (lambda x: cdist(x, x, "jaccard"), "metric='jaccard'"),
        (lambda x: cdist(x, x, p=3), "cannot take p="),
        (lambda x: pdist(x, "minkowski", p=0), "positive"),
        (lambda x: pdist(x, w=[1, -1]), "negative"),
        (lambda x: pdist(x, w=[1]), r"w should have the shape \(2,\)"),
        (lambda x: pdist(x, "mahalanobis"), "too few"),
        (lambda x: pdist(x, lambda u, v: float(u[0])), "un.vmap"),
        (lambda x: squareform(x[0]), "2 distances"),
        (lambda x: squareform(x), "diagonal"),
        (lambda x: squareform(np.triu(x, 1)), "symmetric"),
        (lambda x: squareform(x, "tomatrix"), "cannot take the shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(un.errors.UnifiedError, match=message):
        call(np.ones((2, 2)))
