"""Series and data frames give what pandas gives, or a warning. Any other warning fails a test."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, assert_equal, run, run_python

import unified as un
from unified.errors import (
    AlignmentWarning,
    DTypeError,
    MissingValueWarning,
    PandasDefaultWarning,
    UnknownNameError,
)

X = pd.Series([1.0, 2.0, 4.0, 3.0], index=[10, 11, 12, 13])
Y = pd.Series([2.0, 1.0, 5.0, 7.0], index=X.index.copy())
SHUFFLED = Y.iloc[[2, 0, 3, 1]]
GAPPY = Y.where(Y.index != 10)
FRAME = pd.DataFrame(
    {
        "x": X,
        "n": [1, 2, 3, 4],
        "flag": [True, False, True, True],
        "small": X.astype(np.float32),
        "count": pd.array([5, 6, 7, 8], "Int32"),
        "maybe": pd.array([True, False, False, True], "boolean"),
    }
)
W = np.arange(1.0, 7.0)

WAYS = {
    "captured": lambda f, *data: run(un.value_and_grad(lambda b: f(b, *data)), 2.0),
    "passed": lambda f, *data: run(un.value_and_grad(f), 2.0, *data),
    "inner": lambda f, *data: un.value_and_grad(un.function(f))(2.0, *data),
    "nested": lambda f, *data: run(un.value_and_grad(un.function(f)), 2.0, *data),
    "forward": lambda f, *data: run(lambda *d: un.jvp(lambda b: f(b, *d), (2.0,), (1.0,)), *data),
}


@pytest.fixture(params=WAYS)
def way(request, mode):
    return WAYS[request.param]


def assert_as_in_pandas(way, f, *data):
    value, slope = way(f, *data)
    assert_close(value, f(2.0, *data))
    assert_close(slope, (f(2.0 + 1e-5, *data) - f(2.0 - 1e-5, *data)) / 2e-5, atol=1e-7)


BY_LABEL = {
    "product": lambda b, x, y: np.sum(b * x * y),
    "reflected": lambda b, x, y: (y - np.exp(x * b / 9)).mean(),
    "ufunc": lambda b, x, y: np.sum(np.maximum(b * x + 0.5, y)),
    "fmax": lambda b, x, y: np.sum(np.fmax(b * x + 0.5, y)),
    "both scaled": lambda b, x, y: np.sum(b * x + y / b),
    "matmul": lambda b, x, y: (b * x) @ y,
    "dot method": lambda b, x, y: (b * x).dot(y),
    "slices": lambda b, x, y: np.sum((b * x)[1:] * y[1:]),
    "cumulative": lambda b, x, y: np.sum(np.cumsum(b * x) * y),
    "clipped": lambda b, x, y: np.sum(np.clip(b * x, 0, 5) * y),
    "rounded": lambda b, x, y: np.sum((x + 0.04 + 0 * b).round(1) * y * b),
    "argsort": lambda b, x, y: np.sum(np.argsort(b * x) * y * b),
    "flipped": lambda b, x, y: np.sum(np.flip(b * x) * y[::-1]),
    "repeated": lambda b, x, y: np.sum(np.repeat(b * x, 2) * np.repeat(b * y, 2)),
    "centred": lambda b, x, y: np.std((b * x - np.mean(b * x)) * y),
}
BY_POSITION = {
    "to_numpy": lambda b, x, y: np.sum(b * x * y.to_numpy()),
    "values": lambda b, x, y: np.sum(b * x.values * y),
    "dot": lambda b, x, y: np.dot(b * x, y),
    "average": lambda b, x, y: np.average(b * x, weights=y),
    "where": lambda b, x, y: np.sum(np.where(x > 1, b * x, 0) * y),
    "diff": lambda b, x, y: np.sum(np.diff(b * x) * y[1:]),
    "sorted": lambda b, x, y: np.sum(np.sort(b * x) * y),
    "apart": lambda b, x, y: np.sum(b * x) * np.mean(b * y),
    "joined": lambda b, x, y: np.sum(np.concatenate([b * x, b * y]) ** 2),
}
SKIPPING = {
    "mean": lambda b, x, y: np.mean((b * x - y) ** 2),
    "method": lambda b, x, y: abs(b * y).sum(),
    "max": lambda b, x, y: np.max(b * y),
    "var": lambda b, x, y: np.var(b * x - y),
    "cumsum": lambda b, x, y: np.nansum(np.cumsum(b * y)),
    "slice": lambda b, x, y: np.sum((b * y)[:2]),
    "rounded": lambda b, x, y: b * np.sum(np.round(y + 0 * b, 1)),
    "flipped": lambda b, x, y: np.sum(np.flip(b * y)[2:]),
}
NOT_SKIPPING = {
    "nansum": lambda b, x, y: np.nansum((b * x - y) ** 2),
    "nanmean": lambda b, x, y: np.nanmean((b * x - y) ** 2),
    "where": lambda b, x, y: np.sum(np.where(np.isnan(y), 0, (b * x - y) ** 2)),
    "nan_to_num": lambda b, x, y: np.sum(np.nan_to_num(b * x - y)),
    "fmax": lambda b, x, y: np.sum(np.fmax(b * x + 0.5, y)),
    "sliced off": lambda b, x, y: np.mean((b * x - y)[1:]),
    "compared": lambda b, x, y: b * np.sum(b * y > 3),
    "unused": lambda b, x, y: np.sum(b * x),
}


@pytest.mark.parametrize("name", BY_LABEL)
def test_different_labels_warn(way, name):
    assert_as_in_pandas(way, BY_LABEL[name], X, Y)
    with pytest.warns(AlignmentWarning):
        way(BY_LABEL[name], X, SHUFFLED)


@pytest.mark.parametrize("name", BY_POSITION)
def test_what_pandas_pairs_by_position_does_not_warn(way, name):
    assert_as_in_pandas(way, BY_POSITION[name], X, SHUFFLED)


@pytest.mark.parametrize("name", SKIPPING)
def test_reducing_missing_values_warns(way, name):
    assert_as_in_pandas(way, SKIPPING[name], X, Y)
    with pytest.warns(MissingValueWarning):
        way(SKIPPING[name], X, GAPPY)


@pytest.mark.parametrize("name", NOT_SKIPPING)
def test_missing_values_that_are_seen_to_do_not_warn(way, name):
    assert_as_in_pandas(way, NOT_SKIPPING[name], X, GAPPY)


def test_explicit_conversions_do_not_warn(way):
    value, _ = way(lambda b, x, y: un.sum(b * un.asarray(x) * y), X, SHUFFLED)
    assert_close(value, np.sum(2 * X.to_numpy() * SHUFFLED))
    assert np.isnan(way(lambda b, y: un.sum(un.asarray(b * y)), GAPPY)[0].item())


def test_our_own_functions_slice_by_position(way):
    value, _ = way(lambda b, x: un.sum(un.diff(b * x)) + un.var(b * x), X)
    assert_close(value, np.sum(np.diff(2 * X)) + np.var(2 * X))


def test_an_integer_that_may_be_a_label_warns(way):
    assert_as_in_pandas(way, lambda b, x: (b * x)[1], X.reset_index(drop=True))
    with pytest.warns(AlignmentWarning, match="position"):
        way(lambda b, x: (b * x)[1], X.reset_index(drop=True)[::-1])


def test_the_spread_of_a_series_has_another_default(way):
    assert_as_in_pandas(way, lambda b, x: (b * x).std(ddof=1) + np.var(b * x), X)
    with pytest.warns(PandasDefaultWarning, match="ddof=1"):
        way(lambda b, x: (b * x).std(), X)


def test_a_mask_takes_missing_values_out_or_leaves_them_in(mode):
    present, large = GAPPY.notna(), X < 4
    assert_as_in_pandas(WAYS["captured"], lambda b: np.mean((b * X - GAPPY)[present] * Y[present]))
    with pytest.warns(MissingValueWarning):
        run(lambda b: np.mean((b * X - GAPPY)[large]), 2.0)


def test_each_call_is_checked_without_tracing_again(implementation):
    f = un.function(lambda b, x, y: np.sum(b * x * y) + np.sum(x * Y))
    for _ in range(3):
        f(2.0, X, Y)
    with pytest.warns(AlignmentWarning, match=r"np.sum\(b \* x \* y\)"):
        f(2.0, X, SHUFFLED)
    with pytest.warns(AlignmentWarning):
        f(2.0, SHUFFLED, SHUFFLED)
    with pytest.warns(MissingValueWarning):
        f(2.0, X, GAPPY)
    assert_close(f(2.0, X + 1, Y), 3 * np.sum((X + 1) * Y))
    assert f.trace_count == 1


def test_labels_pass_into_and_out_of_a_function(mode):
    scale, total = un.function(lambda b, x: b * x), un.function(lambda x, y: np.sum(x * y))
    captured = un.function(lambda b: b * X)
    for _ in range(3):
        assert_close(total(un.asarray(X), un.asarray(Y)), np.sum(X * Y))
        assert_close(total(scale(2.0, X), scale(1.0, Y)), np.sum(2 * X * Y))
        with pytest.warns(AlignmentWarning):
            total(scale(2.0, X), scale(1.0, SHUFFLED))
        with pytest.warns(AlignmentWarning):
            captured(2.0) * SHUFFLED
        with pytest.warns(MissingValueWarning):
            scale(2.0, GAPPY).mean()


def test_labels_reach_loops_and_lanes(mode):
    def looped(b, x, y):
        return un.scan(lambda c, _: (c + np.sum(b * x * y), None), 0.0, np.ones(2))[0]

    assert_close(run(looped, 2.0, X, Y), 4 * np.sum(X * Y))
    with pytest.warns(AlignmentWarning):
        run(looped, 2.0, X, SHUFFLED)
    with pytest.warns(AlignmentWarning):
        run(un.vmap(lambda b: np.sum(b * X * SHUFFLED)), np.ones(3))
    assert_close(run(un.vmap(un.multiply), X, SHUFFLED), X.to_numpy() * SHUFFLED.to_numpy())


# Data frames


def test_a_frame_of_numbers_and_booleans_is_a_matrix(mode):
    matrix = FRAME.astype(float).to_numpy()
    assert_equal(un.asarray(FRAME), matrix)
    assert_equal(un.asarray(FRAME, un.float32), matrix.astype(np.float32))
    assert_close(run(lambda w: w @ FRAME.T, W), matrix @ W)
    assert_close(
        run(lambda d: (d @ W, d[:, 0], d[0], d.T, d.to_numpy(), d.values, d.dot(W)), FRAME),
        (matrix @ W, matrix[:, 0], matrix[0], matrix.T, matrix, matrix, matrix @ W),
    )


def test_nullable_columns_have_nan_for_what_is_missing():
    frame = pd.DataFrame({"n": pd.array([1, None], "Int64"), "b": pd.array([None, True])})
    np.testing.assert_array_equal(un.asarray(frame), [[1, np.nan], [np.nan, 1]])
    np.testing.assert_array_equal(un.asarray(frame["b"]), [np.nan, 1])


def test_columns_keep_their_dtypes(mode):
    frame = FRAME.assign(id=2**60 + np.arange(4))
    columns = run(lambda d: {name: d[name] for name in d.columns}, frame)
    for name, column in columns.items():
        np.testing.assert_array_equal(column, frame[name].to_numpy(), strict=True)
    assert run(lambda d: d[["id", "n"]].id, frame).tolist() == frame.id.tolist()


def test_columns_by_attribute_and_by_list(way):
    def f(b, d):
        both = d[["n", "x"]]
        picked = d[[name for name in d.columns if name in both]][1:]
        return np.sum(b * d.x * ~d.flag + both @ (b * W[:2]) * both["n"].values) + picked.n.sum()

    assert_as_in_pandas(way, f, FRAME)


def test_new_values_and_labels_do_not_retrace(implementation):
    f = un.function(lambda d: np.sum(d["x"] * d.n))
    for frame in (FRAME, FRAME.assign(x=Y), FRAME.iloc[::-1], FRAME.assign(small=FRAME.small * 2)):
        assert_close(f(frame), np.sum(frame.x * frame.n))
    assert f.trace_count == 1
    assert_close(f(FRAME[["n", "x"]]), np.sum(FRAME.x * FRAME.n))


def test_only_the_columns_that_are_used_count_as_missing(way):
    frame = FRAME.assign(y=GAPPY)
    assert_as_in_pandas(way, lambda b, d: np.mean(b * d.x), frame)
    with pytest.warns(MissingValueWarning):
        way(lambda b, d: np.mean(b * d.x - d.y), frame)
    with pytest.warns(MissingValueWarning):
        way(lambda b, d: np.mean(d[["x", "y"]] @ (b * W[:2])), frame)


def test_the_labels_of_frames_are_compared(way):
    frame, weights = FRAME[["x", "n"]], pd.Series({"x": 1.0, "n": 3.0})
    for f in (
        lambda b, d, w, y: np.sum((d @ (b * w) - y) ** 2),
        lambda b, d, w, y: np.sum(np.sum(b * d * w, axis=1) * y),
    ):
        assert_as_in_pandas(way, f, frame, weights, Y)
        for data in ((weights[::-1], Y), (weights, SHUFFLED)):
            with pytest.warns(AlignmentWarning):
                way(f, frame, *data)


def test_what_means_one_thing_for_a_frame_and_another_for_a_matrix_warns(mode):
    matrix = np.arange(6.0).reshape(3, 2)
    with pytest.warns(AlignmentWarning, match="picks a row"):
        assert_equal(run(lambda d: d[0], pd.DataFrame(matrix)), matrix[0])
    with pytest.warns(PandasDefaultWarning, match="column by column"):
        assert_close(run(lambda d: d.mean(), pd.DataFrame(matrix)), matrix.mean())
    assert_close(run(lambda d: d.mean(axis=0), pd.DataFrame(matrix)), matrix.mean(0))
    with pytest.warns(PandasDefaultWarning, match="takes its rows"):
        assert_equal(run(lambda d: sum(1 for _ in d), pd.DataFrame(matrix)), len(matrix))


@pytest.mark.parametrize(
    "column", [list("abcd"), pd.date_range("2020", periods=4), pd.Categorical(list("abab"))]
)
def test_a_column_that_holds_no_numbers_is_named(mode, column):
    frame = FRAME.assign(town=column)
    for use in (un.asarray, un.function(lambda d: d.x), lambda d: un.ones(4) * d.town):
        with pytest.raises(DTypeError, match="column 'town'"):
            use(frame)


def test_an_unknown_column_is_named(mode):
    with pytest.raises(UnknownNameError, match="no column 'z'"):
        run(lambda d: d["z"], FRAME)
    with pytest.raises(AttributeError, match="no 'z'"):
        run(lambda d: d.z, FRAME)


def test_a_frame_fits_an_input_signature_of_unknown_length(mode):
    f = un.function(lambda d: np.mean(d.x * d.n), input_signature=[un.TensorSpec((None, 6), float)])
    for frame in (FRAME, FRAME[:1], FRAME[1:]):
        assert_close(f(frame), np.mean(frame.x * frame.n))
    with pytest.warns(MissingValueWarning):
        f(FRAME.assign(x=GAPPY))
    assert f.trace_count <= 1


def test_a_trace_of_a_frame_is_saved(implementation):
    file = io.BytesIO()
    un.function(lambda d: d.x * d.flag).trace(FRAME).save(file)
    file.seek(0)
    assert_close(un.load(file)(FRAME), (FRAME.x * FRAME.flag).to_numpy())


# Products


def test_a_frame_or_a_series_on_the_left_of_a_product(mode):
    matrix = FRAME.astype(float).to_numpy()
    assert_close(run(un.grad(lambda w: np.sum(FRAME @ w)), W), matrix.sum(0))
    assert_close(run(un.grad(lambda w: np.sum(FRAME.dot(w))), W), matrix.sum(0))
    assert_close(run(un.grad(lambda w: X @ w), np.ones(4)), X.to_numpy())
    assert_close(run(un.vmap(lambda w: FRAME @ w), np.eye(6)), matrix.T)
    assert_close(run(lambda w: FRAME @ w, W), matrix @ W)
    v = un.Variable(W)
    with un.Tape() as tape:
        total = np.sum(FRAME @ v)
    assert_close(tape.gradient(total, v), matrix.sum(0))


def test_a_product_with_a_plain_tensor_is_pandas_own():
    frame = FRAME[["x", "n"]]
    with un.Tape():
        pd.testing.assert_series_equal(frame @ un.asarray(W[:2]), frame @ W[:2])


def test_pandas_may_be_imported_late_and_never_by_us():
    source = """
import sys, unified as un
un.function(un.grad(lambda x: x * x))(1.0)
assert "pandas" not in sys.modules
import pandas as pd
frame = pd.DataFrame({"x": [1.0, 2.0]})
f = un.function(lambda w: (frame @ w).sum())
print(f(un.ones(1)), f(un.ones(1)), f.trace_count)
"""
    assert run_python(source) == "3.0 3.0 1"
