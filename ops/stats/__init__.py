"""Probability distributions, with SciPy's names. Read `standard` first, then `univariate`.

A distribution of one variable is a `Standard` form, which has the formulas, inside a `Continuous`
or a `Discrete`, which shifts and scales it and sees to the edges. None has an op of its own.
"""
