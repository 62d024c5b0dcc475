"""Fetching and feeding named values."""

import numpy as np
import pytest
from helpers import assert_close, assert_equal

import unified as un

W, X = np.arange(6.0).reshape(2, 3) / 9, np.array([[1.0, 2.0], [0.0, -1.0]])
HIDDEN = np.tanh(X @ W)


def model(parameters, x, labels):
    hidden = un.named(un.tanh(x @ parameters["w"]), "hidden")
    scores = un.named(hidden * parameters["scale"], "scores")
    return {"loss": un.sum(scores[un.arange(2), labels])}


@pytest.fixture
def traced(implementation):
    return un.function(model).trace({"w": W, "scale": 2.0}, X, np.array([0, 1]))


def test_fetches_come_in_the_containers_that_name_them(traced):
    arguments = {"w": W, "scale": 3.0}, X, np.array([0, 1])
    assert_close(traced.run(*arguments, fetches=["scores", "hidden"]), [3 * HIDDEN, HIDDEN])
    assert_close(traced.run(*arguments, fetches={"h": "hidden"}), {"h": HIDDEN})
    assert_close(traced.run(*arguments), {"loss": 3 * (HIDDEN[0, 0] + HIDDEN[1, 1])})


def test_only_the_nodes_needed_run(traced):
    assert_close(traced.run({"w": W, "scale": 3.0}, X, np.array([0, 99]), fetches="hidden"), HIDDEN)
    assert_close(traced.run({"w": W, "scale": None}, X, None, fetches="hidden"), HIDDEN)


def test_a_whole_run_makes_the_checks_that_a_call_does(implementation):
    def row(i):
        return np.unravel_index(i, (2, 3))[0]

    inside, outside = np.array([4]), np.array([9])
    traced = un.function(row).trace(inside)
    assert_equal(traced.run(inside), row(inside))
    for run in (row, traced.run):
        with pytest.raises(ValueError, match="out of"):
            run(outside)


def test_a_fetched_value_keeps_the_checks_that_it_rests_on(implementation):
    def rows(i, j):
        unrelated = np.unravel_index(j, (2, 3))[0]
        return un.named(np.unravel_index(i, (2, 3))[0], "row") + unrelated

    inside, outside = np.array([4]), np.array([9])
    traced = un.function(rows).trace(inside, inside)
    assert_equal(traced.run(inside, outside, fetches="row"), np.array([1]))
    with pytest.raises(ValueError, match="out of"):
        traced.run(outside, None, fetches="row")


def test_a_fed_value_stands_in_for_what_makes_it(traced):
    ones = np.ones((2, 3))
    assert_equal(traced.run(None, None, [0, 1], feeds={"scores": ones}), {"loss": 2})
    assert_equal(traced.run(fetches="hidden", feeds={"hidden": ones}), ones)

    def from_hidden(hidden):
        return traced.run({"w": None, "scale": 5.0}, None, [2, 2], feeds={"hidden": hidden})["loss"]

    assert_equal(un.grad(from_hidden)(ones), [[0, 0, 5], [0, 0, 5]])


def test_variables_are_read_and_written_back_only_by_a_whole_run(implementation):
    count = un.Variable(0.0)
    step = un.function(lambda x: count.assign_add(un.named(count + x, "step"))).trace(1.0)
    assert_equal([step.run(2.0, fetches="step"), count], [2, 0])
    step.run(feeds={"step": 7.0})
    assert_equal([step.run(1.0, fetches="step"), count], [8, 7])


def test_unknown_sizes_and_saved_files(implementation, tmp_path):
    f = un.function(lambda x: un.mean(un.named(un.tanh(x @ W), "hidden"), axis=0))
    f.trace(un.TensorSpec((None, 2))).save(tmp_path / "f")
    loaded = un.load(tmp_path / "f")
    assert_close(loaded.run(X[:1], fetches="hidden"), HIDDEN[:1])
    assert_equal(loaded.run(feeds={"hidden": np.ones((5, 3))}), [1, 1, 1])


def test_a_function_made_through_the_interfaces(implementation):
    with un.create_tracing_context("f") as context:
        x = un.Tensor(context.add_parameter(un.float64, ()))
        function = context.finalize([un.named(x + 1, "next") * 2])
    assert_equal([function.run(1.0, fetches="next"), function.run(feeds={"next": 4})], [2, [8]])


def test_a_name_is_not_repeated_by_a_backward_pass():
    f = un.grad(un.checkpoint(lambda x: un.sin(un.named(x * x, "square"))))
    with pytest.raises(ValueError, match="inside a loop, branch or checkpoint"):
        un.function(f).trace(1.0).run(1.0, fetches="square")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fetches": "hiden"}, "the names are: 'hidden', 'scores'"),
        ({"fetches": [3]}, "is named 3"),
        ({"fetches": "hidden"}, r"needs tensor 0 \(float64\[2,3\]\)"),
        ({"fetches": "hidden", "feeds": {"hidden": X}}, r"fed to 'hidden' should have shape"),
        ({"feeds": ["hidden"]}, "feeds is a dict"),
    ],
)
def test_bad_input(traced, options, message):
    with pytest.raises(ValueError, match=message):
        traced.run(**options)


def test_a_name_that_is_used_twice_is_refused():
    twice = un.function(lambda x: un.named(un.named(x, "a") + 1, "a")).trace(1.0)
    with pytest.raises(ValueError, match="2 values"):
        twice.run(1.0, fetches="a")


def test_a_feed_reaches_every_use_of_the_value(implementation):
    def marked_in_passing(x):
        h = x * 2
        un.named(h, "h")
        return h + 1

    both = un.function(un.value_and_grad(lambda x: un.named(un.exp(x), "h") ** 2)).trace(1.0)
    assert_equal(un.function(marked_in_passing).trace(1.0).run(feeds={"h": 100.0}), 101)
    assert_equal(both.run(0.0, feeds={"h": 3.0}), (9, 18))


def test_a_size_that_no_argument_gives():
    f = un.function(lambda x: un.named(un.named(x[1:] * 2, "d").mean(), "o"))
    traced = f.trace(un.TensorSpec(("n",)))
    assert_equal(traced.run(np.ones(3), fetches="o", feeds={"d": [1.0, 2.0]}), 1.5)
    with pytest.raises(ValueError, match="unknown size n"):
        traced.run(fetches="o", feeds={"d": [1.0, 2.0]})
