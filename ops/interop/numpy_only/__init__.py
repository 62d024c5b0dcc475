"""NumPy's functions and options that a tensor reaches only by NumPy's spelling.

Each function is entered in the table `counterparts.NUMPY_ONLY` by `answers`, and has NumPy's names
and defaults for the parameters that it takes. All are plain functions over ops. This package is
loaded by the first call that no public function can answer.
"""

from unified.ops.interop.numpy_only import (
    arranging as arranging,
    bits as bits,
    folds as folds,
    histograms as histograms,
    memory_order as memory_order,
    numbers as numbers,
    padding as padding,
    polynomials as polynomials,
    quantiles as quantiles,
    sets as sets,
    statistics as statistics,
    ufunc_methods as ufunc_methods,
    writers as writers,
)
