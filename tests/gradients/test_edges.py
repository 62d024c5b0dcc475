"""What is left out or pinned adds exactly zero, and the square of a kink is smooth.

The expected values are closed forms.
"""

import math

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64, run

import unified as un

INF, NAN = math.inf, math.nan
norm, relu = un.linalg.norm, un.nn.relu
TIMES = f64([0, 4])
ROWS = f64([[1, 2], [-INF, 5]])
SLOPE = math.e / (1 + math.e) ** 2


def pooled(x):
    return un.sum(un.nn.max_pool1d(un.log(x).reshape(1, 2, 1), 2))


def convolved(w):
    pixels = f64([2, -INF]).reshape(1, 2, 1)
    return un.sum(relu(un.nn.conv1d(pixels, w.reshape(1, 1, 1))))


def strided(x):
    return un.sum(un.nn.conv1d(un.sqrt(x).reshape(1, 2, 1), f64([[[2]]]), stride=2))


def over_padding(x):
    return un.sum(un.sqrt(un.nn.conv1d(x.reshape(1, 1, 1), f64([[[4]]]), padding=1)))


def pooled_with_a_stride(x):
    return un.sum(un.nn.avg_pool1d(un.sqrt(x).reshape(1, 2, 1), 1, stride=2))


def looped(x):
    return un.scan(lambda total, t: (total + un.sqrt(x * t), None), 0.0 * x, TIMES)[0]


def weibull(p):
    return un.sum((f64([0, 1]) / p[0]) ** p[1])


def diagonal(*values):
    return np.diag(f64(values))


