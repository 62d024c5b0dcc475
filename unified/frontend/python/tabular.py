"""The parts of pandas that a loop reads item by item, as arrays and lists that it can index."""

import sys

import numpy as np

from unified.core.handles import Array
from unified.frontend.values.slots import Value


def is_numeric_series(value: Value) -> bool:
    """Whether this is a series of NumPy's numbers or booleans."""
    is_series = type(value) is getattr(sys.modules.get("pandas"), "Series", None)
    return is_series and isinstance(value.dtype, np.dtype) and value.dtype.kind in "biuf"


def by_position(value: Value) -> Array | None:
    """If this is the `.iloc` of a series, the array that gives the same for an integer."""
    is_indexer = type(value).__name__ == "_iLocIndexer" and is_numeric_series(value.obj)
    return value.obj.to_numpy() if is_indexer else None
