"""The table of SciPy's functions, against SciPy."""

import inspect
import operator
import sys

import numpy as np
import pytest
import scipy
from helpers import assert_like_original, run_python
from scipy import fft, integrate, linalg, optimize, special

import unified as un
from unified.ops.interop.numpy_dispatch import NoCounterpartError
from unified.ops.interop.scipy_calls import _TABLE, answered_names, counterpart

# Not symmetric, so that it shows which triangle is read. Either one is positive definite.
X = np.array([[3.1, 0.4, -0.7], [0.9, 2.2, 0.3], [0.2, -0.5, 4.3]])
STRUCTURES = [None, "sym", "her", "pos", "diagonal", "upper triangular", "lower triangular"]


def squared(parts):
    """The signs of eigenvectors and singular vectors are open."""
    return [part**2 for part in parts]


def swing(y, t, k):
    return [y[1], -k * np.sin(y[0])]


#: Each takes `on`, which gives the function to call for one of SciPy's.
CASES = {
    "solve": lambda on, x: [
        *[on(linalg.solve)(x, x[0] ** 2, assume_a=kind) for kind in STRUCTURES],
        on(linalg.solve)(x, x.T, True, assume_a="pos", check_finite=False),
        on(linalg.solve)(x, x[0], transposed=True),
        on(linalg.solve_triangular)(x, x[0]),
        on(linalg.solve_triangular)(x, x, "T", True, unit_diagonal=True),
    ],
    "cholesky": lambda on, x: [
        on(linalg.cholesky)(x),
        on(linalg.cholesky)(a=x * 1, lower=True, overwrite_a=True),
        on(linalg.cho_solve)(on(linalg.cho_factor)(x), x[0]),
    ],
    "matrices": lambda on, x: [
        *[on(f)(x) for f in (linalg.inv, linalg.det, linalg.expm, linalg.norm, linalg.svdvals)],
        on(linalg.norm)(x, 1, 0),
        on(linalg.block_diag)(x, x[0], 2.0),
        on(linalg.toeplitz)(x[0], x[1, :2]),
        on(linalg.toeplitz)(x[0]),
    ],
    "eigenvalues": lambda on, x: [
        squared(on(linalg.eigh)(x)),
        squared(on(linalg.eigh)(x, x @ x, lower=False, subset_by_index=[1, 2])),
        on(linalg.eigh)(x, eigvals_only=True),
        on(linalg.eigvalsh)(x, lower=False),
        (on(linalg.eigvals)(x) ** 3).sum(),
    ],
    "factors": lambda on, x: [
        squared(on(linalg.svd)(x[:2], False)),
        on(linalg.svd)(x, compute_uv=False, lapack_driver="gesvd"),
        on(linalg.qr)(x[:, :2]),
        on(linalg.qr)(x[:, :2], mode="economic"),
        on(linalg.qr)(x[:, :2], mode="r"),
    ],
    "least squares": lambda on, x: [
        on(linalg.lstsq)(x[:, :2], x[:, 2])[:2],
        on(linalg.lstsq)(x[:, :2], x**2)[3],
        on(linalg.pinv)(x[:2]),
        on(linalg.pinv)(x, atol=2.5),
    ],
    "special": lambda on, x: [
        on(special.logsumexp)(x, 1, x**2),
        on(special.softmax)(x),
        on(special.log_softmax)(x, axis=0),
        on(special.polygamma)(1, x**2 + 1),
    ],
    "fft": lambda on, x: [
        *[on(f)(x) for f in (fft.fft, fft.ifft2, fft.rfftn, fft.irfft, fft.hfft, fft.fftshift)],
        on(fft.rfft)(x, 4, 0, "ortho", workers=2),
        on(fft.fftfreq)(4, x[0, 0]),
    ],
    "solvers": lambda on, x: [
        on(integrate.trapezoid)(x, x[0], axis=0),
        on(integrate.odeint)(swing, [x[0, 1], 0], [0, 0.5, 1], (x[0, 0],), rtol=1e-13, atol=1e-13),
        np.sin(on(optimize.brentq)(lambda v, c: v**3 - c, 0, 3, (x[0, 0],), 1e-15)),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_values_dtypes_and_slopes(mode, name):
    case = CASES[name]
    assert_like_original(lambda x: case(counterpart, x), lambda x: case(lambda f: f, x), X)


@pytest.mark.parametrize("name", _TABLE)
def test_every_row_has_scipys_signature(name):
    theirs = operator.attrgetter(name)(scipy)
    assert inspect.signature(counterpart(theirs)) == inspect.signature(theirs)


@pytest.mark.parametrize("other", [linalg.schur, special.erf, np.linalg.solve, len, [], None])
def test_anything_else_has_no_counterpart(other):
    assert counterpart(other) is None


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (linalg.qr, {"pivoting": True}),
        (linalg.qr, {"mode": "raw"}),
        (linalg.eigh, {"subset_by_value": (0, 1)}),
        (linalg.eigvals, {"b": X}),
    ],
)
def test_an_option_that_we_lack_is_named(function, options):
    with pytest.raises(NoCounterpartError, match=f"cannot take {min(options)}="):
        counterpart(function)(un.asarray(X), **options)


def test_an_option_that_we_lack_may_be_given_at_its_default():
    found = counterpart(integrate.odeint)(lambda y, t: -y, 1, [0, 1], full_output=False, hmin=0.0)
    np.testing.assert_allclose(found.numpy(), [[1], [np.exp(-1)]], rtol=1e-6, strict=True)


@pytest.mark.slow
def test_the_table_imports_nothing_of_scipys():
    source = """
import sys, unified
from unified.ops.interop.scipy_calls import counterpart
print(counterpart(len), [name for name in sys.modules if name.startswith("scipy")])
"""
    assert run_python(source) == "None []"


def test_each_covered_function_gives_ours_all_that_it_needs():
    for module, names in answered_names().items():
        for name in names:
            theirs = getattr(sys.modules[module], name)
            if isinstance(theirs, np.ufunc) or theirs is np.sinc:
                continue
            ours = counterpart(theirs)
            assert ours is not None, f"{module}.{name}"
            inner = inspect.getclosurevars(ours).nonlocals if inspect.isfunction(ours) else {}
            if "names" in inner:  # It passes its arguments on by name.
                parameters = inspect.signature(inner["ours"]).parameters.values()
                needed = {x.name for x in parameters if x.default is x.empty and x.kind < 2}
                assert needed <= {*inner["names"].values()}, f"{module}.{name}"


def test_spherical_harmonics():
    def program(x):
        return special.sph_harm_y(2, 1, x[0], x[1])

    assert_like_original(un.convert(program), program, X)