#: A function, a point, and its first and second derivatives there.
LEFT_OUT = {
    "root of maximum": (lambda x: un.sqrt(un.maximum(x, 0)), -3, 0, 0),
    "root of minimum": (lambda x: un.sqrt(-un.minimum(0, x)), 3, 0, 0),
    "root of relu": (lambda x: un.sqrt(relu(x)), 0, 0, 0),
    "root of clip": (
        lambda x: un.sum(un.sqrt(un.clip(x, 0, 9))),
        [-1, 4, 16],
        [0, 1 / 4, 0],
        diagonal(0, -1 / 32, 0),
    ),
    "root of max": (lambda x: un.sqrt(un.max(x, initial=0)), [-1, -2], [0, 0], diagonal(0, 0)),
    "minimum of an overflow": (lambda x: un.minimum(un.exp(x), 5), 800, 0, 0),
    "clipped logarithm": (lambda x: un.clip(un.log(x), -5, 5), 0, 0, 0),
    "relu of a logarithm": (lambda x: relu(un.log(x)), 0, 0, 0),
    "fmax": (lambda x: un.fmax(un.sqrt(x), 1), 0, 0, 0),
    "fmin of nan": (lambda x: un.fmin(un.sqrt(x), 1), -1, 0, 0),
    "max": (lambda x: un.amax(un.log(x)), [0, 2], [0, 1 / 2], diagonal(0, -1 / 4)),
    "min": (lambda x: un.min(1 / x), [0, 2], [0, -1 / 4], diagonal(0, 1 / 4)),
    "nanmax": (lambda x: un.nanmax(un.log(x)), [0, -1, 1], [0, 0, 1], diagonal(0, 0, -1)),
    "ptp": (lambda x: un.ptp(un.cbrt(x)), [-1, 0, 1], [-1 / 3, 0, 1 / 3], diagonal(-2, 0, -2) / 9),
    "pooling": (pooled, [0, 2], [0, 1 / 2], diagonal(0, -1 / 4)),
    "largest size": (lambda x: norm(un.sqrt(x), INF), [0, 4], [0, 1 / 4], diagonal(0, -1 / 32)),
    "relu of a product": (lambda w: un.sum(relu(ROWS @ w) ** 2), [1, 1], [6, 12], [[2, 4], [4, 8]]),
    "max of a product": (lambda w: un.max(ROWS @ w), [1, 1], [1, 2], diagonal(0, 0)),
    "relu of a convolution": (convolved, 1, 2, 0),
    "a pixel between windows": (strided, [1, 0], [1, 0], diagonal(-1 / 2, 0)),
    "a window over padding": (over_padding, 1, 1, -1 / 2),
    "a pixel between pools": (pooled_with_a_stride, [1, 0], [1 / 2, 0], diagonal(-1 / 4, 0)),
}
PINNED = {
    "time zero": (lambda k: un.sum(un.sqrt(k * TIMES)), 1, 1, -1 / 2),
    "time zero, first": (lambda k: un.sum(un.sqrt(TIMES / k)), 1, -1, 3 / 2),
    "a Python zero": (lambda k: un.sqrt(0 * k) + k, 1, 1, 0),
    "booleans": (lambda x: un.sum(un.sqrt(x * (x > 0))), [-1, 4], [0, 1 / 4], diagonal(0, -1 / 32)),
    "a weight of zero": (lambda x: un.sum(TIMES * un.sqrt(x)), [0, 4], [0, 1], diagonal(0, -1 / 8)),
    "an infinite bound": (lambda s: un.special.log_ndtr(INF / s), 1, 0, 0),
    "an infinite divisor": (lambda x: un.sum(un.sqrt(x / f64([INF, 1]))), 4, 1 / 4, -1 / 32),
    "a divisor of zero": (lambda x: un.sum(un.exp(-x / f64([0, 1]))), 1, -1 / math.e, 1 / math.e),
    "an infinite factor": (lambda x: un.min(x * f64([1, 2, INF])), 1, 1, 0),
    "temperature": (
        lambda t: un.nn.softmax(f64([0, 1, -INF]) / t)[0],
        1,
        SLOPE,
        SLOPE * (math.tanh(0.5) - 2),
    ),
    "weibull": (weibull, [1, 0.5], [-0.5, 0], [[0.75, -1], [-1, 0]]),
    "hill": (lambda n: un.sum(1 / (1 + (n / f64([0, 1])) ** n)), 1, -1 / 4, -1 / 4),
    "a base of zero": (lambda n: un.sum(un.sqrt(f64([0, math.e]) ** n)), 2, math.e / 2, math.e / 4),
    "div_no_nan": (lambda k: un.sum(un.sqrt(un.div_no_nan(k, TIMES))), 1, 1 / 4, -1 / 8),
    "in a loop": (looped, 1, 1, -1 / 2),
}
SQUARES = {
    "** 2": lambda r: r**2,
    "** 2.0": lambda r: r**2.0,
    "square": un.square,
    "product": lambda r: r * r,
    "scaled": lambda r: (-r / 3) ** 2 * 9,
    "scaled apart": lambda r: -0.5 * r * -r * 2,
    "dot product": lambda r: (2 * un.ravel(r)) @ un.ravel(r) / 2,
    "moved": lambda r: un.sum(un.stack([r, r, un.ones_like(r)])[None].T[1:] ** 2),
}
SPREAD = np.eye(3) - 1 / 3
#: A function with a kink, where that is, and the Hessian of the sum of its squares.
KINKS = {
    "abs": (un.abs, [0, 3], 2 * np.eye(2)),
    "hypot": (lambda x: un.hypot(x[0], 2 * x[1]), [0, 0], diagonal(2, 8)),
    "hypot twice": (lambda x: un.hypot(un.hypot(x[0], x[1]), x[2]), [0, 0, 0], 2 * np.eye(3)),
    "norm": (lambda x: norm(x - f64([1, 2])), [1, 2], 2 * np.eye(2)),
    "rows": (lambda x: norm(x.reshape(2, 2), axis=1), [0, 0, 3, 4], 2 * np.eye(4)),
    "frobenius": (lambda x: norm(x.reshape(2, 2), "fro"), [0, 0, 0, 0], 2 * np.eye(4)),
    "spectrum": (lambda x: un.abs(un.fft.fft(x)), [1, 1], 4 * np.eye(2)),
    "complex norm": (lambda x: norm(x * (1 + 2j)), [0, 0], 10 * np.eye(2)),
    "std": (un.std, [2, 2, 2], 2 / 3 * SPREAD),
    "nanstd": (lambda x: un.nanstd(x, ddof=1), [2, 2, 2], SPREAD),
}
WAYS = ["forward", "reverse"]


def forward(f):
    return un.jacobian(f, mode="forward")


def reverse(f):
    return un.jacobian(f, mode="reverse")


