"""Interpolation, with SciPy's names."""

from unified.core.process.namespaces import publish as _publish
from unified.gradients.rules import linalg_grad as _linalg_grad  # noqa: F401
from unified.ops.interpolate.cubic import (
    CubicHermiteSpline as CubicHermiteSpline,
    CubicSpline as CubicSpline,
    PchipInterpolator as PchipInterpolator,
)
from unified.ops.interpolate.grids import (
    RegularGridInterpolator as RegularGridInterpolator,
    interpn as interpn,
)
from unified.ops.interpolate.lines import interp1d as interp1d
from unified.ops.interpolate.polynomials import PPoly as PPoly

_publish(__name__)
