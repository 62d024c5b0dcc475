"""Windows at traced places: their strides, their real lengths, and updates in place."""

import random
import re
from functools import partial

import numpy as np
import pytest
from converting import collect, name_of
from helpers import assert_close, assert_equal

import unified as un
from unified.graph import overwriting
from unified.graph.optimistic import with_taped_loops
from unified.graph.passes.unguard import unguard
from unified.native.plan import plan
from unified.native.target import tuning

N = 21
A = np.random.default_rng(0).normal(size=(N, N))
TRIANGULAR = []
triangular = collect(TRIANGULAR)


@triangular
def dot_products(a):
    for i in range(1, N):
        a[i, 0] = np.tanh(a[i, :i] @ a[:i, i - 1])
    return a


@triangular
def suffixes(a):
    for i in range(N):
        a[i, i] += a[i + 1 :, i] @ a[i, i + 1 :] / N
    return a


@triangular
def row_updates(a):
    total = np.zeros_like(a)
    for i in range(N):
        total[i, : i + 1] += 0.5 * a[: i + 1, 0]
        total[i, :i] *= a[i, 1]
    return total


@triangular
def reversed_updates(a):
    y = a[0].copy()
    for k in range(1, N):
        y[:k] += 0.1 * a[k, k] * np.flip(y[:k])
    return y


@triangular
def elimination(a):
    for k in range(N - 1):
        a[k + 1 :, k + 1 :] -= 0.05 * np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


@triangular
def vector_times_matrix(a):
    result = np.zeros_like(a)
    for i in range(N):
        result[i:, i] = result[i, i:] = a[:i, i] @ a[:i, i:]
    return result


@triangular
def reductions(a):
    result = np.zeros(N)
    for i in range(1, N):
        shifted = np.exp(a[i, :i] - a[i, :i].max())
        result[i] = shifted.sum() + np.prod(1 + shifted / N)
    return result


ENDS = np.array([0, 3, 3, 16, 17, 21])
COLUMNS = np.random.default_rng(1).integers(-N, N, size=N)


@triangular
def sparse_rows(a, columns=COLUMNS):
    result = np.zeros(N)
    for i in range(N):
        start, stop = ENDS[i % 5], ENDS[i % 5 + 1]
        result[i] = np.sum(np.tanh(a[0, start:stop] * a[i, i]) / (9 + a[1][columns[start:stop]]))
    return result


def native(f):
    return un.function(f, implementation="native")


def listing(f, *args):
    return str(plan(un.function(f, implementation="graph").trace(*args).graph))


