"""Indexing, assignment and writes through views, against NumPy."""

import contextlib
import random

import numpy as np
import pytest
from helpers import assert_equal, run

import unified as un
from records.kinds import added_at, assigned

X = np.arange(60.0).reshape(3, 4, 5)
INDICES = [
    np.s_[()],
    np.s_[1, ..., None, ::-2],
    np.s_[[0, 2]],
    np.s_[:, [1, 1, -1]],
    np.s_[[0, 1], :, [2, 3]],
    np.s_[:, [[0], [1]], [2, 3]],
    np.s_[1, :, [2, 3]],
    np.s_[:, 1, [2, 3]],
    np.s_[None, [0, 1], None, [1, 2]],
    np.s_[:, [0], ..., [1]],
    np.s_[X[:, :, 0] > 20],
    np.s_[1:, [True, False, True, False], 1],
    np.s_[True],
    np.s_[:, False],
    np.s_[[]],
    np.s_[np.int32(1), np.array(2)],
]


@pytest.mark.parametrize("index", INDICES)
def test_reading(mode, index):
    assert_equal(run(lambda x: x[index], X), X[index])


@pytest.mark.parametrize("index", INDICES)
def test_writing(mode, index):
    def write(x, values):
        x[index] = values
        return x

    values = -np.arange(X[index].size).reshape(X[index].shape)
    assert_equal(run(write, un.array(X), values), write(X.copy(), values))


def random_index(rng, shape):
    """Any mixture of entries, which now and then is out of range or does not broadcast."""
    entries, sizes = [], list(shape)
    for _ in range(rng.randrange(5)):
        size = sizes[0] if sizes else 1
        kind = rng.choice(["int", "slice", "slice", "array", "array", "mask", "new", "..."])
        if kind == "int":
            entries.append(rng.randint(-size, size))
        elif kind == "slice":
            bounds = [rng.choice([None, rng.randint(-5, 5)]) for _ in range(2)]
            entries.append(slice(*bounds, rng.choice([None, 1, 2, -1, -3])))
        elif kind == "array":
            counts = rng.choice([(1,), (2,), (2,), (3, 1), (1, 2)])
            positions = [rng.randrange(-size, max(size, 1)) for _ in range(np.prod(counts))]
            array = np.reshape(positions, counts)
            entries.append(rng.choice([array, array.tolist(), array.astype(np.int8)]))
        elif kind == "mask":
            covered = sizes[: rng.randrange(3)]
            entries.append(np.random.default_rng(rng.randrange(99)).random(covered) < 0.6)
        else:
            entries.append(None if kind == "new" else ...)
        used = {"mask": np.ndim(entries[-1]), "new": 0, "...": rng.randrange(3)}.get(kind, 1)
        sizes = sizes[used:]
    return tuple(entries)


def random_cases(seeds):
    for seed in seeds:
        rng = random.Random(seed)
        shape = [rng.choice([1, 2, 3, 3, 4, 4]) for _ in range(rng.randrange(5))]
        yield np.arange(np.prod(shape), dtype=float).reshape(shape), random_index(rng, shape)


def uses(x, index, add):
    picked = x[index]
    written = [assigned(x, index, values) for values in (-1 - picked, 0.5)]
    return [picked, *written, add(x, index, picked), add(x, index, 0.5)]


@pytest.mark.slow
def test_random_indices_act_as_in_numpy():
    for x, index in random_cases(range(1500)):
        try:
            picked = x[index]
        except IndexError:
            with pytest.raises(un.errors.IndexingError):
                un.asarray(x)[index]
            continue
        assert_equal(uses(un.asarray(x), index, un.scatter_add), uses(x, index, added_at))
        slope = un.grad(lambda x, index=index: un.sum(x[index] ** 2))(x)
        assert_equal(slope, added_at(np.zeros_like(x), index, 2 * picked))


def test_random_indices_compile(implementation):
    cases = []
    for x, index in random_cases(range(80)):
        with contextlib.suppress(IndexError):
            cases.append((x, index, uses(x, index, added_at)))
    xs, indices, expected = zip(*cases, strict=True)
    found = run(
        lambda xs: [uses(x, i, un.scatter_add) for x, i in zip(xs, indices, strict=True)], xs
    )
    assert_equal(found, expected)


def test_a_traced_mask_beside_slices_can_assign_a_scalar(mode):
    def clear(x, mask):
        x[1:, mask] = -1
        x[..., mask, 2] = -2
        return x

    mask = np.array([True, False, False, True])
    assert_equal(run(clear, un.array(X), mask), clear(X.copy(), mask))


def nested_item(x):
    x[1][2][3] = -1


