"""SciPy's `ndimage`, as plain functions. `options` has what `filters` and `sampling` share.

As in SciPy, all sums are in double precision, whatever the dtypes of the input and the result.
"""
