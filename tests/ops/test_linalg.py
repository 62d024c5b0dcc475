"""Linear algebra where it is hard: singular matrices, repeated values, extremes and masks."""

import mpmath
import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64, peak_megabytes, run

import unified as un
from unified.formulas.lapack_workspace import eigh_workspace, qr_workspace, svd_workspace
from unified.native.lower import solve_rules
from unified.native.target import externals

la = un.linalg
SINGULAR = f64([[1, 3], [2, 6]])


def random(*shape, complex=False):
    rng = np.random.default_rng(shape)
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if complex else 0)


def is_unknown(x):
    return not np.isfinite(x.numpy()).all()


def squares(x):
    return un.sum(un.real(x * un.conj(x)))


@pytest.mark.parametrize("order", [2, 3])
def test_a_norm_is_flat_at_zero_and_neither_overflows_nor_underflows(mode, order):
    f = un.value_and_grad(lambda x: la.vector_norm(x, ord=order))
    assert_equal(run(f, f64([0, 0])), (0, [0, 0]))
    length = np.linalg.norm([3, 4], order)
    slope = (f64([3, 4]) / length) ** (order - 1)
    for scale in (1e-200, 1e200):
        assert_close(run(f, f64([3, 4]) * scale), (length * scale, slope), rtol=1e-14)
    for scale in (1e-30, 1e30):
        assert_close(run(f, f32([3, 4]) * scale), (length * scale, slope))


def test_every_norm_is_flat_at_zero(mode):
    def norms(x):
        of_matrix = [la.matrix_norm(x, ord=p) for p in ("fro", "nuc", 1, 2, -2, np.inf)]
        return sum(of_matrix + [la.vector_norm(x, ord=p) for p in (0.5, 1, -1, np.inf)])

    assert_equal(run(un.value_and_grad(norms), np.zeros((2, 2))), (0, np.zeros((2, 2))))


def test_norms_of_nothing_and_of_infinity(mode):
    def norms(x):
        return [la.vector_norm(x, ord=p) for p in (2, 1, 3, np.inf)]

    assert_equal(run(norms, np.zeros(0)), [0] * 4)
    assert_equal(run(norms, f64([1, -np.inf])), [np.inf] * 4)
    assert_equal(run(norms, f64([np.nan, 0])), [np.nan] * 4)


def test_the_gradient_of_a_singular_determinant(mode):
    assert_close(run(un.grad(la.det), SINGULAR), [[6, -2], [-3, 1]], rtol=1e-15)


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_higher_derivatives_of_a_determinant_at_any_rank(mode, rank):
    def by_hand(a):
        return un.dot(a[0], un.cross(a[1], a[2]))

    def derivatives(f):
        second = un.grad(lambda a: un.sum(un.grad(f)(a) * random(3, 3)))
        third = un.grad(lambda a: un.sum(second(a) * random(3, 3).T))
        return lambda a: [un.grad(f)(a), second(a), third(a)]

    a = f64([[0, 1], [2, 1], [4, 3]])[:, :rank] @ f64([[1, 2, 0], [1, 0, 2]])[:rank]
    expected = [each.numpy() for each in derivatives(by_hand)(a)]
    assert_close(run(derivatives(la.det), a), expected, atol=1e-13)


def test_a_determinant_does_not_overflow_on_the_way(mode):
    assert_close(run(la.det, np.diag([1e200, 1e200, 1e-200, 1e-200])), 1, rtol=1e-12)
    assert_equal(run(la.slogdet, SINGULAR), (0, -np.inf))
    assert is_unknown(run(un.grad(lambda a: la.slogdet(a).logabsdet), SINGULAR))


@pytest.mark.parametrize(
    "vectors",
    [lambda a: la.eigh(a)[1][:, 2], lambda a: la.svd(a).U[:, 0], lambda a: la.svd(a).Vh[0]],
)
def test_unused_vectors_of_a_repeated_value_add_nothing(mode, vectors):
    def f(x):
        v = vectors(un.array([[1, 0, x], [0, 1, 0], [x, 0, 3]]))
        return v[0] * v[2]

    assert_close(run(un.grad(f), 0.0), 0.5, rtol=1e-14)
    assert_close(run(lambda x: un.jvp(f, (x,), (1.0,))[1], 0.0), 0.5, rtol=1e-14)
    assert_close(run(un.grad(un.function(f)), 0.0), 0.5, rtol=1e-14)


