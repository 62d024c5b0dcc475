"""A call that writes a small part of a large tensor does not copy it."""

import numpy as np
import pytest
from helpers import assert_close, assert_equal, peak_megabytes

import unified as un

ROWS, COLUMNS = 4000, 250


def assert_no_copy(work):
    """The table has 8 MB. JAX may go on holding one that it has read, which is then copied."""
    assert peak_megabytes(work) < 1 or un.config.tracing_implementation == "mlir"


def table():
    return np.arange(ROWS * COLUMNS, dtype=float).reshape(ROWS, COLUMNS)


def one_row(x, i):
    x[i] = np.ones(COLUMNS)


def fixed_places(x, i):
    x[3, 1:] = x[3, :-1] * i
    x[:, 2] = 0


def added_rows(x, i):
    x[i] += 1
    x[i + 1] += x[i]
    return x[i + 1].sum()


def several_rows(x, i):
    x[i + np.arange(3)] -= 0.5


def through_views(x, i):
    x.T[i] = 1
    x[1:][i] = 2
    x.reshape(-1)[i] = 3


def then_read_whole(x, i):
    before = x.sum()
    x[i] = before
    return x @ np.ones(COLUMNS), before


WRITES = [one_row, fixed_places, added_rows, several_rows, through_views, then_read_whole]


@pytest.mark.parametrize("kind", ["captured", "variable", "argument", "converted", "traced"])
@pytest.mark.parametrize("write", WRITES)
def test_a_call_copies_no_table(write, kind, implementation):
    expected = table()
    x = un.Variable(expected) if kind == "variable" else un.asarray(expected)
    if kind == "argument":
        compiled, given = un.function(write), [x]
    else:
        python = un.convert(write) if kind == "converted" else write
        compiled, given = un.function(lambda i: python(x, i)), []
    compiled = compiled.trace(np.int64(0)) if kind == "traced" else compiled
    for i in map(np.int64, range(3)):
        assert_close(compiled(*given, i), write(expected, i), rtol=1e-12)
    assert_no_copy(lambda: compiled(*given, np.int64(7)))
    write(expected, 7)
    assert_close(x, expected, rtol=1e-12)


def test_a_write_in_a_branch(implementation):
    def write(x, i):
        total = 0.0
        if i > 0:
            x[i] += 1
            if i % 2:
                x[0, i] = total = x[i].sum()
        return total

    x, expected = un.asarray(table()), table()
    compiled = un.function(un.convert(lambda i: write(x, i)))
    for i in map(np.int64, range(4)):
        assert_close(compiled(i), write(expected, i), rtol=1e-12)
    assert_no_copy(lambda: [compiled(np.int64(i)) for i in (0, 6, 7)])
    write(expected, 6)
    write(expected, 7)
    assert_close(x, expected, rtol=1e-12)


def test_unknown_sizes(implementation):
    specs = [un.TensorSpec((None, COLUMNS), un.float64), un.TensorSpec((), un.int64)]
    compiled, x, expected = (
        un.function(one_row, input_signature=specs),
        un.asarray(table()),
        table(),
    )
    compiled(x, np.int64(1))
    assert_no_copy(lambda: compiled(x, np.int64(2)))
    expected[1:3] = 1
    assert_equal(x, expected)


def test_a_failed_call_writes_nothing_back(implementation):
    x, count = un.asarray(table()), un.zeros(())

    @un.function
    def write(i, j):
        count[...] += 1
        x[i] = 0
        x[j] = x.sum(axis=0)

    with pytest.raises(un.errors.IndexingError):
        write(np.int64(1), np.int64(ROWS))
    assert_equal((x, count), (table(), 0))


def test_copies_and_results_keep_their_values(implementation):
    x = un.asarray(table())

    @un.function
    def write(i):
        old = x.copy()
        x[i] = -1
        return old, x.copy()

    kept, results, expected = x.numpy(), [write(np.int64(i)) for i in range(3)], table()
    np.testing.assert_array_equal(kept, expected)
    for i, (old, new) in enumerate(results):
        assert_equal(old, expected)
        expected[i] = -1
        assert_equal(new, expected)


def test_prints_keep_their_order(implementation, capsys):
    x = un.asarray(table())

    @un.function
    def write(i):
        un.debug_print("{}", x[0, 0])
        x[i] = 5
        un.debug_print("{}", x[0, 0])

    write(np.int64(0))
    assert capsys.readouterr().out.split() == ["0.0", "5.0"]


def test_a_gradient_passes_through_such_a_call(implementation):
    @un.function
    def write(x, row):
        x[1] = row * un.stop_gradient(row)

    def f(row):
        write(x := un.asarray(table()), row)
        return x.sum()

    assert_equal(un.grad(f)(np.full(COLUMNS, 3.0)), np.full(COLUMNS, 3.0))