def assert_derivatives(f, x, first, second):
    """In both directions, and in each order of two."""

    def derivatives(x):
        slopes = [un.grad(f)(x), forward(f)(x), reverse(f)(x)]
        of_forward = [forward(forward(f))(x), reverse(forward(f))(x)]
        return [*slopes, *of_forward, forward(reverse(f))(x), reverse(reverse(f))(x)]

    assert_close(run(derivatives, f64(x)), [first] * 3 + [second] * 4, rtol=1e-12, atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("name", LEFT_OUT | PINNED)
def test_what_cannot_move_adds_zero(mode, name):
    assert_derivatives(*(LEFT_OUT | PINNED)[name])


@pytest.mark.parametrize("name", LEFT_OUT | PINNED)
@pytest.mark.slow
def test_it_adds_zero_around_and_inside_other_transforms(mode, name):
    f, x, first, second = (LEFT_OUT | PINNED)[name]
    lanes = f64([x, x])
    assert_close(run(un.vmap(un.grad(f)), lanes), f64([first] * 2), atol=1e-14)
    assert_close(run(un.grad(lambda x: un.sum(un.vmap(f)(x))), lanes), f64([first] * 2), atol=1e-14)
    assert_close(un.hessian(un.function(f))(f64(x)), f64(second), atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("name", KINKS)
def test_the_square_of_a_kink(mode, name):
    kink, x, second = KINKS[name]
    first = second @ f64(x) * (name != "norm")
    assert_derivatives(lambda x: un.sum(kink(x) ** 2), x, first, second)
    mapped = un.hessian(lambda x: un.sum(un.vmap(kink)(x[None]) ** 2))
    assert_close(run(un.vmap(mapped), f64([x, x])), f64([second] * 2), atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("name", SQUARES)
def test_a_square_however_it_is_spelt(mode, name):
    assert_derivatives(lambda x: SQUARES[name](norm(x)), [0, 0], f64([0, 0]), 2 * np.eye(2))
    assert_derivatives(lambda x: SQUARES[name](un.abs(x)), 3, 6, 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", KINKS)
def test_a_kink_that_is_computed_twice(mode, name):
    kink, x, second = KINKS[name]
    first = second @ f64(x) * (name != "norm")
    assert_derivatives(lambda x: un.sum(kink(x) * kink(x)), x, first, second)


def twice(step):
    return lambda r: un.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, step(c[1])), (0, r))[1]


def branch(f, other):
    return lambda x: un.cond(un.sum(x) < 5, f, other, x)


def stacked(f):
    return lambda x: un.scan(lambda c, row: (c, f(row)), 0.0, x)[1]


def squared_a_step_later(x):
    def step(carry, row):
        return (carry[0] + carry[1] ** 2, abs(row)), None

    total, last = un.scan(step, (0.0, 0.0), x)[0]
    return total + last**2


traced_norm = un.function(norm)
#: Each adds up to `sum(x * x)` near the points that are tried.
APART = {
    "out of a call": lambda x: traced_norm(x) ** 2,
    "out of two calls": lambda x: traced_norm(x) * traced_norm(x),
    "into a call": lambda x: un.function(lambda r: r @ r)(abs(x)),
    "through a call": lambda x: un.function(lambda r: r / 2)(abs(x)) ** 2 * 4,
    "out of a branch": lambda x: branch(abs, un.sin)(x) ** 2,
    "the branch without a kink": lambda x: branch(un.negative, abs)(x) ** 2,
    "into a branch": lambda x: branch(un.square, un.sin)(norm(x)),
    "out of a scan": lambda x: stacked(abs)(x) ** 2,
    "into a scan": lambda x: stacked(un.square)(abs(x)),
    "into a scan's closure": lambda x: (lambda r: stacked(lambda t: t * r**2)(TIMES / 4))(norm(x)),
    "from step to step": squared_a_step_later,
    "through a while loop": lambda x: twice(lambda r: 2 * r)(norm(x)) ** 2 / 16,
    "replaced in a while loop": lambda x: twice(lambda r: x)(abs(x)) ** 2,
    "out of a checkpoint": lambda x: un.checkpoint(norm)(x) ** 2,
    "into a checkpoint": lambda x: un.checkpoint(un.square)(abs(x)),
    "out of one and into another": lambda x: stacked(un.square)(branch(abs, un.sin)(x)),
    "out of two levels": lambda x: stacked(branch(abs, un.sin))(x) ** 2,
    "into two levels": lambda x: stacked(branch(un.square, un.sin))(abs(x)),
    "minimum": lambda x: un.minimum(9, abs(x)) ** 2,
    "clip": lambda x: un.clip(abs(x), 0, 9) ** 2 + un.minimum(abs(x), -1) ** 2,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", APART)
def test_a_kink_and_its_square_may_lie_apart(mode, name):
    assert_derivatives(lambda x: un.sum(APART[name](x)), [0, 0], f64([0, 0]), 2 * np.eye(2))


@pytest.mark.parametrize("name", APART)
@pytest.mark.slow
def test_a_kink_apart_from_its_square_in_lanes_and_in_float32(mode, name):
    hessians = un.vmap(un.hessian(lambda x: un.sum(APART[name](x))))
    assert_close(run(hessians, f32([[0, 0], [0, 3], [-1, 2]])), f32([2 * np.eye(2)] * 3), atol=1e-6)


def test_what_runs_again_for_a_square_prints_once(mode, capsys):
    def size(x):
        un.debug_print("once")
        return abs(x)

    assert_equal(run(un.grad(un.grad(lambda x: branch(un.function(size), un.sin)(x) ** 2)), 0.0), 2)
    assert capsys.readouterr().out.count("once") == 1


@pytest.mark.slow
def test_other_products_of_kinks_gain_nothing(mode):
    assert_derivatives(lambda x: abs(x[0]) * abs(x[1]), [0, 0], f64([0, 0]), np.zeros((2, 2)))
    assert_derivatives(lambda x: abs(x * 2) * abs(x * 3) * x, 0, 0, 0)
    assert_derivatives(lambda x: abs(x - 1) * abs(x - 2), 1, 0, 0)
    assert_derivatives(
        lambda x: norm(x * TIMES) * norm(x * (4 - TIMES)), [0, 0], f64([0, 0]), np.zeros((2, 2))
    )
    assert_derivatives(lambda x: abs(x) ** 3.0, 0, 0, 0)
    assert_derivatives(lambda x: (x[0] * abs(x[1])) ** 2, [0, 3], f64([0, 0]), diagonal(18, 0))


@pytest.mark.parametrize(
    ("choose", "factor", "second"),
    [(un.maximum, 3, 18), (un.maximum, -3, 0), (un.minimum, 3, 0), (un.minimum, -3, 18)],
)
def test_the_sign_of_a_kink_decides_a_tie(mode, choose, factor, second):
    assert_derivatives(lambda x: choose(factor * abs(x), 0.0) ** 2, 0, 0, second)


@pytest.mark.slow
def test_a_length_squares_its_operands(mode):
    assert_derivatives(lambda x: norm(abs(x)), [0, 2], f64([0, 1]), diagonal(1 / 2, 0))

    def nested(x):
        return un.hypot(un.hypot(x[0], x[1]), x[2])

    assert_derivatives(nested, [0, 0, 2], f64([0, 0, 1]), diagonal(1, 1, 0) / 2)
    assert_derivatives(lambda x: un.dot(abs(x), abs(x)), [0, 2], f64([0, 4]), diagonal(2, 2))


def test_a_square_is_right_to_fourth_order(mode):
    fourth = un.grad(un.grad(un.grad(un.grad(lambda x: un.exp(un.abs(x) ** 2)))))
    assert_close(run(fourth, 0.0), 12)


def test_a_kink_that_is_squared_keeps_its_own_gradient():
    x = un.Variable([0.0, -3.0])
    with un.Tape() as tape:
        size = abs(x)
        total = un.sum(size**2)
    assert_equal(tape.gradient(total, [size, x]), [f64([0, 6]), f64([0, -6])])


@pytest.mark.parametrize("outer", WAYS)
@pytest.mark.parametrize("inner", WAYS)
def test_a_factor_of_zero_keeps_its_own_derivative(mode, inner, outer):
    def slope(y):
        return un.jacobian(lambda x: un.sin(un.exp(x) * y), mode=inner)(0.0)

    assert_equal(run(un.jacobian(slope, mode=outer), f64(0)), 1)
    # Here the inner derivative is traced before anything follows the factor.
    compiled = un.function(slope)
    assert_equal(compiled(f64(0)), 0)
    assert_equal(un.jacobian(compiled, mode=outer)(f64(0)), 1)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "f",
    [
        lambda x: un.exp(un.log(x)),
        lambda x: un.sqrt(x) * un.sqrt(x),
        lambda x: un.prod(un.stack([un.sqrt(x), un.sqrt(x)])),
        lambda x: 1 / (1 / x),
        lambda x: un.sin(x * INF),
        lambda x: un.maximum(un.sqrt(x - 1), 1),
    ],
)
def test_what_is_indeterminate_stays_nan(mode, f, way):
    assert_equal(run(un.jacobian(f, mode=way), f64(0)), NAN)


def test_data_pins_as_an_argument_and_as_a_variable(mode):
    slope = un.function(un.grad(lambda k, t: un.sum(un.sqrt(k * t))))
    for times, expected in ([1, 4], 1.5), ([0, 4], 1), ([9, 4], 2.5):
        assert_close(slope(f64([1]), f64(times)), f64([expected]))
    times = un.Variable(TIMES)
    assert_close(run(un.grad(lambda k: un.sum(un.sqrt(times / k))), f64([1])), f64([-1]))


def test_a_users_rule_runs_once_although_masks_turn_out_to_be_needed():
    cotangents = []

    @un.custom_gradient
    def noted(x):
        return x, lambda g: (cotangents.append(g), g)[1]

    assert_equal(un.grad(lambda k: un.sum(un.sqrt(noted(k) * TIMES)))(1.0), 1)
    assert_equal(cotangents, [1])


def test_a_delayed_root_can_be_fitted():
    t = np.linspace(0, 4, 9)

    def model(p):
        return p[0] * np.sqrt(np.maximum(t - p[1], 0))

    data = model([2, 1.3])
    assert_close(un.optimize.least_squares(lambda p: model(p) - data, [1, 1.1]).x, f64([2, 1.3]))


@pytest.mark.parametrize("size", [2, 80])
def test_guards_are_compiled_only_once_they_are_needed(implementation, size):
    slope = un.function(un.grad(lambda w, x: un.sum(relu(x @ w))))
    w, x = np.ones((size, size)), np.ones((3, size))
    assert_equal(slope(w, x), 3 * w)
    quick = slope.trace(w, x).source()
    x[1, 1] = -INF
    assert_equal(slope(w, x), 2 * w)
    assert implementation == "mlir" or slope.trace(w, x).source() != quick
    assert_equal(slope(w, np.ones((3, size))), 3 * w)


def test_a_gradient_is_guarded_before_it_is_compared_or_printed(mode, capsys):
    slope = un.grad(lambda w: un.sum(relu(ROWS @ w)))
    assert_equal(run(lambda w: slope(w) > 0, f64([1, 1])), np.array([True, True]))
    assert_equal(run(lambda w: un.check_numerics(slope(w), "slope"), f64([1, 1])), f64([1, 2]))
    run(lambda w: un.debug_print("once", slope(w)), f64([1, 1]))
    assert capsys.readouterr().out.count("once") == 1


MANY = 1_000_000
TENTH = float(np.float32(0.1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: un.grad(lambda b: un.sum(x * b))(f32([1, 1])), MANY * TENTH),
        (lambda x: un.grad(lambda b: un.sum(un.nn.bias_add(x, b) * x))(f32([1, 1])), MANY * TENTH),
        (lambda x: un.sum(x, 0), MANY * TENTH),
        (lambda x: un.sum(x.T, 1), MANY * TENTH),
        (lambda x: un.sum(x * 1j, 0).imag, MANY * TENTH),
        (lambda x: un.mean(x, 0), TENTH),
        (lambda x: norm(x, axis=0), math.sqrt(MANY) * TENTH),
        (lambda x: un.std(un.concat([x, -x]), 0), TENTH),
        (
            lambda x: un.special.logsumexp(un.concat([x, 5 * x[:1]]), 0),
            math.log(MANY * math.exp(TENTH) + math.exp(5 * TENTH)),
        ),
    ],
)
def test_float32_sums_over_many_rows(mode, f, expected):
    assert_close(run(f, np.full((MANY, 2), 0.1, np.float32)), f64([expected] * 2), rtol=2e-6)


@pytest.mark.parametrize(
    "loss",
    [
        lambda b, x: un.sum(x @ b),
        lambda b, x: un.sum(un.vmap(lambda row: row @ b)(x)),
        lambda b, x: un.sum(b[np.indices(x.shape)[1]] * x),
    ],
)
def test_float32_gradients_of_products_and_picks_over_many_rows(mode, loss):
    x = np.full((MANY, 2), 0.1, np.float32)
    # A part of 2,048 terms is added in float32, with up to a quarter of a rounding for each.
    assert_close(run(un.grad(loss), f32([1, 1]), x), f64([MANY * TENTH] * 2), rtol=6e-5)


@pytest.mark.parametrize("shapes", [[(2, 1, 3, 5000), (4, 5000, 1)], [(5000,), (2, 5000, 3)]])
def test_a_long_product_in_parts_is_the_same_product(shapes):
    a, b = (np.random.default_rng(0).integers(-9, 9, shape) for shape in shapes)
    assert_equal(un.matmul(f32(a), f32(b)), a @ b)


def test_padding_has_no_tangent_to_meet_an_infinite_slope(mode):
    def tangent(x):
        return un.jvp(lambda x: un.sqrt(un.pad(x, 1)), (x,), (un.ones_like(x),))[1]

    assert un.function(tangent)(np.array([1.0, 4.0])).tolist() == [0, 0.5, 0.25, 0]
