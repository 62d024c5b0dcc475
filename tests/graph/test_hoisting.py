"""Work that every step of a loop does alike is done once, and raises no error of its own."""

import numpy as np
import pytest
from helpers import assert_close, run

import unified as un
from unified.graph.optimistic import with_taped_loops
from unified.graph.passes.hoist import hoist_invariants
from unified.graph.passes.simplify import simplify
from unified.native.plan import plan

U, K = np.linspace(0.1, 0.5, 6), np.linspace(-1.0, 2.0, 6)
MATRIX = np.eye(6) + np.outer(U, K)


def traced(f, *args):
    return un.function(f, implementation="graph").trace(*args).graph


def ops_inside(graph):
    subgraphs = [inner for node in graph.nodes for inner in node.subgraphs()]
    return {node.op_type for x in subgraphs for node in x.nodes}.union(*map(ops_inside, subgraphs))


def left_inside(f, *args):
    return ops_inside(hoist_invariants(with_taped_loops(simplify(traced(f, *args)))))


def scanned(step, u, count):
    return un.scan(lambda u, _: (step(u), None), u, None, length=count)[0]


def counted(step, u, count):
    return un.while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, step(s[1])), (0, u))[1]


each_loop = pytest.mark.parametrize("loop", [scanned, counted])


@each_loop
@pytest.mark.parametrize("inner", [scanned, counted])
def test_costly_work_leaves_nested_loops(mode, loop, inner):
    def f(u, k):
        return loop(lambda u: inner(lambda u: u * un.exp(un.sin(k)), u, 2), u, 3).sum()

    factor = np.exp(6 * np.sin(K))
    expected = (U * factor).sum(), (factor, 6 * U * factor * np.cos(K))
    assert_close(run(un.value_and_grad(f, (0, 1)), U, K), expected)
    if mode != "eager":
        assert not left_inside(un.grad(f, (0, 1)), U, K) & {"Exp", "Sin", "Cos"}


def test_masks_and_broadcasts_stay_where_they_can_be_fused():
    def f(a, u, n):
        return scanned(lambda a: a + un.where(np.arange(6) < n, u[:, None] * u, 0), a, 3)

    assert left_inside(f, MATRIX, U, un.array(2)) >= {"Less", "Where", "Mul"}


def test_a_loop_of_no_steps_raises_nothing(mode):
    def f(u, a, i, count):
        def step(u):
            return u + un.exp(a[i, 0]) + un.linalg.solve(a, K) + un.linalg.cholesky(a)[0]

        return counted(step, u, count), scanned(step, u, 0)

    assert_close(run(f, U, un.zeros((6, 6)), un.array(99), un.array(0)), (U, U))


def test_a_position_that_only_a_step_vouches_for_is_not_read_without_one(mode):
    @un.convert
    def f(u, i):
        total = 0.0
        for j in range(i, 6):
            total += np.exp(u[i]) * j
        return total

    assert float(run(f, un.array(U), un.array(6))) == 0
    assert_close(run(f, un.array(U), un.array(4)), 9 * np.exp(U[4]))


def test_an_untaken_branch_raises_nothing(mode):
    def f(u, a):
        return scanned(lambda u: un.cond(u[0] > 9, lambda: un.linalg.inv(a)[0], lambda: u), u, 3)

    assert_close(run(f, U, un.zeros((6, 6))), U)


def test_errors_keep_their_order(mode):
    def f(u, a, i, j):
        def step(state):
            u, j = state
            return u + a[i, 0] + un.linalg.inv(a)[0] + u[j] + un.linalg.cholesky(-a)[0], j + 1

        return scanned(step, (u, j), 3)

    zero, far, singular = un.array(0), un.array(99), un.zeros((6, 6))
    with pytest.raises(IndexError):
        run(f, U, singular, far, zero)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        run(f, U, singular, zero, far)
    with pytest.raises(IndexError):
        run(f, U, un.eye(6), zero, far)


def test_each_step_still_draws_its_own_numbers(implementation):
    def f(generator):
        return un.scan(lambda _, __: (0, un.exp(generator.normal(size=2))), 0, None, length=3)[1]

    assert len(np.unique(run(f, un.random.default_rng(0)).numpy())) == 6


@each_loop
def test_a_solve_with_one_matrix_factorises_once(loop):
    def f(u, a):
        return loop(lambda u: un.linalg.solve(a, u), u, 3).sum()

    power = np.linalg.matrix_power(np.linalg.inv(MATRIX), 3)
    found = un.function(un.value_and_grad(f), implementation="native")(U, MATRIX)
    assert_close(found, ((power @ U).sum(), power.sum(0)))
    blocks = str(plan(traced(un.grad(f), U, MATRIX))).split("hoisted")[1:]
    assert blocks
    assert all(x.count("dgetrf") == 1 and x.index("dgetrf") < x.index("carry") for x in blocks)
