"""Filtering and sampling arrays of any number of axes, with SciPy's names."""

from unified.core.process.namespaces import publish as _publish
from unified.gradients.rules import convolve_grad as _convolve_grad  # noqa: F401
from unified.ops.ndimage.filters import (
    convolve as convolve,
    convolve1d as convolve1d,
    correlate as correlate,
    correlate1d as correlate1d,
    gaussian_filter as gaussian_filter,
    gaussian_filter1d as gaussian_filter1d,
    laplace as laplace,
    sobel as sobel,
    uniform_filter as uniform_filter,
    uniform_filter1d as uniform_filter1d,
)
from unified.ops.ndimage.sampling import map_coordinates as map_coordinates, shift as shift

_publish(__name__)