@pytest.mark.parametrize("turned", [False, True])
def test_used_vectors_of_a_repeated_value_give_no_made_up_number(mode, turned):
    def through_eigh(a):
        w, v = la.eigh(a)
        return un.sum((v * un.exp(w)) @ v.T * random(3, 3))

    def through_svd(a):
        u, s, vh = la.svd(a)
        return un.sum((u * un.exp(s)) @ vh * random(3, 3))

    q = np.linalg.qr(random(3, 3)).Q if turned else np.eye(3)
    for f in (through_eigh, through_svd):
        assert is_unknown(run(un.grad(f), (q * [1, 1, 3]) @ q.T))


def test_repeated_values_alone_have_gradients(mode):
    def f(a):
        parts = [la.eigvalsh(a), la.eigh(a)[0], la.svd(a).S, la.eigvals(a), la.pinv(a)]
        return sum(map(squares, parts))

    assert_close(run(un.grad(f), np.eye(2)), 6 * np.eye(2), atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("complex", [False, True])
@pytest.mark.parametrize("shape", [(3, 2), (4, 2), (2, 3), (2, 4)])
def test_complete_bases(shape, complex):
    def unique_part(a):
        count = None if max(shape) == 3 and not complex else 2
        (u, s, vh), (q, r) = la.svd(a), la.qr(a, mode="complete")
        parts = [u[:, :count], s, vh[:count], q[:, :count], r]
        return sum(un.sum(un.sin(un.real(y) + 2 * un.imag(y))) for y in parts)

    a = random(*shape, complex=complex)
    un.assert_gradients(unique_part, a, forward=True)
    if shape == (4, 2):
        assert is_unknown(un.grad(lambda a: un.real(la.svd(a).U[0, 3]))(a))
        assert is_unknown(un.grad(lambda a: un.real(la.qr(a, mode="complete").Q[0, 3]))(a))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bases_agree_between_modes_even_where_they_are_arbitrary(implementation, dtype):
    def bases(a):
        tall = a[..., :30]
        return [la.eigh(a), la.svd(tall), la.svd(tall.mT), la.qr(tall, mode="complete")]

    a = (np.eye(40) + random(2, 40, 1) * random(2, 40, 1).mT).astype(dtype)
    assert_close(run(bases, a), un.tree.map(np.asarray, bases(a)), rtol=0, atol=1e-12)


FAULTS = [
    la.inv,
    la.cholesky,
    lambda a: la.solve(a, np.ones((2, 0))),
    lambda a: la.matrix_power(a, -1),
    lambda a: la.solve_triangular(a - 6 * np.eye(2), np.ones(2)),
]


@pytest.mark.parametrize("f", FAULTS)
def test_a_bad_matrix_raises_even_if_the_result_is_unused(mode, f):
    good, bad = 8 * np.eye(2), f64([[0, 0], [0, 6]])
    for call, a in [(f, bad), (f, np.stack([good, bad])), (un.vmap(f), np.stack([good, bad]))]:
        with pytest.raises(np.linalg.LinAlgError, match=r"singular|positive definite") as caught:
            run(lambda a, call=call: [call(a), a][1], a)
        assert isinstance(caught.value, un.errors.LinAlgError)


def test_a_bad_matrix_is_silent_in_an_untaken_branch(mode):
    def f(a):
        return un.cond(la.det(a) != 0, la.inv, lambda a: a, a)

    assert_close(run(un.vmap(f), np.stack([SINGULAR, 2 * np.eye(2)])), [SINGULAR, np.eye(2) / 2])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(mode, value):
    functions = [la.eigh, la.eig, la.svd, la.qr, la.pinv, la.expm]
    a = np.stack([np.eye(3) + 1] * 2)
    a[1, 2, 0] = value
    for y in un.tree.leaves(run(lambda a: [f(a) for f in functions], a)):
        assert np.isfinite(y[0].numpy()).all()
        assert np.isnan(y[1].numpy()).all()


def test_nan_passes_through_solves(mode):
    a = f64([[2, np.nan], [np.nan, 2]])
    assert all(map(is_unknown, run(lambda a: [la.inv(a), la.det(a), la.cond(a)], a)))


def test_what_was_not_selected_or_read_adds_zero(mode):
    def logs(a):
        sign, log = la.slogdet(a)
        return un.sum(un.where(sign != 0, log, 0))

    expected = [np.zeros((2, 2)), np.eye(2) / 2]
    assert_close(run(un.grad(logs), np.stack([SINGULAR, 2 * np.eye(2)])), expected)

    def lower(x):
        a = un.sqrt(x)
        parts = [la.cholesky(a), la.eigvalsh(a), la.solve_triangular(a, f64([1, 2]), lower=True)]
        return sum(map(un.sum, parts))

    expected = un.numerical_gradient(lower, f64([[9, 1], [1, 16]]))
    assert_close(run(un.grad(lower), f64([[9, -1], [1, 16]])), expected.numpy())

    first_column = un.grad(lambda a: un.sum(la.solve(a, f64([[1, np.nan], [2, 0]]))[:, 0]))
    assert_close(run(first_column, np.eye(2)), [[-1, -2], [-1, -2]])


def test_solves_broadcast(mode):
    for a, b in [((2, 1, 3, 3), (4, 3, 2)), ((2, 3, 3), (4, 5, 1, 3, 1)), ((2, 3, 3), (3,))]:
        a, b = random(*a), random(*b)
        assert_close(run(la.solve, a, b), np.linalg.solve(a, b), rtol=1e-10)
    a = np.stack([np.eye(2) + 1, np.eye(2) + 2])
    x = run(lambda a: la.cho_solve((la.cholesky(a), True), [1, 2]), a)
    assert_close(x, np.linalg.solve(a, [1, 2]), atol=1e-15)


def test_a_kalman_filter_runs_without_python():
    def loss(noise, ys):
        def step(state, y):
            mean, covariance = state
            total = covariance + noise @ noise.T
            gain, miss = la.solve(total, covariance).T, y - mean
            white = la.solve_triangular(la.cholesky(total), miss, lower=True)
            cost = un.dot(white, white) + la.slogdet(total)[1] + la.det(covariance)
            return (mean + gain @ miss, covariance - gain @ covariance), cost

        return un.sum(un.scan(step, (un.zeros(2), un.eye(2)), ys)[1])

    arguments = random(2, 2), random(5, 2)
    compiled = un.function(un.grad(loss), implementation="native").trace(*arguments)
    assert not compiled.host_ops
    assert_close(compiled(*arguments), un.numerical_gradient(loss, *arguments).numpy())


@pytest.mark.slow
def test_pinv_at_a_lower_rank():
    un.assert_gradients(lambda u, v: la.pinv(u @ v), random(4, 2), random(2, 3), order=2)
    a = np.linalg.qr(random(4, 3)).Q * [3, 2, 0.5] @ np.linalg.qr(random(3, 3)).Q
    assert_close(la.pinv(a, rtol=0.3), np.linalg.pinv(a, rtol=0.3), atol=1e-14)
    un.assert_gradients(lambda a: la.pinv(a, rtol=0.3), a, order=2, forward=True)


def test_lstsq_at_a_lower_rank(mode):
    a, b = random(5, 2) @ random(2, 3), random(5)
    x, _, rank, _ = np.linalg.lstsq(a, b)
    assert_close(run(la.lstsq, a, b)[:3], (x, [np.sum((a @ x - b) ** 2)], rank), rtol=1e-12)


def test_a_singular_matrix_has_an_infinite_condition_number(mode):
    conditions = run(lambda a: [la.cond(a), la.cond(a, 1)], np.diag([1.0, 0.0]))
    assert_equal(conditions, [np.inf, np.inf])


@pytest.mark.parametrize(
    "a",
    [
        [[0, 0], [0, 0]],
        [[1e-20, 2e-20], [3e-20, 0]],
        [[-49, 24], [-64, 31]],
        [[0, 100], [-100, 0]],
        [[1, 1e17], [0, -1]],
        [[-1e20, 1], [0, 1]],
        [[-1e100, 1], [0, 1]],
        [[-300, 1], [2, -200]],
        [[300, 1], [2, 200]],
    ],
)
def test_expm_is_accurate_in_each_element_at_any_norm(mode, a):
    with mpmath.workdps(150):
        expected = f64(mpmath.expm(mpmath.matrix(a)).tolist())
    assert_close(run(la.expm, f64(a)), expected, rtol=2e-13)


@pytest.mark.parametrize("scale", [0, 1e-3, 20])
def test_the_gradient_of_expm_is_the_exponential_of_a_block_matrix(mode, scale):
    a, g = scale * random(3, 3), random(1, 3, 3)[0]
    with mpmath.workdps(60):
        block = mpmath.expm(mpmath.matrix(np.block([[a.T, g], [0 * a, a.T]]).tolist()))
    gradient = run(un.grad(lambda a: un.sum(la.expm(a) * g)), a)
    assert_close(gradient, f64(block.tolist())[:3, 3:], rtol=1e-12)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ba", [(2, 3)]),
        ("aB", [(2, 3)]),
        ("iii", [(2, 2, 2)]),
        ("iji->ji", [(2, 3, 2)]),
        (" i , j ", [(2,), (3,)]),
        (",i->i", [(), (3,)]),
        ("ij,ij->i", [(2, 1), (2, 3)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("i...,...i->...", [(2, 3, 1), (4, 2)]),
        ("a...b,b->a...", [(2, 3), (3,)]),
        ("ab,cd,bc,da,a->", [(2, 3), (4, 5), (3, 4), (5, 2), (2,)]),
    ],
)
def test_einsum(subscripts, shapes):
    arrays = [random(*shape) for shape in shapes]
    assert_close(un.einsum(subscripts, *arrays), np.einsum(subscripts, *arrays), atol=1e-14)


def test_einsum_takes_lists_of_axes():
    arguments = random(2, 3), [..., 27], random(3, 4), [27, 0], [0, ...]
    assert_close(un.einsum(*arguments), np.einsum(*arguments))


def test_chains_make_nothing_large():
    def chains(u, v):
        return un.einsum("ij,jk,kl->il", u, v, u), la.multi_dot([u, v, u])

    graph = un.function(chains, implementation="graph").trace(random(50, 1), random(1, 50)).graph
    assert max(y.spec.size for node in graph.nodes for y in node.outputs) == 50


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(17_000_000, 1), (1, 17_000_000)])
def test_a_very_long_matrix(mode, shape):
    assert_close(run(la.svdvals, np.ones(shape)), [17e6**0.5])


