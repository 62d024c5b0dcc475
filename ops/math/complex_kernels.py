"""Kernels for the functions whose complex form NumPy gets wrong near 0 or at infinity."""

import numpy as np

from unified.core.handles import Array


def _is_complex(x: Array) -> bool:
    return isinstance(x, complex) or (hasattr(x, "dtype") and x.dtype.kind == "c")


def expm1(x: Array) -> Array:
    """`np.expm1`, with the special values of `exp`."""
    if not _is_complex(x):
        return np.expm1(x)
    result = np.where(np.abs(x) < np.inf, np.expm1(x), np.nan)
    # Its products of an infinity and 0 are NaN, and so far out nothing cancels.
    result = np.where(np.isfinite(result), result, np.exp(x) - 1)
    result.real[x == 0] = 0
    return result


def log1p(x: Array) -> Array:
    """`np.log1p`, whose real part keeps its digits near 0, and does not overflow."""
    if not _is_complex(x):
        return np.log1p(x)
    result, a, b = np.array(np.log1p(x)), x.real, x.imag
    np.copyto(result.real, np.log1p(a * (2 + a) + b * b) / 2, where=np.abs(x) < 0.5)
    if np.any(is_infinite := result.real == np.inf):
        np.copyto(result.real, np.log(x).real, where=is_infinite)
    return result


def tanh(x: Array) -> Array:
    """`np.tanh`, whose imaginary zero at infinity has the sign that the Array API asks for."""
    if not _is_complex(x):
        return np.tanh(x)
    result = np.array(np.tanh(x))
    np.copysign(0, x.imag, out=result.imag, where=np.isinf(x.real))
    return result