def loops_in_the_body(text):
    """What each loop of a kernel runs to, inside the first compiled loop."""
    text = re.sub(r"if f\(\w+\):\n.*\n.*\n.*host CheckIndex", "", text)  # Only for an error.
    return re.findall(r"^ {6,}for i\d+ in range\((.*?)\)[,:]", text, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("f", TRIANGULAR, ids=name_of)
def test_mapped_slices_with_traced_bounds(implementation, f):
    batch = np.stack([A, A.T])
    found = un.function(un.vmap(un.convert(f)))(batch.copy())
    assert_close(found, np.stack([f(a.copy()) for a in batch]), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("f", TRIANGULAR, ids=name_of)
def test_a_slice_with_traced_bounds_runs_to_its_real_length(f):
    converted = un.convert(f)
    assert_close(native(converted)(A.copy()), f(A.copy()), rtol=1e-10, atol=1e-12)
    stops = loops_in_the_body(listing(converted, A.copy()))
    assert stops
    assert [stop for stop in stops if " of " not in stop] == []


@pytest.mark.slow
@pytest.mark.parametrize("f", TRIANGULAR, ids=name_of)
@pytest.mark.parametrize("is_shared", [False, True])
def test_slopes_through_slices_with_traced_bounds(f, is_shared, monkeypatch):
    if is_shared:
        monkeypatch.setattr(tuning, "LEAST_SHARED_CYCLES", 2)
        monkeypatch.setattr(tuning, "LEAST_TASK_CYCLES", 2)
    converted, direction = un.convert(f), np.cos(A)
    value, gradient = native(un.value_and_grad(lambda a: np.sin(converted(a)).sum()))(A.copy())
    middle, left, right = (np.sin(f(A + h * direction)).sum() for h in (0, -1e-6, 1e-6))
    assert_close([value, (gradient * direction).sum()], [middle, (right - left) / 2e-6], rtol=1e-6)


@pytest.mark.parametrize("f", [dot_products, suffixes, row_updates], ids=name_of)
def test_the_sums_in_a_gradient_run_to_the_real_length(f):
    converted = un.convert(f)
    gradient = un.function(un.grad(lambda a: (converted(a) ** 2).sum()), implementation="graph")
    graph = gradient.trace(A.copy()).graph
    text = str(plan(with_taped_loops(unguard(graph) or graph)))
    stops = re.findall(r" {6}for i\d+ in range\((.*?)\)[,:].*\n(?: +t\d.*\n)*.* = add", text)
    assert stops
    assert [stop for stop in stops if " of " not in stop] == []


def test_positions_in_a_padded_slice_are_checked():
    columns = np.where(np.arange(N) == 19, N, COLUMNS)
    with pytest.raises(IndexError, match=f"index {N} is out of range"):
        native(un.convert(sparse_rows))(A.copy(), columns)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_a_mask_may_have_any_length(dtype):
    def f(x, n):
        lib = un if isinstance(x, un.Tensor) else np
        inside = np.arange(3, 73) <= n
        return (
            lib.where(inside, x, 0).sum(),
            lib.where(inside, x, 99).max(),
            lib.where(inside, x, 0),
        )

    x, compiled = np.arange(70, dtype=dtype) * 2, native(f)
    for n in [-(2**63), 2**63 - 1, *range(76)]:
        assert_equal(compiled(x, un.array(n)), f(x, n))


def window_step(x, start):
    x[start + np.arange(16)] += 1
    return x, x[start - 2 * np.arange(8)]


def test_a_window_may_count_from_the_end_or_straddle_it():
    x, compiled = np.arange(40.0), native(window_step)
    for start in range(-26, 25):
        assert_equal(compiled(un.array(x), un.array(start)), window_step(x.copy(), start))


@pytest.mark.parametrize("start", [25, -27, -41, 2**63 - 3, -(2**63)])
def test_a_window_out_of_range_raises(start):
    with pytest.raises(IndexError, match="out of range for axis 0, which has size 40"):
        native(window_step)(un.zeros(40), un.array(start))


def test_a_window_has_a_stride_and_is_updated_in_one_pass():
    def sweep(x, starts):
        return un.scan(lambda x, start: (window_step(x, start)[0], None), x, starts)[0]

    text = listing(sweep, np.zeros(40), np.arange(20))
    assert re.search(r"range\(16\), \d+ lanes:\n +(b\d+\[b\d+\[0\] \+ i0\]) = \1 \+ 1.0", text)
    assert "copy" not in text.split("body")[1]


def random_place(rng, i, j):
    """Rows and columns of a 4 by 12 block, of which some may repeat."""
    rows, columns = np.arange(4)[:, None], np.arange(12)
    return rng.choice(
        [
            (i + rows, j + columns),
            (slice(2, 6), j + columns),
            (i + rows[:, 0], slice(1, 13)),
            (i - rows, j - columns),
            (slice(None, 4), (j + columns) % N),
            (i + rows, (j + 3 * columns) % N),
            (i + 0 * rows, j + columns),
            (i, j + rows + columns),
            (i + columns, j + rows),
            (slice(2, 6), slice(1, 13)),
            (slice(3, 7), slice(0, 12)),
            (i, slice(1, 13)),
            (slice(1, 13), j),
            (slice(1, 13), i),
            (i, j),
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_updates_that_read_their_own_array(seed):
    def f(a, i, j):
        rng, lib = random.Random(seed), un if isinstance(a, un.Tensor) else np
        a = a * 2
        for _ in range(4):
            target, source = random_place(rng, i, j), random_place(rng, i, j)
            old, other = a[target].copy(), a[source].copy()
            fits = np.broadcast_shapes(old.shape, other.shape) == old.shape
            new = old * 0.5 + (other if fits else other.sum())
            if old.ndim and rng.random() < 0.5:
                new = lib.where(np.arange(12) < j + 4, new, old)
            if rng.random() < 0.7:
                a[target] = new
            elif lib is un:
                a = un.scatter_add(a, target, new)
            else:
                np.add.at(a, target, new)
        return a

    compiled = native(f)
    for i, j in [(0, 0), (3, 4), (5, 5), (-2, -7), (9, 2), (-12, -9)]:
        assert_close(compiled(A, un.array(i), un.array(j)), f(A, i, j), rtol=1e-12, atol=1e-12)


def scaled_covariances(a, scale):
    result = np.zeros_like(a)
    for i in range(N):
        result[i, i:] = a[:, i] @ a[:, i:] / scale
    return np.sin(result).sum()


def test_a_product_stops_at_the_length_though_the_history_is_padded():
    gradient = native(un.grad(un.convert(scaled_covariances), (0, 1)))
    by_a, by_scale = gradient(A, 3.0)
    left, right = (scaled_covariances(A + h * np.cos(A), 3 + h) for h in (-1e-6, 1e-6))
    assert_close((by_a * np.cos(A)).sum() + by_scale, (right - left) / 2e-6, rtol=1e-6)
    graph = gradient.trace(A, np.float64(3)).graph
    text = str(plan(with_taped_loops(unguard(graph) or graph)))
    assert not re.search(r"= add\(.*select\(", text)


def diffusion(a):
    x, y = a.ravel().copy(), np.cos(a.ravel())
    for _ in range(20):
        y[1:-1] = (x[:-2] + x[1:-1] + x[2:]) / 3
        x[1:-1] = (y[:-2] + y[1:-1] + y[2:]) / 3
    return x @ y


def test_a_stencil_takes_one_pass_forwards_and_copies_nothing_backwards():
    gradient = native(un.grad(un.convert(diffusion)))
    left, right = (diffusion(A + h * np.cos(A)) for h in (-1e-6, 1e-6))
    assert_close((gradient(A) * np.cos(A)).sum(), (right - left) / 2e-6, rtol=1e-6)
    forwards = listing(un.convert(diffusion), A)
    repeats = re.findall(r"^ {6,}the loops over .* again", forwards, re.MULTILINE)
    assert len(loops_in_the_body(forwards)) + len(repeats) == 2
    graph = gradient.trace(A).graph
    assert "copy(" not in str(plan(with_taped_loops(unguard(graph) or graph)))


@pytest.mark.parametrize("key", [np.s_[1:-1, 2:], np.s_[:0:-1], np.s_[:, None, 1:], np.s_[...]])
def test_a_constant_may_fill_most_of_an_array(key):
    def f(a):
        b = a * 2
        b[key] = -1.5
        return b + a

    assert_equal(native(f)(A), f(A))


def test_the_gradients_of_strided_slices_share_one_array():
    def loss(x):
        return un.sum((x[::2, ::2] + x[1::2, ::2] * x[::-2, 1::2] + x[::2, ::2]) ** 2)

    x = np.random.default_rng(0).normal(size=(64, 64))
    g, expected = 2 * (2 * x[::2, ::2] + x[1::2, ::2] * x[::-2, 1::2]), np.zeros_like(x)
    expected[::2, ::2] += 2 * g
    expected[1::2, ::2] += g * x[::-2, 1::2]
    expected[::-2, 1::2] += g * x[1::2, ::2]
    gradient = native(un.grad(loss))
    assert_close(gradient(x), expected, rtol=1e-14)
    assert_close(un.grad(loss)(x), expected, rtol=1e-14)
    assert plan(gradient.trace(x).graph).scratch_bytes < x.nbytes


def masked_update_of_what_another_reads(xp, v, w, mask):
    old = v.copy()
    v[...] = xp.where(mask, 2 * old, old)
    w[...] = w + old


def whole_update_of_what_a_masked_one_reads(xp, v, w, mask):
    w[...] = xp.where(mask, w + v, w)
    v[...] = 2 * v


def clearing_what_a_masked_copy_reads(xp, v, w, mask):
    w[...] = xp.where(mask, v, 0)
    v[...] = 7


@pytest.mark.parametrize(
    "update",
    [
        masked_update_of_what_another_reads,
        whole_update_of_what_a_masked_one_reads,
        clearing_what_a_masked_copy_reads,
    ],
)
def test_masks_among_tensors_that_are_replaced_in_their_own_memory(update, monkeypatch):
    monkeypatch.setattr(overwriting, "_LEAST_TOTAL_BYTES", 1)
    size = overwriting._LEAST_TENSOR_BYTES  # So that even the mask is large.

    def step(xp, v, w, length):
        update(xp, v, w, xp.arange(size) < length)

    expected = np.random.default_rng(0).normal(size=(2, size))
    tensors, compiled = [un.asarray(x.copy()) for x in expected], native(partial(step, un))
    for length in (5, 1000, 0):
        compiled(*tensors, np.array(length))
        step(np, *expected, length)
        assert_equal(tensors, expected)
