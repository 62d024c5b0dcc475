"""The optimisers, SciPy's fitting and the root finders."""

import copy
import math
import pickle

import numpy as np
import pytest
import scipy.optimize
from helpers import assert_close, assert_equal, f32, run

import unified as un
from unified.errors import ConvergenceError
from unified.optimize import SGD, Adam, brentq, clip_by_global_norm, least_squares, minimize, root

START = np.array([1.0, -2.0, 0.5])


def quartic(params):
    return un.sum(params["w"] ** 4) + params["b"][0] ** 4


def nested(x):
    return {"w": x[:2], "b": (x[2],)}


def sgd_by_hand(steps, rate, momentum=0.0, nesterov=False, weight_decay=0.0, max_norm=np.inf):
    x, velocity = START, 0
    for i in range(steps):
        g = 4 * x**3
        g = g * min(1, max_norm / np.linalg.norm(g)) + weight_decay * x
        velocity = momentum * velocity + g
        x = x - rate(i) * (g + momentum * velocity if nesterov else velocity)
    return x


def adam_by_hand(steps, rate, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0, max_norm=np.inf):
    x, m, v = START, 0, 0
    for i in range(steps):
        g = 4 * x**3
        g = g * min(1, max_norm / np.linalg.norm(g))
        m, v = betas[0] * m + (1 - betas[0]) * g, betas[1] * v + (1 - betas[1]) * g * g
        change = m / (1 - betas[0] ** (i + 1)) / (np.sqrt(v / (1 - betas[1] ** (i + 1))) + eps)
        x = x - rate(i) * (change + weight_decay * x)
    return x


def descend(optimizer):
    return optimizer.step(un.grad(quartic)(optimizer.params))


@pytest.mark.parametrize(
    ("kind", "by_hand", "options"),
    [
        (SGD, sgd_by_hand, {}),
        (SGD, sgd_by_hand, {"momentum": 0.9, "weight_decay": 0.1}),
        (SGD, sgd_by_hand, {"momentum": 0.5, "nesterov": True, "max_norm": 20}),
        (Adam, adam_by_hand, {}),
        (Adam, adam_by_hand, {"betas": (0, 0.9), "eps": 0.1, "weight_decay": 0.2, "max_norm": 9}),
    ],
)
def test_steps_match_numpy_in_calls_and_in_a_scan(mode, kind, by_hand, options):
    def schedule(count):
        return 0.02 / (1 + count)

    optimizer = kind(nested(START), schedule, **options)
    step = un.function(descend)
    step(optimizer)
    assert_close(step(optimizer), nested(by_hand(2, schedule, **options)), rtol=1e-13)
    run(lambda: un.scan(lambda *_: (None, descend(optimizer)), None, length=3))
    assert_close(optimizer.params, nested(by_hand(5, schedule, **options)), rtol=1e-13)
    assert step.trace_count <= 1


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_tensors_are_updated_in_place_and_keep_their_dtype(mode, dtype):
    w, unused = un.Variable(np.ones(2, dtype)), un.asarray(5.0)
    optimizer = Adam([w, unused], un.asarray(0.25), max_norm=1e-4)
    run(optimizer.step, [np.array([3.0, -4.0]), None])
    assert w.dtype == dtype
    assert_close([w, unused], [[0.75, 1.25], 5.0], rtol=1e-3)


def test_a_trace_sees_a_new_rate_and_a_restored_state(mode):
    optimizer, scale = SGD(0.0, 1.0), 1.0
    step, saved = un.function(optimizer.step), optimizer.state
    step(1.0)
    optimizer.learning_rate = 0.5
    assert_equal(step(1.0), -1.5)
    optimizer.state = saved
    assert_equal(step(1.0), -0.5)
    with pytest.raises(AttributeError):
        optimizer.momentum = 0.9
    step = un.function(SGD(0.0, lambda count: scale).step)
    step(1.0)
    scale = 3.0
    assert_equal(step(1.0), -4.0)


