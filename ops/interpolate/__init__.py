"""Interpolators with SciPy's names, as plain functions over indexing and a banded solve.

`base` makes each class a container. `polynomials` evaluates what `cubic` fits. `bsplines` serves
`lines`, `grids` and `ndimage`. `from_scipy` gives our counterpart of an object of SciPy's.
"""
