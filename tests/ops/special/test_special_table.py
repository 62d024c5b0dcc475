"""Each special function against SciPy, and the derivatives of the table's rows against mpmath."""

import itertools
import warnings

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from helpers import assert_close, f64, run
from higher_derivatives import derivatives, exact

import unified as un
from unified import special

ANY = [-np.inf, -30.5, -3, -0.7, 0, 1e-9, 0.3, 1, 2.5, 40, np.inf, np.nan]
SOME = [-1.5, 0, 0.3, 1, 2.5, 9]
POSITIVE = [1e-3, 0.3, 1, 2.5, 40]
SHARES = [0, 1e-9, 0.3, 0.99, 1]
ORDERS = [0, 1, 2, 5]
COMPLEX = [0.3 + 1j, -2.5 - 0.1j, 4 - 3j, -0.2j, 12 + 9j]

#: The names of functions, and the values for each of their parameters.
GRIDS = [
    (
        "airy cbrt cosm1 dawsn ellipe ellipk ellipkm1 erfcinv erfcx erfi exp1 exp10 exp2 expi "
        "expm1 exprel factorial fresnel gamma gammasgn i0e i1e j0 j1 k0 k0e k1 k1e log1p loggamma "
        "ndtri_exp rgamma shichi sici softplus spence wrightomega y0 y1 zeta",
        [ANY],
    ),
    ("digamma erf erfc gamma lambertw loggamma wofz", [COMPLEX]),
    ("lambertw", [[-0.3, 0.5, 40], [-1, 0, 2]]),
    ("iv ive jv kv kve yv hyp0f1 stdtr", [SOME, ANY[1:-2]]),
    ("ivp jve jvp kvp yve yvp zeta chdtr chdtrc gammainc gammaincc", [POSITIVE, POSITIVE]),
    ("beta binom comb ellipeinc ellipkinc huber kl_div owens_t perm poch", [SOME, SOME]),
    ("boxcox boxcox1p inv_boxcox inv_boxcox1p", [POSITIVE, [-0.02, 0, 1e-12, 0.5, 2]]),
    ("elliprc pseudo_huber", [POSITIVE, SOME]),
    ("pdtr pdtrc", [SOME, POSITIVE]),
    ("chdtri gammainccinv gammaincinv stdtrit", [POSITIVE[1:], SHARES[1:-1]]),
    ("betainc betaincc betainccinv betaincinv", [POSITIVE[1:], POSITIVE[1:], SHARES]),
    ("elliprd elliprf elliprg hyp1f1 hyperu", [POSITIVE[:4]] * 3),
    ("voigt_profile", [SOME, [0, 0.3, 2], [0, 0.3, 2]]),
    ("hyp2f1", [SOME[:4], [0.5], [1.5, 3], [-4, 0, 0.6]]),
]
#: The same, where the first parameter cannot be traced, or has to be an integer.
WITH_ORDERS = [
    ("expn kn yn", [POSITIVE]),
    ("spherical_in spherical_jn spherical_kn spherical_yn", [[-2.5, *POSITIVE]]),
    ("eval_chebyt eval_chebyu eval_hermite eval_hermitenorm eval_laguerre eval_legendre", [SOME]),
    ("eval_gegenbauer eval_genlaguerre", [POSITIVE, SOME]),
    ("eval_jacobi", [POSITIVE[:4], POSITIVE[:4], [-1.5, 0.3, 1]]),
]


def on_grid(module, names, constants):
    return lambda *axes: {name: getattr(module, name)(*constants, *axes) for name in names.split()}


def assert_like_scipy(names, constants, values):
    axes = np.broadcast_arrays(*np.ix_(*(np.array(x) + 0.0 for x in values)))
    if names == "lambertw":
        axes = axes[0], axes[1].astype(int)
    with warnings.catch_warnings(action="ignore"):
        expected = on_grid(scipy.special, names, constants)(*axes)
    for name, found in run(on_grid(special, names, constants), *map(np.copy, axes)).items():
        np.testing.assert_allclose(found, expected[name], 1e-11, 1e-300, err_msg=name, strict=True)


