"""The linear algebra that only SciPy has, and derivatives at repeated eigenvalues."""

import numpy as np
import pytest
import scipy.linalg
from helpers import assert_close, assert_like_original, f64, run

import unified as un
from unified.ops.interop.scipy_calls import counterpart

la = un.linalg
X = np.array([[3.1, 0.4, -0.7], [0.9, 2.2, 0.3], [0.2, -0.5, 4.3]])


class Ours:
    """`scipy.linalg`, as converted code sees it."""

    def __getattr__(self, name):
        return counterpart(getattr(scipy.linalg, name))


def band(x):
    return x[:2] + np.array([[0], [5]])


CASES = {
    "lu": lambda on, x: [
        on.lu(x[::-1]),
        on.lu(x[:2, ::-1], permute_l=True),
        on.lu(x[::-1, :2], p_indices=True),
        [on.lu_solve(on.lu_factor(x[::-1]), x[0], trans) for trans in (0, 1)],
    ],
    "banded": lambda on, x: [
        on.solveh_banded(band(x), x[2]),
        on.solveh_banded(band(x)[::-1], x, lower=True),
        on.cho_solve_banded((on.cholesky_banded(band(x)), False), x[2]),
    ],
    "functions": lambda on, x: [
        on.logm(x),
        on.fractional_matrix_power(x, -1.5),
        on.polar(x[:2], "left"),
        on.orthogonal_procrustes(x, x * x),
    ],
    "exponentials": lambda on, x: [on.cosm(x), on.tanhm(x / 4), on.expm_frechet(x / 2, x.T)],
    "equations": lambda on, x: [
        on.solve_continuous_lyapunov(x, x * x),
        on.solve_discrete_lyapunov(x / 6, x),
        on.eigh(x, x @ x, eigvals_only=True),
        on.eigh(x, x @ x, type=3)[1] ** 2,
    ],
    "special matrices": lambda on, x: [
        [getattr(on, name)(x[0]) for name in ("circulant", "companion", "fiedler", "hankel")],
        on.fiedler_companion(x.ravel()[:6]),
        on.leslie(x[0], x[1, :2]),
        on.khatri_rao(x, x[:2]),
        [on.convolution_matrix(x[0], 4, mode) for mode in ("full", "same", "valid")],
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_values_dtypes_and_slopes(mode, name):
    case = CASES[name]
    assert_like_original(lambda x: case(Ours(), x), lambda x: case(scipy.linalg, x), X)


@pytest.mark.parametrize("name", ["hilbert", "invhilbert", "pascal", "hadamard", "helmert", "dft"])
def test_constant_matrices(name):
    assert_close(getattr(la, name)(4), getattr(scipy.linalg, name)(4))


def test_complex_roots_and_logarithms():
    a = X - 3 * np.eye(3) + 0j
    assert_close([la.sqrtm(a), la.logm(a)], [scipy.linalg.sqrtm(a), scipy.linalg.logm(a)], 1e-11)
    un.assert_gradients(lambda a: un.sum(un.abs(la.logm(a + 0.5j))), a)
    with pytest.raises(np.linalg.LinAlgError, match="pass a complex matrix"):
        la.logm(a.real)


def test_matrix_functions_where_eigenvalues_repeat(mode):
    def slopes(f):
        return run(un.jacobian(lambda t: f(4 * np.eye(3) + t * X)), 0.0)

    assert_close(slopes(la.sqrtm), X / 4, 1e-13)
    assert_close(slopes(la.logm), X / 4, 1e-13)
    assert_close(slopes(lambda a: la.polar(a)[0]), (X - X.T) / 8, 1e-13, 1e-15)


def test_a_singular_matrix_has_a_root_but_no_slope():
    projection = np.full((2, 2), 0.5)
    assert_close(la.sqrtm(projection), projection, 1e-14)
    assert np.isnan(un.grad(lambda a: la.sqrtm(a).sum())(projection).numpy()).all()


@pytest.mark.parametrize("values", [la.eigvalsh, la.svdvals])
def test_the_hessian_of_repeated_values_alone(values, mode):
    direction = X + X.T

    def log_determinant(t):
        return un.sum(un.log(values(2 * np.eye(3) + t[0] * direction + t[1] * np.ones((3, 3)))))

    steps = [direction, np.ones((3, 3))]
    expected = [[-np.trace(a @ b) / 4 for a in steps] for b in steps]
    assert_close(run(un.hessian(log_determinant), f64([0, 0])), np.array(expected), 1e-10)


def test_the_hessian_of_one_of_some_equal_eigenvalues_is_nan():
    hessian = un.hessian(lambda a: la.eigvalsh(a + a.T)[0])(np.eye(2))
    assert np.isnan(hessian.numpy()).any()


def test_a_failure_is_nan_for_its_matrix_alone(mode):
    with un.errstate(failure="nan"):
        roots = run(la.sqrtm, np.stack([4 * np.eye(2), -np.eye(2)]))
    assert_close(roots, np.stack([2 * np.eye(2), np.full((2, 2), np.nan)]))