@pytest.mark.parametrize("optimizer", [SGD, Adam])
def test_a_parameter_that_is_no_number_is_named(optimizer):
    with pytest.raises(un.errors.DTypeError, match=r"respect to params\['layers'\]\[1\]: "):
        optimizer({"w": START, "layers": [1.0, "relu"]})


def test_copies_go_on_alike_and_apart():
    optimizer = Adam(nested(START), 0.1)
    descend(optimizer)
    restored = Adam(nested(np.zeros(3)), 0.1)
    restored.state = pickle.loads(pickle.dumps(optimizer.state))
    for each in (pickle.loads(pickle.dumps(optimizer)), copy.deepcopy(optimizer), restored):
        assert_close(descend(each), nested(adam_by_hand(2, lambda _: 0.1)), rtol=1e-13)
    assert optimizer.state["count"] == 1


def test_training_can_be_differentiated_by_its_rate(mode):
    def trained(rate):
        optimizer = Adam(nested(np.array([1.0, 0.0, 2.0])), rate, max_norm=10)
        un.scan(lambda *_: (None, descend(optimizer)), None, length=3)
        return quartic(optimizer.params)

    slope = (trained(0.1 + 1e-6) - trained(0.1 - 1e-6)) / 2e-6
    assert_close(run(un.grad(trained), 0.1), slope)


def test_clipping(mode):
    assert_close(
        run(clip_by_global_norm, {"a": [3.0, None], "b": 4.0}, 1.0), {"a": [0.6, None], "b": 0.8}
    )
    assert_close(run(clip_by_global_norm, f32([3e30, 4e30]), 5.0), [3, 4])
    assert_equal(run(clip_by_global_norm, START, np.inf), START)
    assert_equal(run(clip_by_global_norm, np.zeros(2), 0.0), [0, 0])
    assert_equal(run(un.grad(lambda g: un.sum(clip_by_global_norm(g, 1))), np.zeros(2)), [1, 1])
    with pytest.raises(ValueError, match="at least 0"):
        run(clip_by_global_norm, START, -1.0)


def test_optimisers_refuse_bad_input_and_change_nothing():
    x = un.zeros(2)
    for text, call in {
        "dtype int64": lambda: SGD(1),
        "same tensor": lambda: SGD([x, x]),
        "needs a momentum": lambda: SGD(x, nesterov=True),
        "betas": lambda: Adam(x, betas=(0.9, 1)),
        "scalar": lambda: SGD(x, [1.0, 2.0]),
        r"gradients\[1\] should have shape": lambda: SGD([x, 1.0]).step([np.ones(2), np.ones(2)]),
        "gradients should be a dict": lambda: SGD({"x": x}).step([x]),
    }.items():
        with pytest.raises(un.errors.UnifiedError, match=text):
            call()
    assert_equal(x, [0, 0])


def rosenbrock(x, steepness=100):
    return un.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(
    ("method", "derivatives"),
    [
        (None, ["jac"]),
        ("Nelder-Mead", []),
        ("L-BFGS-B", ["jac"]),
        ("Newton-CG", ["jac", "hessp"]),
        ("trust-exact", ["jac", "hess"]),
    ],
)
def test_minimize_takes_the_path_of_scipy_with_exact_derivatives(mode, method, derivatives):
    exact = {"jac": "rosen_der", "hess": "rosen_hess", "hessp": "rosen_hess_prod"}
    given = {name: getattr(scipy.optimize, exact[name]) for name in derivatives}
    options = {"method": method, "options": {"maxiter": 5}}
    expected = scipy.optimize.minimize(scipy.optimize.rosen, [-1.2, 1, 0], **given, **options)
    found = minimize(rosenbrock, [-1.2, 1, 0], (100,), **options)
    assert_close(found.x, expected.x, rtol=1e-8)
    assert found.nfev == expected.nfev