@pytest.mark.parametrize(("names", "values"), GRIDS, ids=lambda x: str(x).split()[0][:12])
def test_values(names, values, mode):
    assert_like_scipy(names, [], values)


@pytest.mark.parametrize(("names", "values"), WITH_ORDERS, ids=lambda x: str(x).split()[0][:12])
def test_values_of_whole_orders(names, values, mode):
    assert_like_scipy(names, [np.reshape(ORDERS, (-1, *[1] * len(values)))], values)


def test_those_with_signatures_of_their_own(mode):
    def calls(module, x):
        return [
            module.multigammaln(x + 2, 3),
            module.sph_harm_y([[3], [2], [1]], [[-2], [1], [2]], x, 2 * x),
            module.spherical_jn(2, -x, derivative=True),
            module.spherical_kn(1, -x, derivative=True),
            module.kvp(0.5, x, 3),
            module.comb(x + 3, 2, repetition=True),
            module.bernoulli(4),
        ]

    x = f64([0.3, 1.1, 2.5])
    assert_close(run(lambda x: calls(special, x), x), calls(scipy.special, x), 1e-12)
    orders = np.arange(3)[:, None]
    assert_close(run(lambda x: special.bessel_jn(x, v=2), x), scipy.special.jv(orders, x), 1e-14)


def scaled_i(v):
    return lambda x: mp.besseli(v, x) * mp.exp(-abs(x))


def scaled_k(v):
    return lambda x: mp.besselk(v, x) * mp.exp(x)


def t_distribution(df, t):
    return mp.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2


#: Ours as a function of one number, its definition, and where to compare two derivatives.
SLOPES = {
    "j1": (special.j1, lambda x: mp.besselj(1, x), [1e-9, 2, 30]),
    "jv": (lambda x: special.jv(2.5, x), lambda x: mp.besselj(2.5, x), [1e-3, 3, 50]),
    "yv": (lambda x: special.yv(1.25, x), lambda x: mp.bessely(1.25, x), [1e-6, 3]),
    "kv": (lambda x: special.kv(1.5, x), lambda x: mp.besselk(1.5, x), [1e-6, 2, 300]),
    "i0e": (special.i0e, scaled_i(0), [-900, -1, 30, 49, 51, 1e6]),
    "i1e": (special.i1e, scaled_i(1), [-900, 1e-3, 3, 1e6]),
    "ive": (lambda x: special.ive(3.5, x), scaled_i(3.5), [0.1, 20, 80, 1e5]),
    "kve": (lambda x: special.kve(0.3, x), scaled_k(0.3), [0.1, 20, 60, 1e5]),
    "spherical_jn": (
        lambda x: special.spherical_jn(2, x),
        lambda x: mp.sqrt(mp.pi / (2 * x)) * mp.besselj(2.5, x),
        [1e-4, 1, 20],
    ),
    "erfcx": (special.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [-4, 0.5, 30, 1e5]),
    "erfcinv": (special.erfcinv, lambda y: mp.erfinv(1 - y), [1e-20, 0.4, 1.9]),
    "dawsn": (
        special.dawsn,
        lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x),
        [0.1, -5, 9, 300],
    ),
    "gamma": (special.gamma, mp.gamma, [-3.5, 1e-5, 2, 100]),
    "rgamma": (special.rgamma, mp.rgamma, [-3, -0.3, 0, 2, 40]),
    "zeta": (special.zeta, mp.zeta, [-7.5, -2, 0.3, 1.01, 20]),
    "exprel": (special.exprel, lambda x: mp.expm1(x) / x, [-50, -1e-9, 0.9, 1.1, 100]),
    "spence": (special.spence, lambda x: mp.polylog(2, 1 - x).real, [0.1, 1 + 1e-7, 30]),
    "expn": (lambda x: special.expn(2, x), lambda x: mp.expint(2, x), [1e-3, 2, 60]),
    "ellipk": (special.ellipk, mp.ellipk, [-50, 1e-9, 0.5, 1 - 2**-30]),
    "ellipe": (special.ellipe, mp.ellipe, [-50, 1e-9, 0.5, 1 - 2**-30]),
    "ellipkinc": (lambda m: special.ellipkinc(4.0, m), lambda m: mp.ellipf(4, m), [-3, 1e-9, 0.9]),
    "lambertw": (lambda x: special.lambertw(x).real, mp.lambertw, [-0.3, 1e-9, 1e9]),
    "gammainc by a": (
        lambda a: special.gammainc(a, 3.0),
        lambda a: mp.gammainc(a, 0, 3, regularized=True),
        [0.01, 2.5, 4, 60],
    ),
    "gammaincc by a": (
        lambda a: special.gammaincc(a, 90.0),
        lambda a: mp.gammainc(a, 90, mp.inf, regularized=True),
        [0.01, 3, 95],
    ),
    "betainc by a": (
        lambda a: special.betainc(a, 2.5, 0.25),
        lambda a: mp.betainc(a, 2.5, 0, 0.25, regularized=True),
        [0.05, 1, 70],
    ),
    "stdtr by df": (
        lambda df: special.stdtr(df, -6.0),
        lambda df: t_distribution(df, 6),
        [0.5, 40],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SLOPES)
