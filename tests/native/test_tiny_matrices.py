"""Stacks of tiny matrices, which kernels and compiled code spell out, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import unified as un
from unified.errors import LinAlgError

COUNT = 219


@pytest.fixture(params=["eager", "native"])
def run(request):
    def call(function, *args):
        if request.param == "native":
            function = un.function(function, implementation="native").trace(*args)
            assert not function.host_ops
        return un.tree.map(np.asarray, function(*map(un.asarray, args)))

    return call


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


@pytest.mark.parametrize("n", [1, 2, 3, 6, 9])
def test_solves_determinants_and_their_gradients(run, n):
    a, b = normal(COUNT, n, n), normal(COUNT, n, 2)
    a[0] = np.eye(n)[::-1]  # Every pivot needs a swap.

    def everything(a, b):
        by_b = un.grad(lambda b: un.linalg.solve(a, b).sum())(b)
        by_a = un.grad(lambda a: un.linalg.det(a).sum())(a)
        return un.linalg.solve(a, b), un.linalg.det(a), by_b, by_a

    det = np.linalg.det(a)
    expected = np.linalg.solve(a, b), det, np.linalg.solve(a.mT, np.ones_like(b))
    expected += (det[:, None, None] * np.linalg.inv(a).mT,)
    for found, wanted in zip(run(everything, a, b), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("n", "dtype"), [(1, "f8"), (3, "f4"), (5, "f8")])
def test_cholesky_reads_one_triangle(run, n, dtype):
    a = normal(COUNT, n, n)
    a = (a @ a.mT + np.eye(n)).astype(dtype)
    found = run(un.linalg.cholesky, np.where(np.tri(n), a, np.nan))
    assert found.dtype == dtype
    assert_allclose(found, np.linalg.cholesky(a), rtol=10 * np.finfo(dtype).resolution, atol=1e-14)


@pytest.mark.parametrize("n", [4, 9])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(("trans", "unit"), [(0, False), (1, False), (1, True)])
def test_triangular_solves_of_operands_in_either_layout(run, n, lower, trans, unit):
    a, b = normal(COUNT, n, n) + 5 * np.eye(n), normal(COUNT, n, 3)
    options = {"lower": lower, "trans": trans, "unit_diagonal": unit}

    def solutions(a, a_t, b, b_t):
        solve = un.linalg.solve_triangular
        return [solve(x, y, **options) for x in (a, a_t.mT) for y in (b, b_t.mT)]

    for found in run(solutions, a, a.mT.copy(), b, b.mT.copy()):
        assert_allclose(found, scipy.linalg.solve_triangular(a, b, **options), rtol=1e-9)


def test_the_same_matrices_fail_as_one_by_one(run):
    # Products of lower rank, where rounding alone decides whether a pivot is zero.
    a = np.random.default_rng(0).integers(-9, 9, (400, 3, 2)) / 7
    a = a @ a.mT
    a[:3] = [np.zeros((3, 3)), np.full((3, 3), np.nan), np.diag([1, np.inf, 1])]
    a[3:6] = [-np.eye(3), np.diag([1, 1, -1]), np.diag([-1, -1, 1])]

    @un.errstate(failure="nan")
    def both(a):
        return un.linalg.inv(a), un.linalg.cholesky(a)

    for found, alone in zip(run(both, a), zip(*map(both, a), strict=True), strict=True):
        failed = np.isnan(np.array(alone)).all((1, 2))
        assert 20 < failed.sum() < 380
        assert (np.isnan(found).all((1, 2)) == failed).all()


def test_a_singular_matrix_has_cofactors_and_no_inverse(run):
    a = np.stack([np.eye(2)] * COUNT + [[[1, 2], [2, 4]]])
    assert_allclose(run(un.grad(lambda a: un.linalg.det(a).sum()), a)[-1], [[4, -2], [-2, 1]])
    for function in (un.linalg.inv, un.linalg.cholesky):
        with pytest.raises(LinAlgError):
            run(function, a)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales(run, scale):
    a = normal(COUNT, 3, 3) * scale
    assert_allclose(run(un.linalg.inv, a), np.linalg.inv(a), rtol=1e-9)


def test_one_matrix_in_a_loop(run):
    def steps(xp, scan, a, b):
        def step(x, _):
            return xp.linalg.solve(a, x) + xp.linalg.solve(a + xp.outer(x, x), b), None

        return scan(step, b, None, length=5)[0]

    def plain_scan(step, x, _, length):
        for _ in range(length):
            x = step(x, None)[0]
        return x, None

    a, b = normal(3, 3), normal(3)
    found = run(lambda a, b: steps(un, un.scan, a, b), a, b)
    assert_allclose(found, steps(np, plain_scan, a, b), rtol=1e-8)


def test_complex_stacks_with_several_leading_axes():
    a, b = normal(5, 9, 2, 2) + 1j * normal(1, 5, 9, 2, 2)[0], normal(5, 9, 2, 3) * (1 - 2j)
    a[2, 3] = 0
    assert_allclose(un.linalg.det(a), np.linalg.det(a), rtol=1e-12)
    a[2, 3] = np.eye(2)
    assert_allclose(un.linalg.solve(a, b), np.linalg.solve(a, b), rtol=1e-10)
