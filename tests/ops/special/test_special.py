"""The special functions in their tails and at their edges, against mpmath and SciPy."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from helpers import assert_close, assert_equal, f32, f64, run, run_python
from higher_derivatives import derivatives, exact

import unified as un
from unified import special
from unified.graph.decompose import decompose
from unified.graph.passes.simplify import simplify

INF, NAN = np.inf, np.nan
EDGES = [NAN, INF, -INF, 0.0, -0.0, 1.0, -1.0, -2.0, 0.5, -0.5, 2.0, 1e-30, 1e30, -1e30]


def ndtri(p):
    return mp.sqrt(2) * mp.erfinv(2 * p - 1)


#: For each function: its definition, and where to compare it and its first three derivatives.
TAILS = {
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [-200, -45, -1, 1e-9, 3, 45, 200]),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), [-200, -45, -1, 1e-9, 3, 45, 200]),
    "logit": (lambda p: mp.log(p / (1 - p)), [1e-20, 0.2, 0.3, 0.5 + 2**-30, 1 - 2**-40]),
    "erf": (mp.erf, [-12, -1, 1e-9, 0.74, 0.76, 6]),
    "erfc": (mp.erfc, [-6, -1, 1e-9, 2, 12, 26]),
    "erfinv": (mp.erfinv, [-1 + 2**-40, -0.3, 1e-9, 0.99]),
    "ndtr": (mp.ncdf, [-37, -8, -0.5, 1e-9, 12]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-1e8, -1e3, -40, -5.01, -4.99, 0, 3, 15]),
    "ndtri": (ndtri, [1e-30, 0.01, 0.5 + 2**-30, 1 - 2**-40]),
    "gammaln": (lambda x: mp.log(abs(mp.gamma(x))), [-30.3, -1e-9, 1e-9, 0.7, 11, 1e9]),
    "entr": (lambda x: -x * mp.log(x), [1e-20, 0.5, 1e20]),
    "i0": (functools.partial(mp.besseli, 0), [-300, -2, 1e-9, 30]),
    "i1": (functools.partial(mp.besseli, 1), [-300, -2, 1e-9, 30]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TAILS)
def test_derivatives_are_accurate_in_the_tails(name, mode):
    definition, points = TAILS[name]
    found = run(derivatives(getattr(special, name), 3), f64(points))
    expected = exact(definition, tuple(points), 3)
    # Rounding x**2 costs the bell curve x**2 roundings, and ndtri's slopes twice that each.
    assert_close(found[:3], expected[:3], rtol=2e-13)
    assert_close(found[3], expected[3], rtol=1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["erf", "erfc", "ndtr", "log_ndtr", "expit", "log_expit"])
def test_vector_formulas_are_accurate_everywhere(name, dtype, mode):
    x = (np.arange(-576, 577) / 64).astype(dtype)  # Their squares are exact.
    (expected,) = exact(TAILS[name][0], tuple(x.tolist()), 0)
    found = run(getattr(special, name), x)
    assert found.dtype == dtype
    # SciPy rounds x / sqrt(2) before it squares that.
    is_scipys = mode != "native" and "ndtr" in name and dtype == np.float64
    assert_close(found, expected, rtol=(100 if is_scipys else 6) * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", [*TAILS, "psi"])
@pytest.mark.parametrize("array", [f32, f64])
def test_edges_match_scipy(name, array, mode):
    x = array(EDGES)
    assert_close(run(getattr(special, name), x), getattr(scipy.special, name)(x))


@pytest.mark.parametrize("name", ["xlogy", "xlog1py", "rel_entr", "betaln"])
def test_edges_of_two_operands_match_scipy(name, mode):
    y = f64([*EDGES, 1 + 1e-12, 1e-300, 1e300])
    found = run(getattr(special, name), y[:, None], y)
    assert_close(found, getattr(scipy.special, name)(y[:, None], y), rtol=1e-14)


@pytest.mark.parametrize("n", [1, 2, 3, 7, 30])
def test_polygamma(n, mode):
    x = f64([-20.25, -0.9, -1e-9, 1e-9, 0.3, 1, 3, 5.5, 12, 20, 45, 1e4, 1e9])[n // 30 * 4 :]
    with mp.workdps(50):
        expected = f64([mp.polygamma(n, each) for each in x])
    assert_close(run(lambda x: special.polygamma(n, x), x), expected, rtol=2e-14)
    poles = f64([0, -0.0, -3, INF, NAN])
    assert_equal(run(lambda x: special.polygamma(n, x), poles), scipy.special.polygamma(n, poles))


def test_polygamma_is_quick_far_below_zero_and_takes_an_array_of_orders(mode):
    assert_close(run(lambda x: special.polygamma(1, x), -1e15 - 0.5), np.pi**2, rtol=1e-14)
    n, x = np.array([[0], [2], [1]]), f64([0.5, 4])
    found = run(un.value_and_grad(lambda x: un.sum(special.polygamma(n, x))), x)
    expected = scipy.special.polygamma(n, x).sum(), scipy.special.polygamma(n + 1, x).sum(0)
    assert_close(found, expected, rtol=1e-14)


def test_the_slope_of_betaln_does_not_cancel(mode):
    points = (0.5, 29.0, 31.0, 1e4, 1e12)
    expected = exact(lambda a: mp.log(mp.beta(a, 2.5)), points, 2)
    for f in (lambda a: special.betaln(a, 2.5), lambda b: special.betaln(2.5, b)):
        assert_close(run(derivatives(f, 2), f64(points))[1:], expected[1:], rtol=2e-14)


def test_slopes_at_zero(mode):
    assert_equal(run(derivatives(special.i1, 3), 0.0), [0, 0.5, 0, 0.375])
    assert_equal(run(derivatives(special.expit, 3), 0.0), [0.5, 0.25, 0, -0.125])
    assert_equal(run(derivatives(special.entr, 2), 0.0), [0, INF, -INF])
    assert_equal(run(derivatives(special.expit, 2), f64([-INF, INF])), [[0, 1], [0, 0], [0, 0]])


@pytest.mark.parametrize(("f", "one"), [(special.xlogy, 1), (special.xlog1py, 0)])
def test_a_factor_of_zero_keeps_its_own_derivative(f, one, mode):
    def of_pair(v):
        return f(v[0], v[1])

    assert_close(run(un.grad(of_pair), f64([0, one + 1])), [np.log(2), 0])
    assert_close(run(un.hessian(of_pair), f64([0, one + 1])), [[0, 0.5], [0.5, 0]])
    assert_equal(run(un.grad(of_pair), f64([0, one - 1])), [-INF, 0])
    assert_equal(run(derivatives(lambda y: f(0, y), 3), one - 1.0), [0, 0, 0, 0])


def test_the_slopes_of_rel_entr_at_its_edges(mode):
    x, y = f64([0, 0, 2, -1, 1, -1, 1e-200]), f64([2, 0, 0, 1, -1, -1, 1e200])
    by_x, by_y = run(un.grad(lambda x, y: un.sum(special.rel_entr(x, y)), (0, 1)), x, y)
    assert_close(by_x, [-INF, NAN, INF, NAN, NAN, NAN, 1 - 400 * np.log(10)])
    assert_equal(by_y, [0, 0, -INF, NAN, NAN, NAN, 0])


@pytest.mark.parametrize("name", ["logit", "entr", "ndtri", "erfinv"])
def test_there_is_no_slope_outside_the_domain(name, mode):
    assert_equal(run(un.grad(getattr(special, name)), -2.0), NAN)


def test_logsumexp_gives_no_gradient_to_minus_infinity(mode):
    def partly_impossible(x):
        return un.logaddexp(special.logsumexp(x[:2] - INF), x[2])

    assert_equal(run(un.value_and_grad(partly_impossible), f64([1, 2, 3])), (3, [0, 0, 1]))
    x = f64([[-INF, -INF], [-INF, 1], [-INF, INF], [-INF, NAN], [1e17, 1e17]])
    slopes = [[0, 0], [0, 1], [0, 1], [0, NAN], [0.5, 0.5]]
    assert_equal(run(un.vmap(un.grad(special.logsumexp)), x), slopes)
    forward = un.jacobian(special.logsumexp, mode="forward")
    assert_equal(run(un.vmap(forward), x[:3]), slopes[:3])
    assert_equal(run(un.vmap(un.hessian(special.logsumexp)), x[:2]), np.zeros((2, 2, 2)))
    assert_equal(run(un.grad(lambda x: special.logsumexp(x) ** 2), x[0]), [0, 0])


@pytest.mark.parametrize("b", [None, [1, 1], [0, 2], [1, -1], [-1, -2]])
def test_the_edges_of_logsumexp_match_scipy(b, mode):
    a = f64([*itertools.product([-INF, 0, 3, 600], repeat=2), [1, INF], [1, NAN]])
    found = run(lambda a: [special.logsumexp(a, 1, b), *special.logsumexp(a, 1, b, False, True)], a)
    expected = scipy.special.logsumexp(a, 1, b), *scipy.special.logsumexp(a, 1, b, False, True)
    expected[2][-2] = np.sign(b[1]) if b else 1  # Of an infinite sum, where SciPy 1.16 gives NaN.
    assert_close(found, expected, rtol=1e-14)


@pytest.mark.parametrize("b", [[0, 0], [1, -1]])
def test_a_weighted_sum_of_zero_does_not_overflow(b, mode):
    found = run(lambda a: special.logsumexp(a, b=b, return_sign=True), f64([2000, 2000]))
    assert_equal(found, (-INF, 0))


def test_logsumexp_keeps_tiny_terms_and_takes_any_shape(mode):
    assert_close(run(special.logsumexp, f64([0, -45])), np.exp(-45), rtol=1e-15)
    assert_equal(run(special.logsumexp, 2.0), 2)
    for b in (None, 2.0):
        assert_equal(run(lambda a, b: special.logsumexp(a, 1, b), np.ones((2, 0)), b), [-INF] * 2)
        assert run(lambda a, b: special.logsumexp(a, 1, b), f32([[]]).T, b).dtype == un.float32


def test_a_weight_of_zero_hides_its_term_but_has_a_gradient(mode):
    slopes = un.grad(lambda a, b: special.logsumexp(a, b=b), (0, 1))
    found = run(slopes, f64([0, 1, 2000, NAN]), f64([2, 0, 0, 0]))
    assert_close(found, ([1, 0, 0, 0], [0.5, np.e / 2, INF, NAN]))


def test_dtypes(mode):
    assert run(special.erf, np.ones(2, np.float16)).dtype == un.float16
    assert_equal(run(special.expit, np.array([-50, 50], np.float16)), [0, 1])
    assert_close(run(special.log_expit, np.array([200], np.uint8)), [-np.exp(-200.0)])
    assert run(special.gammaln, np.array([True])).dtype == un.float64
    assert run(special.xlogy, 2.0, f32([1])).dtype == un.float32
    slope = run(un.grad(lambda x: special.xlogy(x, np.int8(3))), 1.0)
    assert_close(slope, np.log(3), rtol=1e-15)


def test_scipy_hands_tensors_to_these_functions():
    source = """