def test_two_derivatives_in_the_tails(name):
    ours, definition, points = SLOPES[name]
    expected = exact(definition, tuple(points), 2)
    assert_close(derivatives(ours, 2)(f64(points)), expected, 1e-9, 1e-100)


def test_the_slope_of_wofz_far_out():
    def definition(z):
        return mp.exp(-z * z) * mp.erfc(-1j * z)

    for z in (0.3 + 1j, 9 + 0j, 5 - 2j, 40 + 0.5j, 3e4 + 1e4j):
        with mp.workdps(60):
            expected = complex(mp.diff(definition, z))
        assert_close(un.jvp(special.wofz, (z,), (1 + 0j,))[1], expected, 1e-11)


@pytest.mark.parametrize("inverse", ["gammaincinv", "gammainccinv", "stdtrit"])
def test_an_inverse_undoes_the_slopes_of_its_function(inverse):
    function = getattr(special, inverse.removesuffix("inv").removesuffix("it"))
    for a, y in itertools.product([0.4, 7.0], [1e-8, 0.3]):
        slopes = un.grad(lambda a, y: function(a, getattr(special, inverse)(a, y)), (0, 1))(a, y)
        assert_close(slopes, (0, 1), 1e-9, 1e-12 * y)


@pytest.mark.parametrize(
    "f",
    [
        lambda v: special.jv(v, 2.0),
        lambda v: special.kn(v, 2.0),
        lambda a: special.hyp1f1(a, 2.0, 0.5),
        lambda n: special.spherical_jn(n, 2.0),
    ],
)
def test_a_derivative_that_we_lack_raises(f):
    with pytest.raises(un.errors.MissingRuleError, match="has no derivative by"):
        un.grad(f)(1.0)


def test_scipys_ufuncs_take_tensors_without_convert():
    x = f64([0.5, 2])
    slopes = un.grad(lambda x: (scipy.special.kv(1.5, x) + scipy.special.sici(x)[0]).sum())(x)
    assert_close(slopes, scipy.special.kvp(1.5, x) + np.sin(x) / x, 1e-13)


@pytest.mark.parametrize(
    ("f", "x", "slope", "bend"),
    [
        (lambda a: un.special.binom(a, 3), 2.0, 1 / 3, 1.0),
        # This one is `2 * sin(pi * k) / (pi * k * (k - 1) * (k - 2))`.
        (lambda k: un.special.binom(2, k), 3.0, -1 / 3, 11 / 9),
        (lambda k: un.special.binom(2, k), -1.0, 1 / 3, 11 / 9),
        (lambda a: un.special.poch(a, 3), -1.0, -1.0, 0.0),
        (lambda a: un.special.poch(a, 2), -3.0, -5.0, 2.0),
    ],
)
def test_products_have_their_slopes_at_whole_numbers(f, x, slope, bend):
    found = un.grad(f)(x), un.hessian(f)(x)
    np.testing.assert_allclose(found, (slope, bend), atol=1e-12)
