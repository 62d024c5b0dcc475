"""Records of the special functions."""

import mpmath as mp
import numpy as np
import scipy.special
import scipy.stats

import unified as un
from records.kinds import FLOATS, POSITIVE, Record, binary, op, reduction, unary
from unified.ops.special.table import TABLE

assert un.special  # Importing it fills the table.

REALS = (*FLOATS, "int64")
PROBABILITIES = (0.05, 0.95)


def in_float64(reference):
    """Computes in float64, and rounds to the dtype that the operands call for."""

    def rounded(*arrays, **options):
        dtype = np.result_type(*arrays, 0.0)
        result = reference(*[x.astype(np.float64) for x in arrays], **options)
        return un.tree.map(lambda y: np.asarray(y).astype(dtype), result)

    return rounded


def real_function(call, reference, *, bad=(), dtypes=REALS, **options):
    bad = [(TypeError, lambda: call(np.ones(2, complex))), *bad]
    return unary(call, in_float64(reference), bad=bad, dtypes=dtypes, exact=False, **options)


def of_two(call, reference, **options):
    return binary(call, in_float64(reference), dtypes=FLOATS, exact=False, **options)


def along_axes(call, reference, **options):
    def every_way(function):
        return lambda x: [function(x, axis) for axis in (None, 0, (0, 2))]

    bad = [(ValueError, lambda: call(np.ones(2), 1)), (TypeError, lambda: call(np.ones(2) * 1j))]
    shapes = [[(2, 3, 2)], [(1, 1, 1)]]
    return Record(
        every_way(call),
        in_float64(every_way(reference)),
        shapes,
        bad,
        REALS,
        exact=False,
        **options,
    )


def weighted(logsumexp):
    return lambda a, b: [
        logsumexp(a, b=b * b),
        *logsumexp(a, -1, b, keepdims=True, return_sign=True),
    ]


def with_largest_of_one(x, axis, keepdims):
    return op("LogSum", axis=axis, keepdims=keepdims)(x / un.max(x, axis, keepdims=True))


def density_over_distribution(x):
    with mp.workdps(30):
        return mp.npdf(x) / mp.ncdf(x)


def bessel(x):
    return [un.special.i0(x), un.special.i1(x), op("BesselI", order=3)(x)]


def from_row(name, row):
    """SciPy's function, on few samples: the ops of the table differ only in kernel and slopes."""
    fixed = iter(ORDERS.get(name, [1.5] * len(row.slopes)))
    constants = [None if slope else next(fixed) for slope in row.slopes.values()]

    def with_constants(function):
        def call(*arrays):
            given = iter(arrays)
            return function(*[next(given) if x is None else x for x in constants])

        return call

    def from_scipy(*operands):
        result = getattr(scipy.special, row.name)(*operands)
        return result if row.part is None else result[row.part]

    def from_op(*operands):
        dtype = next(x.dtype for x in map(un.asarray, operands[::-1]) if x.ndim)
        return op(name)(*(un.asarray(x, dtype=dtype) for x in operands))

    call, reference = with_constants(from_op), with_constants(from_scipy)
    count = constants.count(None)
    shapes, bad = [[(2,)] * count], [(TypeError, lambda: call(*["text"] * count))]
    domain = DOMAINS.get(name, (0.2, 0.9))
    if row.is_complex:
        return Record(call, reference, shapes, bad, ("complex128",), domain, exact=False)
    return Record(call, in_float64(reference), shapes, bad, FLOATS, domain, exact=False)


def fractions(a, x):
    def each(fraction, *operands):
        return op("ContinuedFraction", fraction=fraction, orders=(0,) * len(operands))(*operands)

    return [each("lower gamma", a, x), each("upper gamma", a, x + 2)]


def powers_over_tails(a, x):
    lower, upper = scipy.special.gammainc(a, x), scipy.special.gammaincc(a, x + 2)
    density = scipy.stats.gamma(a).pdf
    return [density(x) * x / a / lower, density(x + 2) * (x + 2) / upper]


# What stands for the parameters that have no derivative, and the domains that are not the usual.
ORDERS = {f"Spherical{kind}n": [2] for kind in "JYIK"} | {"Expn": [2], "LambertW": [0, 1e-8]}
DOMAINS = {"NdtriExp": (-3, -0.2), "Zeta": (1.5, 3), "RiemannZeta": (1.5, 3)}