@pytest.mark.parametrize("shape", [(200_000, 2), (2, 200_000)])
@pytest.mark.parametrize("f", [la.qr, la.svdvals, lambda a: la.svd(a, full_matrices=False)])
def test_a_thin_matrix_takes_memory_in_proportion(mode, f, shape):
    a = random(*shape)
    run(f, a[:2, :2])  # What that imports does not count.
    assert peak_megabytes(lambda: run(f, a)) < 8 * a.nbytes / 1e6


@pytest.mark.parametrize("complex", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2), (150, 140), (140, 300)])
def test_every_path_of_lapack_has_room(mode, shape, complex):
    def factors(a):
        rebuilt = [q @ r for q, r in (la.qr(a), la.qr(a, "complete"))]
        for u, s, vh in (la.svd(a), la.svd(a, full_matrices=False)):
            rebuilt.append(u[:, : len(s)] * s @ vh[: len(s)])
        return rebuilt

    a = random(*shape, complex=complex)
    gram = a @ a.conj().T
    assert_close(run(factors, a), [a] * 4, atol=1e-11)
    assert_close(run(la.svdvals, a), np.linalg.svdvals(a))
    for f in (la.eigvalsh, lambda x: la.eigh(x)[0]):
        assert_close(run(f, gram), np.linalg.eigvalsh(gram), atol=1e-10)


