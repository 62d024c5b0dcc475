"""The ops under the solvers. `test_optimize` and `test_integrate` test the solvers themselves."""

import numpy as np

import unified as un
from records.kinds import FLOATS, POSITIVE, Record
from unified.ops.effects.checks import require, warn_unless
from unified.solvers.solver_op import Method, defer


def logarithm(x):
    ends = un.full_like(x, -3), un.full_like(x, 3)
    return un.optimize.brentq(lambda y: un.exp(y) - x, *ends, xtol=1e-16)


def required_positive(x):
    require(x > 0, "{} is not positive", x)
    return un.array(x)


def warned_unless_positive(x):
    warn_unless(un.greater(x, 0), "{} is not positive", x, category=un.errors.ToleranceWarning)
    return un.array(x)


def deferred_square(x):
    square = Method("square", lambda orders, x: [x * x], "square")
    return defer(square, un.asarray(x), like=[0])[0]


SCALARS = {"dtypes": FLOATS, "domain": POSITIVE, "takes_special_values": False}

RECORDS = {
    "Solver": Record(
        logarithm, np.log, [[()]], [(ValueError, lambda: logarithm(-1.0))], exact=False, **SCALARS
    ),
    "DeferredSolver": Record(
        deferred_square, np.square, [[(3,)]], [(TypeError, lambda: deferred_square("x"))], **SCALARS
    ),
    "Warn": Record(
        warned_unless_positive,
        np.copy,
        [[()], [(2, 3)], [(0,)]],
        [(TypeError, lambda: warned_unless_positive("x"))],
        **SCALARS,
    ),
    "Require": Record(
        required_positive,
        np.copy,
        [[()], [(2, 3)], [(0,)]],
        [(ValueError, lambda: required_positive(-1.0))],
        **SCALARS,
    ),
}