RECORDS = {name: from_row(name, row) for name, row in TABLE.items()} | {
    "ContinuedFraction": Record(
        fractions,
        in_float64(powers_over_tails),
        [[(2,), (2,)]],
        [(ValueError, lambda: fractions(np.ones(2), np.ones(3)))],
        ("float64",),
        (0.5, 1.5),
        exact=False,
        roundings=32,
    ),
    "Expit": real_function(un.special.expit, scipy.special.expit),
    "ExpitSlope": real_function(op("ExpitSlope"), scipy.stats.logistic.pdf),
    "Softplus": real_function(un.nn.softplus, lambda x: np.logaddexp(x, 0)),
    "special.log_expit": real_function(un.special.log_expit, scipy.special.log_expit),
    "Logit": real_function(un.special.logit, scipy.special.logit, domain=PROBABILITIES),
    "Erf": real_function(op("Erf"), scipy.special.erf),
    "Erfc": real_function(op("Erfc"), scipy.special.erfc),
    "ErfInv": real_function(un.special.erfinv, scipy.special.erfinv, domain=(-0.9, 0.9)),
    "Ndtr": real_function(un.special.ndtr, scipy.special.ndtr),
    "Ndtri": real_function(un.special.ndtri, scipy.special.ndtri, domain=PROBABILITIES),
    "LogNdtr": real_function(un.special.log_ndtr, scipy.special.log_ndtr),
    "LogNdtrSlope": real_function(
        op("LogNdtrSlope"),
        np.vectorize(density_over_distribution, otypes=[float]),
        domain=(-6, 2),
    ),
    "GammaLn": real_function(un.special.gammaln, scipy.special.gammaln, domain=POSITIVE),
    "BetaLn": of_two(un.special.betaln, scipy.special.betaln, domain=POSITIVE),
    "Digamma": real_function(op("Digamma"), scipy.special.digamma, domain=POSITIVE),
    "Polygamma": real_function(
        lambda x: [un.special.polygamma(n, x) for n in (1, 2)],
        lambda x: [scipy.special.polygamma(n, x) for n in (1, 2)],
        domain=(1, 4),
        bad=[
            (ValueError, lambda: un.special.polygamma(-1, 1.0)),
            (ValueError, lambda: un.special.polygamma(1.5, 1.0)),
        ],
    ),
    "BesselI": real_function(
        bessel, lambda x: [scipy.special.i0(x), scipy.special.i1(x), scipy.special.iv(3, x)]
    ),
    "XLogY": of_two(un.special.xlogy, scipy.special.xlogy, domain=POSITIVE),
    "XLog1pY": of_two(un.special.xlog1py, scipy.special.xlog1py, domain=(-0.8, 3)),
    "XLogYSlope": of_two(op("XLogYSlope", power=2), lambda x, y: x / y**2, domain=POSITIVE),
    "Entr": real_function(un.special.entr, scipy.special.entr, domain=POSITIVE),
    "RelEntr": of_two(un.special.rel_entr, scipy.special.rel_entr, domain=POSITIVE),
    "Weigh": of_two(op("Weigh"), np.multiply),
    "ExpFrom": of_two(op("ExpFrom"), lambda x, top: np.exp(x - top), domain=(-1, 1)),
    "LogSum": Record(
        lambda x: [with_largest_of_one(x, (0, 1), False), with_largest_of_one(x, (1,), True)],
        lambda x: [np.log(x.sum() / x.max()), np.log(x.sum(1) / x.max(1))[:, None]],
        [[(2, 3)], [(2, 1)]],
        [(ValueError, lambda: op("LogSum", axis=(1,))(np.ones(2)))],
        FLOATS,
        POSITIVE,
        exact=False,
        takes_special_values=False,
    ),
    "special.logsumexp": reduction(
        un.special.logsumexp,
        in_float64(scipy.special.logsumexp),
        axes=(None, (0, 2)),
        dtypes=REALS,
        exact=False,
    ),
    "special.logsumexp with weights": Record(
        weighted(un.special.logsumexp),
        in_float64(weighted(scipy.special.logsumexp)),
        [[(2, 3), (2, 3)], [(3,), (2, 1)]],
        [(ValueError, lambda: un.special.logsumexp(np.ones(2), b=np.ones(3)))],
        FLOATS,
        exact=False,
    ),
    "special.softmax": along_axes(un.special.softmax, scipy.special.softmax),
    "special.log_softmax": along_axes(un.special.log_softmax, scipy.special.log_softmax),
}
