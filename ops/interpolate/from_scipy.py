"""Our counterparts of SciPy's interpolators. They take over what SciPy has already solved for."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate

from unified.core.tensor import Tensor
from unified.ops.interpolate.grids import RegularGridInterpolator, check_method
from unified.ops.interpolate.lines import interp1d
from unified.ops.interpolate.polynomials import PPoly, choose_extrapolation


def _piecewise_polynomial(theirs: Any) -> PPoly | None:
    if theirs.x[0] > theirs.x[-1]:
        return None
    extrapolate = choose_extrapolation(theirs.extrapolate, True)
    return PPoly._of(c=theirs.c, x=theirs.x, extrapolate=extrapolate, axis=theirs.axis)


def _b_spline(theirs: Any) -> Callable[..., Tensor]:
    """Only its call, as it integrates by other conventions than a piecewise polynomial."""
    k, axis = theirs.k, theirs.axis
    x = np.unique(theirs.t[k : len(theirs.t) - k])
    terms = [np.moveaxis(theirs(x[:-1], n), axis, 0) / math.factorial(n) for n in range(k, -1, -1)]
    extrapolate = choose_extrapolation(theirs.extrapolate, True)
    return PPoly._of(c=np.stack(terms), x=x, extrapolate=extrapolate, axis=axis).__call__


def _line(theirs: Any) -> interp1d:
    # It has no public record of its kind.
    spline = theirs._spline if theirs._kind == "spline" else None
    ours = interp1d._of(
        x=theirs.x,
        y=theirs.y,
        axis=theirs.axis,
        _kind=theirs._kind if spline is None else spline.k,
        _coefficients=None,
    )
    if spline is not None:
        shape = np.moveaxis(theirs.y, theirs.axis, 0).shape
        has_nan = spline.k > 1 and (np.isnan(theirs.y).any() or np.isnan(theirs.x).any())
        coefficients = spline.c.reshape(shape)
        ours._coefficients = coefficients * np.nan if has_nan else coefficients
    ours._set_bounds(theirs.bounds_error, theirs.fill_value)
    return ours


def _grid(theirs: Any) -> RegularGridInterpolator:
    return RegularGridInterpolator._of(
        grid=theirs.grid,
        values=theirs.values,
        fill_value=theirs.fill_value,
        method=check_method(theirs.method),
        bounds_error=bool(theirs.bounds_error),
        _coefficients=getattr(getattr(theirs, "_spline", None), "c", None),
    )


def from_scipy(theirs: object) -> Callable[..., Tensor] | None:
    """Ours that gives what this object of `scipy.interpolate` gives, or None if there is none."""
    if isinstance(theirs, interpolate.PPoly):
        return _piecewise_polynomial(theirs)
    if isinstance(theirs, interpolate.BSpline):
        return _b_spline(theirs)
    if isinstance(theirs, interpolate.interp1d):
        return _line(theirs)
    if isinstance(theirs, interpolate.RegularGridInterpolator):
        return _grid(theirs)
    return None
