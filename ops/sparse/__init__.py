"""Sparse matrices. Each is a container: a tensor of values, and a fixed `Pattern` of their places.

Read `pattern` first, and then `matrix`. NumPy works out the pattern of a result while tracing, and
its values are ordinary gathers and scatters, so they need no rules. Only `solving` has ops of its
own, whose kernels are in `factors` and `inverse`.
"""
