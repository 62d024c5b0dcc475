"""`define_op`, with SciPy's functions as the kernels."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from helpers import assert_close, assert_equal, f32, f64, run

import unified as un
from unified.core.opdef import TABLES

X = f64([0.5, 1.5, 4.0])

bessel = un.define_op(
    "TestBessel", lambda x, order: scipy.special.jv(order, x), lambda x, order: x, elementwise=True
)


@un.register_forward("TestBessel")
@un.register_gradient("TestBessel")
def _bessel(op, g):
    (x,), order = op.inputs, op.attrs["order"]
    return g * (bessel(x, order=order - 1) - bessel(x, order=order + 1)) / 2


def _infer_sorted(x):
    return x, un.TensorSpec(x.shape, un.int64)


sort = un.define_op("TestSort", lambda x: (np.sort(x), np.argsort(np.argsort(x))), _infer_sorted)
un.register_gradient("TestSort")(lambda op, g, _: g[op.outputs[1]])


def test_an_op_with_both_rules_works_under_every_transform(mode):
    def f(x):
        return un.sum(bessel(x, order=1))

    assert_close(run(un.vmap(un.grad(f)), X), scipy.special.jvp(1, X))
    assert_close(run(un.hessian(f), X), np.diag(scipy.special.jvp(1, X, 2)))
    assert un.check_gradients(un.function(f), X, order=2, forward=True)
    assert run(lambda x: bessel(x, order=0), f32([1])).dtype == un.float32


def test_several_outputs_and_a_reverse_rule_alone(mode):
    rows = f64([[3, 1, 2], [1, 3, 2]])
    assert_equal(run(un.vmap(sort), rows), (np.sort(rows), [[2, 0, 1], [0, 2, 1]]))
    assert_equal(run(un.jacobian(lambda x: sort(x)[0]), rows[0]), np.eye(3)[[1, 2, 0]])
    with pytest.raises(un.errors.MissingRuleError, match=r"register_forward\('TestSort'\)"):
        run(lambda x: un.jvp(sort, (x,), (x,)), X)


def test_native_code_says_that_it_calls_back():
    assert un.function(sort, implementation="native").trace(X).host_ops == {"TestSort"}


def test_dead_branches_add_zero(mode):
    def f(x):
        return un.where(x > 0, bessel(x, order=0.5), 0)

    def whole(x):
        return un.where(x[0] > 0, sort(un.log(x))[0][0], 0)

    for way in ("forward", "reverse"):
        slopes = run(un.jacobian(f, mode=way), f64([-1, 1]))
        assert_close(slopes, np.diag([0, scipy.special.jvp(0.5, 1)]))
    assert_equal(run(un.grad(whole), f64([-1, 1])), [0, 0])


class RefusalError(OverflowError):
    pass


def _refuse(x):
    raise RefusalError("not today", 7) from KeyError("cause")


refuse = un.define_op("TestRefuse", _refuse, lambda x: x)


@pytest.mark.parametrize(
    "f",
    [
        refuse,
        lambda x: (refuse(x), x)[1],
        un.vmap(refuse),
        lambda x: un.scan(lambda c, _: (refuse(c), None), x, length=2),
    ],
)
def test_a_kernels_exception_arrives_intact(mode, f):
    with pytest.raises(RefusalError) as caught:
        run(f, X)
    assert caught.value.args == ("not today", 7)
    assert isinstance(caught.value.__cause__, KeyError)
    assert caught.traceback[-1].name == "_refuse"


def test_a_kernel_cannot_change_a_tensor(mode):
    buffer = np.zeros(3)

    def into_buffer(x):
        buffer[:] = x
        return buffer

    stash = un.define_op("TestStash", into_buffer, lambda x: x, replace=True)
    assert_equal(run(lambda x: (stash(x), stash(-x)), X), (X, -X))
    spoil = un.define_op("TestSpoil", lambda x: x.fill(0), lambda x: x, replace=True)
    with pytest.raises(ValueError, match="read-only"):
        run(spoil, X)


def test_attributes_are_told_apart_exactly(mode):
    times = un.define_op("TestTimes", lambda x, by: x * by, lambda x, by: x, replace=True)
    by = np.ones(3)

    def f(x):
        first = times(x, by=by)
        return first, 1 / times(x, by=0.0), 1 / times(x, by=-0.0)

    assert_equal(run(f, X), (X, [np.inf] * 3, [-np.inf] * 3))
    with pytest.raises(ValueError, match="pass it by position"):
        run(lambda x: times(x, by=x), X)


@pytest.mark.parametrize(
    ("kernel", "infer", "message"),
    [
        (np.sum, lambda x: x, r"gave shape \(\), but its shape rule says float64\[3\]"),
        (lambda x: None, lambda x: x, "gave None"),
        (np.sin, lambda x: un.TensorSpec(x.shape, un.int64), "gave float64"),
        (np.sin, lambda x: x.shape, "should give a TensorSpec"),
        (np.sin, lambda x: (x, x), "tuple of 2 arrays"),
    ],
)
def test_a_kernel_is_held_to_its_shape_rule(mode, kernel, infer, message):
    with pytest.raises(un.errors.UnifiedError, match=message):
        run(un.define_op("TestMisfit", kernel, infer, replace=True), X)


def test_names_and_rules_are_not_replaced_by_accident():
    for name, options in (("TestSort", {}), ("Add", {"replace": True})):
        with pytest.raises(un.errors.RegistrationError, match=name):
            un.define_op(name, np.sin, lambda x: x, **options)
    for name in ("TestBessel", "Exp"):
        with pytest.raises(un.errors.RegistrationError, match=name):
            un.register_forward(name)(_bessel)


def test_the_checker_names_a_wrong_forward_rule(mode):
    expm = un.define_op("TestExpm", scipy.linalg.expm, lambda x: x, replace=True)
    frechet = un.define_op(
        "TestFrechet", lambda a, e: scipy.linalg.expm_frechet(a, e)[1], lambda a, e: a, replace=True
    )
    un.register_gradient("TestExpm", replace=True)(lambda op, g: frechet(op.inputs[0].T, g))
    un.register_forward("TestExpm", replace=True)(lambda op, t: op.outputs[0] @ t)
    f, a = un.function(lambda a: un.sum(un.sin(expm(a)))), f64([[0.1, 0.5], [-0.3, 0.2]])
    assert un.check_gradients(f, a)
    report = un.check_gradients(f, a, forward=True)
    assert (report.status, report.culprit.name) == ("fail", "TestExpm")
    assert "forward-mode" in report.culprit.fault


def test_redefining_an_op_drops_its_rules():
    un.define_op("TestRedefined", np.sin, lambda x: x)
    un.register_gradient("TestRedefined")(lambda op, g: g * un.cos(op.inputs[0]))
    un.register_forward("TestRedefined")(lambda op, t: t * un.cos(op.inputs[0]))
    with pytest.raises(un.errors.RegistrationError, match="replace=True"):
        un.define_op("TestRedefined", np.exp, lambda x: x)
    exp = un.define_op("TestRedefined", np.exp, lambda x: x, replace=True)
    for mode in ("forward", "reverse"):
        with pytest.raises(un.errors.MissingRuleError):
            un.jacobian(exp, mode=mode)(1.0)


def test_a_forward_rule_of_the_wrong_shape_is_refused():
    double = un.define_op("TestSummedTangent", lambda x: 2 * x, lambda x: x)
    un.register_forward("TestSummedTangent")(lambda op, t: un.sum(2 * t))
    with pytest.raises(un.errors.GradientError, match=r"gave shape \(\)"):
        un.jvp(double, (np.ones(2),), (np.ones(2),))


def test_an_elementwise_shape_rule_sees_broadcast_operands():
    hypot = un.define_op("TestHypot", np.hypot, lambda a, b: a, elementwise=True)
    assert un.vmap(hypot, (None, 0))(np.full(2, 3.0), np.full((1, 2), 4.0)).tolist() == [[5, 5]]


@pytest.fixture
def users_erf():
    yield un.define_op("Erf", lambda x: 3 * x, lambda x: x, elementwise=True)
    for table in TABLES:
        table.pop("user:Erf", None)


def test_an_op_may_share_its_name_with_an_internal_one(mode, users_erf):
    def both(x):
        return users_erf(x) + un.special.erf(x)

    with pytest.raises(un.errors.MissingRuleError, match=r"^Erf has no gradient rule"):
        run(un.grad(both), 0.0)
    rule = un.register_forward("Erf")(un.register_gradient("Erf")(lambda op, v: 3 * v))
    assert un.GradientRegistry.default().lookup("Erf") is rule
    slope = 3 + 2 / np.sqrt(np.pi)
    np.testing.assert_allclose(run(un.grad(both), 0.0), slope)
    np.testing.assert_allclose(run(lambda x: un.jvp(both, (x,), (1.0,))[1], 0.0), slope)
    for taken in ("Erf", "Add"):
        with pytest.raises(un.errors.RegistrationError, match="already exists"):
            un.define_op(taken, np.sin, lambda x: x)


def test_a_wrong_rule_is_blamed_under_the_name_that_the_user_gave(users_erf):
    for wrong in (lambda op, g: (g, g), lambda op, g: un.ones(5)):
        un.register_gradient("Erf", replace=True)(wrong)
        with pytest.raises(un.errors.GradientError, match=r"^the gradient rule of Erf ") as caught:
            un.grad(lambda x: users_erf(x).sum())(X)
        assert "user:" not in str(caught.value)
    un.register_gradient("Erf", replace=True)(lambda op, g: g)
    assert un.check_gradients(users_erf, X).culprit.name == "Erf"
