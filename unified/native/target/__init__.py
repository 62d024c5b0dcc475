"""Stage 1: what code is written for.

`machine` has the `Machine` record, which later stages are given. `tuning` has every threshold, each
with its reason. `externals` finds the C functions that SciPy and NumPy export, and `ufunc_loops`
and `fourier_loops` the C loops of ufuncs.
"""