def bowl(p):
    return un.sum((p["w"] - 2) ** 2) + (p["b"][0] + 2) ** 2


def test_minimize_with_nested_bounds_and_callbacks(mode):
    seen = []
    bounds = {"w": (None, np.array([1.0, 5.0])), "b": None}
    found = minimize(bowl, nested(f32([0, 0, 0])), bounds=bounds, callback=seen.append)
    assert found.x["w"].dtype == un.float32
    assert_close([found.x, seen[-1]], [nested(np.array([1, 2, -2]))] * 2, atol=1e-5)
    minimize(
        bowl, nested(START), callback=lambda intermediate_result: seen.append(intermediate_result.x)
    )
    assert_close(seen[-1], nested(np.array([2, 2, -2])))
    assert_close(minimize(lambda x: (x[0] - 2) ** 2, [0.0], bounds=[(0, 1)]).x, [1])


@pytest.mark.parametrize("method", [None, "trust-constr"])
def test_minimize_with_constraints(method):
    constraints = [
        {"type": "ineq", "fun": lambda p, r: r - un.sum(p["w"] ** 2), "args": (2.0,)},
        scipy.optimize.NonlinearConstraint(lambda p: p["b"][0] ** 3, 1, 1),
    ]
    found = minimize(bowl, nested(START), method=method, constraints=constraints, tol=1e-10)
    assert_close(found.x, nested(np.ones(3)), atol=1e-4)


def test_least_squares(mode):
    t = np.linspace(0, 2, 9)

    def residuals(p, y, *, offset):
        return {"fit": p["a"] * un.exp(-p["k"] * t) + offset - y, "prior": 0 * p["a"]}

    data = {"args": (3 * np.exp(-0.7 * t) + 1,), "kwargs": {"offset": 1}}
    found = least_squares(residuals, {"a": 1, "k": 1}, method="lm", **data)
    assert_close(found.x, {"a": 3, "k": 0.7})
    np.testing.assert_allclose(found.jac[:9].T, np.exp(-0.7 * t) * [t**0, -3 * t], atol=1e-9)
    found = least_squares(residuals, {"a": 1, "k": 0.1}, bounds=(0, {"a": 9, "k": 0.5}), **data)
    assert_close(found.x["k"], 0.5)


@pytest.mark.parametrize("fit", [minimize, least_squares])
def test_scipy_never_loses_a_gradient(fit):
    uses = [
        lambda c: fit(lambda x: x**2, c).x,
        lambda c: fit(lambda x, c: (x - c) ** 2, 0.0, args=(c,)).x,
        lambda c: fit(lambda x: (x - c) ** 2, 0.0).x,
    ]
    for use in uses:
        for transform in (un.grad, un.function, un.vmap, lambda f: lambda c: un.jvp(f, (c,), (c,))):
            with pytest.raises(un.errors.UnifiedError, match=r"un\.optimize\.root"):
                transform(use)(np.ones(2) if transform is un.vmap else 1.0)
    assert_close(un.grad(lambda c: c * uses[1](un.stop_gradient(c)))(3.0), 3, rtol=1e-3)


def test_fitting_refuses_bad_input():
    with pytest.raises(ValueError, match="return a scalar"):
        minimize(lambda x: x, START)
    with pytest.raises(TypeError, match="should be real"):
        least_squares(un.abs, 1j)


def by_newton(c):
    return root(lambda x: un.exp(x) - c, 0.0).x


def by_brent(c):
    return brentq(lambda x, c: un.exp(x) - c, -5, 5, (c,), xtol=1e-15)


