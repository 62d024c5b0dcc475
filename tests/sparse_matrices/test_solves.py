"""Sparse solves and determinants, against dense ones."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_close, peak_megabytes, run

import unified as un
from unified.ops.sparse import factors

RNG = np.random.default_rng(0)
B = RNG.normal(size=12)
NOISE = sp.random_array((12, 12), density=0.2, rng=RNG).tocsr()
MATRICES = {
    "dominant": 4 * sp.eye_array(12) - NOISE,
    "definite": NOISE @ NOISE.T + 0.01 * sp.eye_array(12),
    "indefinite": NOISE + NOISE.T + 1e-13 * sp.eye_array(12) + sp.eye_array(12).tocsr()[::-1],
    "no diagonal": sp.eye_array(12).tocsr()[::-1] + sp.triu(NOISE, 1),
    "triangular": sp.tril(NOISE) + sp.eye_array(12),
}
DEFINITE = sp.csr_array(MATRICES["definite"] + sp.eye_array(12))


def with_data(like, values):
    return un.sparse.csr_array((values, like.indices, like.indptr), like.shape)


def assert_same_derivatives(sparse, dense, x, rtol=1e-7):
    """To second order, in both modes."""
    v = np.cos(np.arange(x.size))

    def derivatives(f):
        curvature = un.grad(lambda x: un.grad(f)(x) @ v)
        return f(x), un.grad(f)(x), un.jvp(f, (x,), (v,))[1], un.hvp(f, (x,), (v,)), curvature(x)

    expected = un.tree.map(np.asarray, derivatives(dense))
    assert_close(run(lambda: derivatives(sparse)), expected, rtol, 1e-8)


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.usefixtures("mode")
def test_spsolve_has_the_derivatives_of_a_dense_solve(name):
    like = sp.csr_array(MATRICES[name])
    assert_same_derivatives(
        lambda x: un.sum(un.sin(un.sparse.spsolve(with_data(like, x), B * x[0]))),
        lambda x: un.sum(un.sin(un.linalg.solve(with_data(like, x).toarray(), B * x[0]))),
        like.data,
    )


@pytest.mark.usefixtures("mode")
def test_logdet_has_the_derivatives_of_slogdet():
    assert_same_derivatives(
        lambda x: un.sparse.logdet(with_data(DEFINITE, x)),
        lambda x: un.linalg.slogdet(with_data(DEFINITE, x).toarray())[1],
        DEFINITE.data,
    )


def grid(n):
    line = sp.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    return sp.kronsum(line, line)


def arrow(n):
    edge = np.full((1, n), 0.01)
    return sp.block_array([[[[float(n)]], edge], [edge.T, sp.eye_array(n)]])


def with_cancellation():
    """An entry of its factor is exactly zero, where the inverse has none."""
    lower = np.array([[1.0, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 1]])
    return sp.csr_array(lower @ lower.T)


@pytest.mark.parametrize("a", [grid(14), arrow(300), with_cancellation(), sp.eye_array(1)])
def test_the_gradient_of_logdet_is_the_inverse_on_the_pattern(a):
    gradient = un.grad(un.sparse.logdet)(un.sparse.csr_array(a))
    assert_close(gradient.toarray(), np.linalg.inv(a.toarray()) * (a.toarray() != 0), 1e-9, 1e-13)


@pytest.mark.parametrize("solver", [un.sparse.cg, un.sparse.gmres])
@pytest.mark.parametrize("kind", ["matrix", "function"])
def test_iterative_solves_have_the_derivatives_of_a_dense_one(solver, kind):
    like = DEFINITE if solver is un.sparse.cg else sp.csr_array(MATRICES["dominant"])

    def iterated(x):
        a = un.sparse.diags_array(x) + like
        operator = a if kind == "matrix" else lambda v: like @ v + x * v
        found, _ = solver(operator, B * x[0], rtol=1e-12, M=lambda v: v / a.diagonal())
        return un.sum(un.sin(found))

    def dense(x):
        return un.sum(un.sin(un.linalg.solve(un.diag(x) + like.toarray(), B * x[0])))

    with un.config.override(tracing_implementation="graph"):
        assert_same_derivatives(iterated, dense, 1 + RNG.random(12))


@pytest.mark.parametrize("solver", [un.sparse.cg, un.sparse.gmres])
def test_iterative_solves_may_be_complex_mapped_and_start_at_the_solution(solver):
    a = DEFINITE + 0.2j * (NOISE - NOISE.T)
    exact = np.linalg.solve(a.toarray(), B)

    def losses(solve):
        return lambda k: un.sum(un.vmap(lambda k: un.sum(un.imag(solve(k) * (B + 1j)) ** 2))(k))

    iterated = losses(lambda k: solver(k * a, B, exact / k, rtol=1e-12)[0])
    expected = un.grad(losses(lambda k: exact / k))(np.array([1.0, 2.0]))
    assert_close(un.function(un.grad(iterated))(np.array([1.0, 2.0])), expected.numpy())


@pytest.mark.parametrize("solver", [un.sparse.cg, un.sparse.gmres])
def test_a_solve_that_has_not_converged_says_so_and_has_no_derivative(solver):
    def solve(k):
        return solver(k * grid(8), np.cos(np.arange(64.0)), rtol=1e-12, maxiter=1)

    assert solve(1.0)[1] == 1
    with pytest.raises(un.errors.ConvergenceError, match="has not converged"):
        un.grad(lambda k: solve(k)[0][0])(1.0)
    with un.errstate(failure="nan"):
        assert un.isnan(un.grad(lambda k: solve(k)[0][0])(1.0))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: un.sparse.spsolve(a, np.ones(2))[0], "singular"),
        (un.sparse.logdet, "not positive"),
    ],
)
@pytest.mark.usefixtures("mode")
def test_a_failure_raises_or_is_nan_for_that_matrix_alone(f, message):
    def of(k):
        return f(un.sparse.csr_array((un.array([1, k, k, 1]), ([0, 0, 1, 1], [0, 1, 0, 1]))))

    with pytest.raises(np.linalg.LinAlgError, match=message):
        run(of, 1.0)
    with pytest.raises(np.linalg.LinAlgError, match=message):
        run(f, un.sparse.csr_array(([1.0, 2.0], ([0, 0], [0, 1])), (2, 2)))
    assert un.isnan(run(of, np.nan))
    with un.errstate(failure="nan"):
        both = run(un.vmap(un.value_and_grad(of)), np.array([1.0, 0.5]))
    assert np.isnan(both).tolist() == [[True, False]] * 2


@pytest.mark.usefixtures("mode")
def test_a_gradient_and_the_steps_of_a_loop_share_one_factorisation(monkeypatch):
    calls, splu = [], factors.splu
    monkeypatch.setattr(
        factors, "splu", lambda *args, **kwargs: calls.append(1) or splu(*args, **kwargs)
    )

    def loss(k):
        a = k * un.sparse.csr_array(DEFINITE)
        last, _ = un.scan(lambda u, _: (un.sparse.spsolve(a, u), None), B, length=5)
        return un.sum(last) + un.sparse.logdet(a)

    run(un.grad(loss), 1 + np.random.default_rng().random())
    assert len(calls) == 1


def test_gradients_take_linear_memory():
    a = arrow(30_000).tocsr()

    def loss(k):
        return un.sparse.logdet(k * a) + un.sum(un.sparse.spsolve(k * a, np.zeros(30_001)))

    assert peak_megabytes(lambda: assert_close(un.grad(loss)(1.0), 30_001)) < 100


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [0.3, 0.5, 0.7, 0.9, 1.1, 1e-9, 1e9])
def test_a_determinant_that_is_zero_but_for_rounding_raises(scale, dtype):
    step = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(9, 10))
    laplacian = scale * sp.kronsum(step.T @ step, step.T @ step)
    with pytest.raises(un.errors.LinAlgError, match="not positive definite"):
        un.sparse.logdet(laplacian.astype(dtype))
    proper = (laplacian + 1e-3 * scale * sp.eye_array(100)).astype(dtype)
    assert_close(un.sparse.logdet(proper), np.linalg.slogdet(proper.toarray())[1], 1e-5)
