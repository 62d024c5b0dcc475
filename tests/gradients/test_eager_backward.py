"""The steps of an eager backward pass that run on bare arrays."""

import numpy as np
import pytest

import unified as un
from records import RECORDS
from records.sampling import DIFFERENTIABLE, differentiable_samples, gradients_of
from unified.gradients import eager_backward


@pytest.fixture
def traced_steps(monkeypatch):
    """Has each step traced at its first use, and lists them."""
    made, as_python = [], eager_backward._as_python
    un.clear_caches()
    monkeypatch.setattr(eager_backward, "USES_BEFORE_TRACING", 0)
    monkeypatch.setattr(eager_backward, "_as_python", lambda *x: made.append(x) or as_python(*x))
    return made


@pytest.mark.slow
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_gradient_keeps_its_bits_once_its_steps_are_traced(name, monkeypatch):
    cases, found = differentiable_samples(RECORDS[name])[:2], []
    for uses in (np.inf, 0):
        un.clear_caches()
        monkeypatch.setattr(eager_backward, "USES_BEFORE_TRACING", uses)
        found.append([x.numpy() for x in un.tree.leaves(gradients_of(RECORDS[name], cases))])
    np.testing.assert_equal(*found)


def test_one_step_serves_each_kind_of_operands(traced_steps):
    def f(x, y):
        for _ in range(5):
            x = x * y
        return x.sum()

    for dtype in ("float32", "float64"):
        for y in (np.full(3, 2, dtype), np.array(2, dtype)):
            by_x, by_y = un.grad(f, (0, 1))(np.ones(3, dtype), y)
            assert (by_x.dtype, by_y.dtype, by_y.shape) == (dtype, dtype, y.shape)
            assert (by_x.tolist(), by_y.sum()) == ([32] * 3, 3 * 5 * 16)
    assert 0 < len(traced_steps) <= 6


def test_reads_add_to_totals_beside_large_arrays(traced_steps):
    table = np.arange(30_000.0).reshape(-1, 3)

    def f(x):
        return x[0] * x[0] + x[[1, 1, 2]].sum() + (table @ x).sum() + x[2]

    expected = table.sum(0) + np.array([6, 2, 2])
    np.testing.assert_equal(un.grad(f)(np.array([3.0, 1, 1])).numpy(), expected)
    assert traced_steps


def test_masks_still_keep_nan_out(traced_steps):
    gradient = un.grad(lambda x: un.where(x > 0, un.sqrt(x), 0).sum())
    assert gradient(np.array([4.0, 0, -1])).tolist() == [0.25, 0, 0]
    assert traced_steps


def test_a_context_of_the_users_sees_every_op(traced_steps):
    class Listing(un.EagerContext):
        def create_operation(self, op_type, /, **attrs):
            seen.append(op_type)
            return super().create_operation(op_type, **attrs)

    seen = []
    un.grad(un.sin)(1.0)
    with Listing():
        un.grad(un.sin)(1.0)
    assert "Cos" in seen


def test_numpys_warnings_are_left_as_they_were(traced_steps):
    with np.errstate(all="raise"):
        assert un.grad(un.sqrt)(0.0) == np.inf
        assert np.geterr()["divide"] == "raise"