@pytest.mark.slow
@pytest.mark.parametrize("log", [by_newton, by_brent])
@pytest.mark.parametrize("c", [1.0, 3.0])  # At 1, Newton's method starts on the root.
def test_a_roots_derivatives_are_exact_to_any_order(mode, log, c):
    def forward(f):
        return lambda c: un.jvp(f, (c,), (1.0,))[1]

    assert_close(run(log, c), math.log(c), rtol=1e-14, atol=1e-15)
    for order, derive in enumerate([un.grad, forward, un.grad, un.grad], 1):
        log = derive(log)
        assert_close(run(log, c), -math.factorial(order - 1) / (-c) ** order, rtol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("log", [by_newton, by_brent])
def test_roots_map_and_compile(mode, log):
    cs = np.array([0.1, 1.0, 100.0])
    assert_close(run(un.vmap(un.value_and_grad(log)), cs), (np.log(cs), 1 / cs), 1e-13, 1e-15)
    assert_close(run(un.grad(lambda cs: un.sum(un.vmap(log)(cs))), cs), 1 / cs, rtol=1e-13)
    assert un.function(un.grad(log), implementation="native").trace(1.0).host_ops == set()


def crossing(radius, slope, x0=1.0):
    def equations(p, radius):
        return p["x"] ** 2 + p["y"] ** 2 - radius**2, p["y"] - slope * p["x"]

    return root(equations, {"x": x0, "y": 1.0}, (radius,)).x


def test_a_nested_system(mode):
    assert_close(run(crossing, 5.0, 0.75), {"x": 4, "y": 3}, rtol=1e-14)
    found = run(un.hessian(lambda *args: crossing(*args)["x"], (0, 1, 2)), 5.0, 0.75, 1.0)
    exact = un.hessian(lambda r, s, _: r / un.sqrt(1 + s * s), (0, 1, 2))(5.0, 0.75, 1.0)
    assert_close(found, exact, atol=1e-13)


@pytest.mark.slow
def test_the_checker_passes_on_roots():
    assert un.check_gradients(crossing, f32(5), 0.75, order=2, forward=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fun", "x0", "expected"),
    [
        (lambda x: un.tanh(x - 1), 5.0, 1),  # Full steps diverge.
        (un.log, 9.0, 1),  # A full step leaves the domain.
        (lambda x: x * x - 1e-40, 1.0, 1e-20),
        (lambda x: 1e30 * (x * x - 2), math.sqrt(2), math.sqrt(2)),
        (lambda x: 1e-30 * (x * x - 2), 1.0, math.sqrt(2)),
        (lambda x: 1 / (x - 1) - 1, 1 + 1e-10, 2),  # It starts beside a pole.
        (lambda x: x * x - 2, f32([1, -1]), f32([2**0.5, -(2**0.5)])),
        (lambda x: [x[0] + x[1] - 3, x[0] * x[1] - 2], [0, 5], [1, 2]),
        (lambda x: x, np.ones(0), np.ones(0)),
    ],
)
def test_hard_roots(mode, fun, x0, expected):
    found = run(lambda x0: root(fun, x0), x0)
    assert found.success
    assert found.x.dtype == (un.float32 if np.asarray(x0).dtype == np.float32 else un.float64)
    assert_close(found.x, expected, rtol=4 * np.finfo(found.x.dtype).eps)


@pytest.mark.parametrize(
    "f", [lambda x: np.cos(x) - x, lambda x: x**9 - 0.1, lambda x: x, lambda x: np.exp(20 * x) - 2]
)
def test_brentq_needs_no_more_iterations_than_scipy(f):
    expected, report = scipy.optimize.brentq(f, 0, 3, full_output=True)
    limit = max(report.function_calls - 2, 1)
    assert_close(brentq(f, 0, 3, maxiter=limit), expected, atol=4e-12)


def test_python_may_branch_in_a_plain_eager_search():
    def kinked(x):
        return x - 2 if x > 1 else 2 * x - 3

    assert_close([root(kinked, 0.0).x, brentq(kinked, 0, 5)], [2, 2])


FAILURES = {
    "no root": (ConvergenceError, "not converge", lambda c: root(lambda x: x * x + c, 0.3)),
    "edge": (ConvergenceError, "not converge", lambda c: root(lambda x: un.sqrt(x) + c, 0.0)),
    "singular": (ConvergenceError, "singular", lambda c: root(lambda x: x * x - c, np.zeros(2))),
    "nan": (ConvergenceError, "norm nan", lambda c: root(un.log, -c)),
    "maxiter": (ConvergenceError, "raise maxiter", lambda c: root(un.log, 9 * c, maxiter=2)),
    "count": (ValueError, "as many equations", lambda c: root(lambda x: [x, x], c)),
    "signs": (ValueError, r"f\(1\) = 1 and", lambda c: brentq(un.square, c, 2)),
    "slow": (ConvergenceError, "maxiter", lambda c: brentq(un.sin, c, 4, maxiter=2)),
    "hole": (ConvergenceError, "= nan", lambda c: brentq(lambda x: x * (x * x - c) ** 0.5, -2, 3)),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_search_raises(mode, name):
    error, text, call = FAILURES[name]
    with pytest.raises(error, match=text) as caught:
        run(call, 1.0)
    assert "test_optimize.py" in str(caught.value)


@pytest.mark.parametrize("centre", [0, 3])
@pytest.mark.parametrize(("dtype", "gap"), [(np.float32, 1e-4), (np.float64, 1e-8)])
def test_a_minimum_just_above_zero_is_no_root(mode, dtype, gap, centre):
    with pytest.raises(ConvergenceError):
        run(lambda x0: root(lambda x: np.abs(x - centre) + gap, x0).x, dtype(1))


def test_a_root_amid_noise_is_found_and_comes_in_a_container(mode):
    found = run(lambda x0: root(lambda x: (x + 1e5) - 1e5 - 0.3, x0), 0.3)
    assert not isinstance(found, tuple)
    assert_close(found.x, 0.3, rtol=1e-9)


@pytest.mark.parametrize("kind", [SGD, Adam])
@pytest.mark.parametrize("rate", [-0.1, math.nan])
def test_a_rate_cannot_be_negative_or_nan(mode, kind, rate):
    with pytest.raises(un.errors.ArgumentError, match=f"at least 0, not {rate}"):
        run(lambda rate: kind(START, rate).step(START), rate)
    with pytest.raises(un.errors.ArgumentError, match="at least 0"):
        kind(START).learning_rate = rate


def test_one_pair_of_bounds_serves_an_array(mode):
    def distance(x):
        return un.sum((x - 1) ** 2)

    assert_close(minimize(distance, np.zeros((2, 2)), bounds=(0, 0.5)).x, np.full((2, 2), 0.5))
    assert_close(minimize(distance, np.zeros(2), bounds=((0, 0.5), (None, 2))).x, [0.5, 1], 1e-4)
    with pytest.raises(un.errors.ArgumentError, match="for each element"):
        minimize(distance, np.zeros(2), bounds=[(0, 1)] * 3)


@pytest.mark.parametrize("solver", ["minimize", "least_squares"])
def test_a_fit_on_new_data_compiles_nothing(implementation, solver):
    def fit(seed, penalty):
        rng = np.random.default_rng(seed)
        design, counts = rng.normal(size=(3, 20)).T, rng.integers(9, size=20)
        kept, order = rng.random(20) < 0.8, rng.permutation(20)

        def residuals(p):
            return un.concat([un.where(kept, (design @ p - counts)[order], 0), penalty * p])

        fun = residuals if solver == "least_squares" else lambda p: un.sum(residuals(p) ** 2)
        a, b = design[order][kept], counts[order][kept]
        expected = np.linalg.solve(a.T @ a + penalty**2 * np.eye(3), a.T @ b)
        assert_close(getattr(un.optimize, solver)(fun, np.ones(3)).x, expected, atol=1e-5)
        return un.metrics()["counters"]["compilations"]

    assert fit(0, 0.3) == fit(1, 2.0) == fit(2, 0.7)
