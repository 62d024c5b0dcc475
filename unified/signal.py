"""Convolutions and filters, with SciPy's names."""

from unified.core.process.namespaces import publish as _publish
from unified.gradients.rules import (
    convolve_grad as _convolve_grad,  # noqa: F401
    fft_grad as _fft_grad,  # noqa: F401
)
from unified.ops.signal.array_convolution import (
    convolve as convolve,
    convolve2d as convolve2d,
    correlate as correlate,
    correlate2d as correlate2d,
    fftconvolve as fftconvolve,
    oaconvolve as oaconvolve,
)
from unified.ops.signal.filters import (
    filtfilt as filtfilt,
    lfilter as lfilter,
    lfilter_zi as lfilter_zi,
    sosfilt as sosfilt,
)

_publish(__name__)