def each_row(x):
    for row in x:
        row *= 2


def item_in_place(x):
    x[1, 1:] += 5


def siblings(x):
    first, second = x[0], x[1]
    first += 1
    second += first


def view_of_a_changed_parent(x):
    row = x[0]
    x[0, 1] = 100
    row[0] = -1


def reshape_and_transpose(x):
    x.reshape(-1)[7] = -1
    x.T[0, 1] = -2


def reshape_that_copies(x):
    x.T.reshape(-1)[7] = -1


def rearranged(x):
    xp = x.__array_namespace__()
    xp.flip(x, 1)[0, 0] = -1
    xp.ravel(x)[7] = -2
    xp.swapaxes(x, 0, 2)[4, 1] = -3
    xp.split(x, 2, axis=1)[1][2] *= 2
    xp.unstack(x, axis=2)[3][1] = -4
    xp.atleast_3d(x[2])[1] = -5
    xp.reshape(x, -1, copy=False)[9] = -6


def rearranged_copies(x):
    xp = x.__array_namespace__()
    for copy in [
        xp.ravel(x[0, 0, ::2]),
        xp.reshape(x, -1, copy=True),
        xp.roll(x, 0),
        xp.tile(x, 1),
        xp.repeat(x, 1),
        xp.pad(x, 0, "edge"),
        xp.take(x, 1, axis=0),
        xp.meshgrid(x)[0],
        xp.sort(x),
        xp.block(x),
    ]:
        copy[0] = -1


def copies(x):
    x[[0, 1]][0] = -1
    element = x[0, 0, 1]
    element += 1


@pytest.mark.parametrize(
    "write",
    [
        nested_item,
        each_row,
        item_in_place,
        siblings,
        view_of_a_changed_parent,
        reshape_and_transpose,
        reshape_that_copies,
        rearranged,
        rearranged_copies,
        copies,
    ],
)
def test_writes_through_views_act_as_in_numpy(mode, write):
    tensor, expected = un.asarray(X), X.copy()
    write(expected)
    run(write, tensor)
    assert_equal(tensor, expected)


def test_a_traced_integer_makes_a_view_as_a_python_integer_does(mode):
    def write(x, i):
        x[i][0] = -1
        return x

    assert_equal(run(write, un.array(X), np.array(2)), write(X.copy(), 2))


def test_a_view_keeps_its_value_when_the_parent_changes():
    x = un.asarray([1.0, 2])
    view = x[:]
    x[0] = 5
    with pytest.warns(un.errors.StaleViewWarning, match="convert"):
        assert_equal(view, [1, 2])


def test_a_broadcast_is_read_only():
    with pytest.raises(ValueError, match=r"read-only.*x\[i, j\] = v"):
        un.broadcast_to(un.ones(2), (2, 2))[0] = 0


def test_a_diagonal_is_read_only():
    with pytest.raises(ValueError, match=r"read-only.*x\[i, j\] = v"):
        un.diag(un.ones((2, 2)))[0] = 0


def test_a_traced_mask_can_assign_a_scalar_but_not_read(mode):
    def clear(x):
        x[x > 30] = 0
        return x

    assert_equal(run(clear, un.array(X)), clear(X.copy()))
    if mode != "eager":
        with pytest.raises(un.errors.TracingError, match=r"un\.where"):
            run(lambda x: x[x > 30], X)


@pytest.mark.parametrize("position", [7, -4, np.uint64(2**63 + 1)])
def test_an_index_out_of_range_raises_even_if_unused(mode, position):
    with pytest.raises(
        IndexError, match=f"index {position} is out of range for axis 0, which has size 3"
    ):
        run(lambda i: (un.asarray([10, 20, 30])[i], 0)[1], np.array(position))


@pytest.mark.parametrize("index", [1.5, "a", np.s_[..., ...], np.s_[0.5:], np.ones(2, bool)])
def test_malformed_indices(index):
    with pytest.raises(un.errors.IndexingError):
        un.asarray(X)[index]


def test_an_empty_mask_fits_any_axis(mode):
    x, mask = np.ones((2, 3)), np.zeros(0, bool)
    assert un.asarray(x)[mask].shape == x[mask].shape

    def assigned(x):
        x[mask] = 5
        return x

    assert un.function(assigned)(un.array(x)).tolist() == x.tolist()


def test_an_update_at_a_traced_position_of_an_empty_axis_is_an_index_error(mode):
    def f(x, i):
        x[:, i] += 1

    with pytest.raises(un.errors.IndexingError, match="size 0"):
        un.function(f)(un.ones((2, 0, 3)), np.array(0))