import inspect, numpy as np, scipy.special, unified as un
x = np.array([0.2, 0.7])
first = {"polygamma": [2]}
names = "betaln digamma entr erf erfc erfinv expit gamma gammaincc gammaln i0 i0e i1 j0 log_expit"
names += " log_ndtr log_softmax logit logsumexp ndtr ndtri polygamma psi rel_entr softmax stdtr"
for name in f"{names} xlog1py xlogy".split():
    ours = getattr(un.special, name)
    needed = [p for p in inspect.signature(ours).parameters.values() if p.default is p.empty]
    constants = first.get(name, [2.0] * (len(needed) - 1))
    def slopes(module):
        return un.grad(lambda x: un.sum(un.sin(getattr(module, name)(*constants, x))))
    eager = slopes(scipy.special)
    if name == "polygamma" and np.lib.NumpyVersion(scipy.__version__) < "1.17.0":
        np.testing.assert_raises(un.errors.DroppedGradientError, eager, x)  # SciPy converts it.
        continue
    for theirs in (eager, un.function(eager, implementation="graph")):
        np.testing.assert_allclose(theirs(x), slopes(un.special)(x), rtol=1e-12, err_msg=name)
"""
    run_python(source, SCIPY_ARRAY_API="1")


@pytest.mark.parametrize("f", [special.logsumexp, special.softmax, special.log_softmax])
def test_a_sum_of_exponentials_and_its_gradient_take_one_exponential(f):
    both = un.value_and_grad(lambda x: un.sum(f(x) ** 2))
    nodes = un.function(both, implementation="graph").trace(np.ones(5)).graph.nodes
    assert sum("Exp" in n.op_type and n.outputs[0].spec.size == 5 for n in nodes) == 1


@pytest.mark.parametrize("f", [special.expit, special.log_expit, un.nn.softplus, un.nn.silu])
def test_a_logistic_function_and_its_gradient_compile_to_one_exponential(f):
    both = un.value_and_grad(lambda x: un.sum(f(x) ** 2))
    graph = un.function(both, implementation="graph").trace(np.ones(5)).graph
    assert [node.op_type for node in simplify(decompose(graph, ())).nodes].count("Exp") == 1


def test_gamma_has_scipys_signs_and_poles(mode):
    x = np.array([-np.inf, -3, -2.5, -1.5, -0.5, -0.0, 0, 0.5, 170, 200, np.inf, np.nan])
    np.testing.assert_allclose(run(un.special.gamma, x), scipy.special.gamma(x), rtol=1e-12)
