"""Sparse matrices. Each is a container: a tensor of values, and a fixed `Pattern` of their places.

Read `pattern` first, then `entries`, which has the arithmetic. NumPy works out the pattern of a
result while tracing, and its values are ordinary gathers and scatters, so they need no rules.
`matrix` wraps `Entries` in SciPy's classes, with the help of `reading`, `indexing` and
`dense_results`. Only `solving` has ops of its own, whose kernels are in `factors` and `inverse`.
"""
