"""The C loops of NumPy's Fourier transforms, which run pocketfft. They are generalised ufuncs."""

from unified.native.target.ufunc_loops import UfuncLoop, find_ufunc

MODULE = "numpy.fft._pocketfft_umath"
# Each takes a row and a factor, and gives a row.
_SIGNATURES = ("(n),()->(m)", "(m),()->(n)")


def fourier_loop(name: str, types: str) -> UfuncLoop | None:
    """The loop of one transform for these dtypes, if this NumPy has it."""
    ufunc, loop = find_ufunc(MODULE, name), UfuncLoop(MODULE, name, types)
    return loop if ufunc and ufunc.signature in _SIGNATURES and loop.addresses() else None
