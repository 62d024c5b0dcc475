"""SciPy's own functions, differentiated. `test_interop` runs this with SCIPY_ARRAY_API=1."""

import numpy as np
import pytest
import scipy
from scipy import integrate, special, stats
from scipy.spatial.transform import Rotation

import unified as un

X = np.array([0.3, 1.2, 0.7, 1.9, 0.4])
POINTS = np.array([[1.0, 2.0, 3.0], [0.5, -1.0, 0.0]])


def rotated(v):
    return Rotation.from_rotvec(v).apply(v.__array_namespace__().asarray(POINTS))


CASES = [
    (special.logsumexp, X),
    (special.erf, X),
    (stats.zscore, X),
    (stats.skew, X),
    (stats.entropy, X),
    (lambda y: integrate.trapezoid(y, y * y * y), X),
]

if np.lib.NumpyVersion(scipy.__version__) >= "1.17.0":
    CASES += [(rotated, X[:3]), (rotated, np.zeros(3))]
else:  # It is written in Cython, for NumPy's arrays alone.
    with pytest.raises(un.errors.DroppedGradientError):
        un.jacobian(rotated)(X[:3])

BRANCHING, THROUGH_NUMPY = [], [stats.norm.logpdf]
if np.lib.NumpyVersion(scipy.__version__) >= "1.18.0":
    BRANCHING += [stats.skew, stats.entropy]  # They look for NaN with a Python `if`.
    CASES.append((integrate.simpson, X))
else:
    THROUGH_NUMPY.append(integrate.simpson)

for f, x in CASES:
    un.assert_gradients(f, x)
    eager = un.jacobian(f)(x)
    for implementation in ("graph", "native"):
        compiled = un.function(f, implementation=implementation)
        if f in BRANCHING:
            with pytest.raises(un.errors.TracingError, match="cannot branch"):
                compiled(x)
            continue
        un.assert_gradients(compiled, x)
        np.testing.assert_allclose(compiled(x), f(x), rtol=1e-12)
        slopes = un.function(un.jacobian(f), implementation=implementation)(x)
        np.testing.assert_allclose(slopes, eager, rtol=1e-12, atol=1e-14)

for f in THROUGH_NUMPY:
    gradient = un.grad(lambda x, f=f: un.sum(f(x)))
    for call in (gradient, un.function(gradient)):
        with pytest.raises(un.errors.DroppedGradientError):
            call(X)

print("all agree")
