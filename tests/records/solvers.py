"""The ops under the solvers. `test_optimize` and `test_integrate` test the solvers themselves."""

import numpy as np

import unified as un
from records.kinds import FLOATS, POSITIVE, Record
from unified.ops.effects.checks import require


def logarithm(x):
    ends = un.full_like(x, -3), un.full_like(x, 3)
    return un.optimize.brentq(lambda y: un.exp(y) - x, *ends, xtol=1e-16)


def required_positive(x):
    require(x > 0, "{} is not positive", x)
    return un.array(x)


SCALARS = {"dtypes": FLOATS, "domain": POSITIVE, "takes_special_values": False}

RECORDS = {
    "Solver": Record(
        logarithm, np.log, [[()]], [(ValueError, lambda: logarithm(-1.0))], exact=False, **SCALARS
    ),
    "Require": Record(
        required_positive,
        np.copy,
        [[()], [(2, 3)], [(0,)]],
        [(ValueError, lambda: required_positive(-1.0))],
        **SCALARS,
    ),
}
