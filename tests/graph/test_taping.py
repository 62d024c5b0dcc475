"""Compiled loops store what their gradients need, and no more."""

import gc
import itertools
import math

import numpy as np
import pytest
from attrs import evolve
from helpers import IMPLEMENTATIONS, assert_close, peak_megabytes
from loop_programs import ALL, CUBIC, LINEAR, columns, recurrence, relaxes, rescales, segments

import unified as un
from unified.graph.optimistic import with_taped_loops
from unified.graph.passes.checks import rely_on_checks
from unified.graph.passes.simplify import simplify
from unified.graph.passes.taping import costs, reversal
from unified.graph.passes.taping.cuts import SINK, Network
from unified.graph.passes.unguard import _Unguarding, unguard
from unified.graph.replay import call_graph
from unified.native.plan import plan

by_name = {"ids": lambda program: program.__name__}


def matrix(n, seed=0):
    return np.random.default_rng(seed).normal(size=(n, n))


def slope(f, a, direction, step=1e-5):
    return (f(a + step * direction) - f(a - step * direction)) / (2 * step)


def assert_right_gradient(program, implementation):
    a, direction = matrix(19), matrix(19, seed=1)
    both = un.function(un.value_and_grad(un.convert(program)), implementation=implementation)
    value, gradient = both(a)
    assert_close(value, program(a), rtol=1e-12)
    assert_close(un.sum(gradient * direction), slope(program, a, direction, 1e-6), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("program", ALL, **by_name)
def test_gradients_agree_with_differences(program, implementation):
    assert_right_gradient(program, implementation)


@pytest.mark.slow
@pytest.mark.parametrize("program", ALL, **by_name)
def test_so_they_do_with_no_memory_to_spare_and_every_write_undone(program, monkeypatch):
    monkeypatch.setattr(costs, "HISTORY_BUDGET", 0)
    monkeypatch.setattr(reversal, "_LEAST_READS_PER_WRITE", 0)
    assert_right_gradient(program, "native")


@pytest.mark.exhaustive
@pytest.mark.parametrize("program", ALL, **by_name)
def test_second_derivatives_agree_with_differences_of_gradients(program):
    a, direction, gradient = matrix(19), matrix(19, seed=1), un.grad(un.convert(program))
    compiled = un.function(gradient)
    expected = slope(lambda a: compiled(a).numpy(), a, direction, 1e-6)
    forward = un.function(lambda a: un.jvp(gradient, (a,), (direction,))[1])
    reverse = un.function(un.grad(lambda a: un.sum(gradient(a) * direction)))
    assert_close([forward(a), reverse(a)], [expected] * 2, atol=1e-6 * np.abs(expected).max())


def along_ones(f):
    return lambda a: un.jvp(f, (a,), (un.ones_like(a),))[1]


DERIVATIVES = {
    "reverse": un.grad,
    "forward": along_ones,
    "second": lambda f: along_ones(un.grad(f)),
}


@pytest.mark.slow
@pytest.mark.parametrize("has_masks", [False, True])
@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("program", LINEAR, **by_name)
def test_work_grows_as_the_elements_touched_do(program, derivative, has_masks):
    def work(n):
        # Under the square, the gradient of the matrix has a mask.
        f = DERIVATIVES[derivative](lambda a: un.convert(program)(a * a - 1))
        graph = rely_on_checks(un.function(f).trace(matrix(n)).graph)
        return plan(with_taped_loops(graph if has_masks else unguard(graph) or graph)).work

    assert work(400) < 1.2 * 100 * work(40)


@pytest.mark.slow
@pytest.mark.parametrize("program", [*LINEAR, *CUBIC, segments, rescales], **by_name)
def test_memory_is_a_few_times_that_of_the_matrix(program):
    a = matrix(300)
    gradient = un.function(un.grad(un.convert(program)))
    gradient.trace(a)
    assert peak_megabytes(lambda: gradient(a)) < 40 * a.nbytes / 1e6


@pytest.mark.slow
@pytest.mark.parametrize("program", [recurrence, columns, relaxes], **by_name)
def test_mapped_gradients_keep_no_more_than_single_ones(program):
    batch, single = np.stack([matrix(60), matrix(60, seed=1)]), un.grad(un.convert(program))
    mapped = un.function(un.vmap(single))
    mapped.trace(batch)
    assert peak_megabytes(lambda: mapped(batch)) < 15
    assert_close(mapped(batch), np.stack([*map(un.function(single), batch)]), atol=1e-12)


@pytest.mark.slow
def test_a_long_simulation_keeps_its_states_and_not_its_pairs():
    def energy(x):
        for _ in range(200):
            force = np.zeros_like(x)
            for i in range(len(x)):
                for j in range(i):
                    force[i] += math.sin(x[j] - x[i])
            x = x + force / 1000
        return np.sum(x**2)

    gradient, x = un.function(un.grad(un.convert(energy))), np.linspace(0, 1, 300)
    gradient.trace(x)
    assert peak_megabytes(lambda: gradient(x)) < 15  # One number for each pair would take 72.


def test_a_failed_call_leaves_nothing_for_the_next(mode):
    def halve(x, table):
        def step(state):
            return state[0] + 1, state[1] * un.sin(state[1]) + table[state[0]]

        return un.while_loop(lambda state: state[1] < 10, step, (np.int64(0), x))[1]

    gradient = un.function(un.grad(halve))
    with pytest.raises(IndexError):
        gradient(1.0, np.zeros(3))
    assert_close(gradient(1.0, np.full(3, 10.0)), np.sin(1) + np.cos(1))


@pytest.mark.slow
def test_failed_calls_hold_no_memory(implementation):
    def grow(x, table):
        def step(state):
            return state[0] + 1, un.sin(state[1]) * table[state[0]]

        return un.while_loop(lambda state: state[1][0] < 10, step, (np.int64(0), x))[1].sum()

    def fail(times):
        for _ in range(times):
            with pytest.raises(IndexError):
                gradient(np.ones(10_000), np.ones(10))
            gc.collect()  # The traceback is in a cycle.

    gradient = un.function(un.grad(grow))
    fail(1)
    assert peak_megabytes(lambda: fail(30)) < 8  # Each call pushes 0.8.


def test_a_scan_that_runs_back_over_anothers_states_is_unchanged(mode):
    def smooth(x):
        states = un.scan(lambda s, v: (s / 2 + v, s), 0.0, x)[1]
        return un.scan(lambda t, s: (t / 3 + un.exp(s), t), 0.0, states, reverse=True)[1]

    x = np.linspace(0, 1, 6)
    states = [*itertools.accumulate(x[:-1], lambda s, v: s / 2 + v, initial=0.0)]
    back = itertools.accumulate(states[:0:-1], lambda t, s: t / 3 + math.exp(s), initial=0.0)
    assert_close(un.function(smooth)(x), np.array([*back])[::-1], rtol=1e-14)


@pytest.mark.parametrize("seed", range(20))
def test_the_cut_is_the_cheapest_of_all(seed):
    rng, network = np.random.default_rng(seed), Network()
    nodes = [*range(7), SINK]
    edges = {x: rng.integers(1, 9) for x in itertools.combinations(nodes, 2) if rng.random() < 0.5}
    for (start, end), capacity in edges.items():
        network.connect(start, end, capacity)

    def cost(side):
        return sum(c for (start, end), c in edges.items() if start in side and end not in side)

    others = (x for count in range(6) for x in itertools.combinations(range(2, 7), count))
    assert cost(network.cut([0, 1])) == min(cost({0, 1, *x}) for x in others)


def test_a_loop_inside_a_checkpoint_keeps_its_stack(implementation):
    def square_past_ten(x):
        return un.while_loop(lambda y: y < 10, lambda y: y * y, x)

    assert un.function(un.checkpoint(un.grad(square_past_ten)))(2.0) == 4 * 2.0**3


def test_a_count_is_stored_though_its_mask_is_too_large_to_be(monkeypatch):
    def ring_means(x, radius):
        total = 0.0
        for i in range(20):
            total += x[(i / 20 <= radius) & (radius < (i + 1) / 20)].mean()
        return total

    monkeypatch.setattr(costs, "HISTORY_BUDGET", 1000)
    radius = (np.arange(400) + 0.5) / 400
    gradient = un.function(un.grad(un.convert(ring_means)))
    assert_close(gradient(radius, radius), np.full(400, 1 / 20))
    graph = rely_on_checks(gradient.trace(radius, radius).graph)
    graph = with_taped_loops(unguard(graph) or graph)
    _, backward = (node for node in graph.nodes if node.op_type == "Scan")
    assert "Sum" not in [node.op_type for node in backward.attrs["body"].nodes]


def test_a_loop_is_pruned_again_only_if_less_of_it_is_needed():
    def sums(x):
        return un.scan(lambda s, v: ((s[0] + v, s[1] * v), None), (0.0, 1.0), x)[0]

    graph = simplify(un.function(sums, implementation="graph").trace(np.ones(9)).graph)
    assert simplify(graph).nodes[0].attrs["body"] is graph.nodes[0].attrs["body"]
    fewer = simplify(evolve(graph, outputs=graph.outputs[:1]))
    assert [node.op_type for node in fewer.nodes[0].attrs["body"].nodes] == ["Add"]


def test_a_masked_power_of_zeros_needs_no_guards():
    def energy(x):
        y = x * x
        y[y > 0] = y[y > 0] ** -1.5
        return y.sum()

    x = np.array([0.0, 1.0, 2.0])
    graph = un.function(un.grad(un.convert(energy)), implementation="graph").trace(x).graph
    quick = _Unguarding().run(graph, checks_outputs=True)[0]
    assert_close(call_graph(quick, un.asarray(x))[0], [0, -3, -3 / 16])