def test_sizes_at_which_lapacks_own_arithmetic_overflows():
    assert 10**8 <= qr_workspace(2, 10**8, False) < 2**31
    for too_large in (
        lambda: svd_workspace(30_000, 30_000, True, False),
        lambda: eigh_workspace(33_000, True),
        lambda: qr_workspace(2**31, 1, False),
    ):
        with pytest.raises(un.errors.RangeError, match="32 bits"):
            too_large()


def test_native_code_leaves_a_lapack_with_64_bit_integers_to_scipy(monkeypatch):
    exports = externals.exports

    def wide(module):
        return {name: x.replace("int *", "int64_t *") for name, x in exports(module).items()}

    monkeypatch.setattr(externals, "exports", wide)
    uncached = solve_rules.takes_32_bit_integers.__wrapped__
    monkeypatch.setattr(solve_rules, "takes_32_bit_integers", uncached)

    def everything(a):
        solved = la.solve(a, a) + la.solve_triangular(a, a) + la.cholesky(a) + la.qr(a)[1]
        return solved + un.grad(la.det)(a) + la.det(a) + la.eigvalsh(a) + la.svdvals(a)

    a = f64([[2, 1], [1, 3]])
    traced = un.function(everything, implementation="native").trace(a)
    assert "scipy.linalg" not in traced.source()
    assert_close(traced(a), everything(a))


@pytest.mark.parametrize("shape", [(3000, 2), (2, 3000)])
def test_the_gradient_of_pinv_makes_no_square_of_the_longer_side(shape):
    a = np.random.default_rng(0).normal(size=shape)
    gradient = un.grad(lambda a: un.sum(un.linalg.pinv(a) ** 2))
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    assert_close(gradient(a), -2 * (u / s**3) @ vh, atol=1e-18)  # It is the sum of s ** -2.
    assert peak_megabytes(lambda: gradient(a)) < 5
