"""The values of a pandas series or data frame, as arrays. We never import pandas ourselves."""

import sys
from typing import Any, TypeAlias

import numpy as np

from unified.core.dtypes import SUPPORTED, float64
from unified.core.errors import DTypeError
from unified.core.handles import Array

#: A series or a data frame.
Table: TypeAlias = Any


def is_table(value: object) -> bool:
    """Whether `value` is a series or a data frame."""
    pandas = sys.modules.get("pandas")
    # Another thread may be halfway through importing it.
    return pandas is not None and isinstance(
        value, (getattr(pandas, "Series", ()), getattr(pandas, "DataFrame", ()))
    )


def _numbers_in(table: Table) -> Array | None:
    """The elements of a table of objects, such as a transposed frame, if all are numbers."""
    objects = np.where(table.isna(), np.nan, table.to_numpy())
    kinds = set(map(type, objects.flat))
    if not all(issubclass(kind, int | float | complex | np.number | np.bool_) for kind in kinds):
        return None
    numbers = np.array(objects.tolist()).reshape(objects.shape)
    return numbers.astype(float64) if numbers.dtype == object else numbers  # Beyond 64 bits.


def column_values(column: Table) -> Array:
    """The elements of a series. Missing ones are NaN, which makes floats of the others."""
    if column.dtype == object and (numbers := _numbers_in(column)) is not None:
        return numbers
    dtype = getattr(column.dtype, "numpy_dtype", None)  # The nullable dtypes have one.
    values: Array
    if dtype is None or dtype.kind not in "biufc":
        values = np.asarray(column)
    elif column.hasnans:
        values = column.to_numpy(dtype if dtype.kind in "fc" else float64, na_value=np.nan)
    else:
        values = column.to_numpy(dtype)
    if values.dtype.kind not in "biufc":
        name = "this series" if column.name is None else f"the column {column.name!r}"
        raise DTypeError(
            f"a tensor holds numbers or booleans, but {name} has dtype {column.dtype}; leave it "
            "out, or convert it, as with pd.get_dummies or .astype(float)"
        )
    return values


def is_plain(frame: Table) -> bool:
    """Whether pandas itself makes a numeric matrix of a frame. It does not mix in booleans."""
    dtypes = set(frame.dtypes)
    return all(isinstance(x, np.dtype) and x in SUPPORTED for x in dtypes) and (
        len(dtypes) < 2 or all(x.kind != "b" for x in dtypes)
    )


def table_values(table: Table) -> Array:
    """A vector or a matrix, in the dtype to which NumPy promotes the columns. It may be no copy."""
    if table.ndim == 1:
        return column_values(table)
    if is_plain(table):
        return np.asarray(table)
    if set(table.dtypes) == {np.dtype(object)} and (numbers := _numbers_in(table)) is not None:
        return numbers
    return np.stack([column_values(column) for _, column in table.items()], axis=1)
