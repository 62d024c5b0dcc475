"""What a traced function gets for a series or a data frame: a tensor that knows its columns."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
from attrs import field, frozen
from numpy.typing import DTypeLike

from unified.core.dims import Dim
from unified.core.dtypes import DType, is_inexact
from unified.core.errors import ArgumentError, UnknownNameError
from unified.core.handles import Array
from unified.core.marks import internally, put_mark
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.core.tensor.labels import AlignmentWarning, PandasDefaultWarning, changed, labels_of
from unified.core.tensor.tables import Table, column_values, is_plain
from unified.core.warnings import warn
from unified.ops.basic.creation import asarray, to_tensor
from unified.ops.basic.shaping import stack

_LARGEST_EXACT_INTEGER = 2**53


@frozen
class Layout:
    """What is fixed in a trace of a series or a frame. Its values and its index are not."""

    #: The labels of the columns, or None for a series.
    names: tuple[Hashable, ...] | None = None
    dtypes: tuple[DType, ...] = ()
    #: By position, the bytes of the columns whose integers a floating matrix would round.
    exact: tuple[tuple[int, bytes], ...] = ()
    #: `names`, as pandas has them.
    columns: Table = field(default=None, eq=False)

    @staticmethod
    def of(table: Table, values: Array) -> "Layout":
        """The layout of a series or a frame that has these values."""
        if table.ndim == 1:
            return Layout()
        dtypes = tuple(
            table.dtypes if is_plain(table) else (column_values(x).dtype for _, x in table.items())
        )
        exact = tuple(
            (i, column_values(table.iloc[:, i]).tobytes())
            for i, dtype in enumerate(dtypes if is_inexact(values.dtype) else ())
            if dtype.kind in "iu" and abs(values[:, i]).max(initial=0) >= _LARGEST_EXACT_INTEGER
        )
        return Layout(tuple(table.columns), dtypes, exact, table.columns)

    def __str__(self) -> str:
        if self.names is None:
            return "series"
        columns = (f"{name!r}: {x}" for name, x in zip(self.names, self.dtypes, strict=True))
        return f"frame of {', '.join(columns)},"

    def box(self, tensor: Tensor) -> Tensor:
        """A box with this layout, to take the place of a new one."""
        table = object.__new__(TableTensor if self.names is None else FrameTensor)
        table._layout = self
        box: Tensor = table
        box._handle, box._scope, box._view = tensor._handle, tensor._scope, tensor._view
        box._log, box._is_array = None, True
        return box


class TableTensor(Tensor):
    """A series that was passed to a traced function, and what a frame has in common with one."""

    __slots__ = ("_layout",)

    _layout: Layout

    def to_numpy(self, dtype: DTypeLike | None = None, copy: bool = False) -> Tensor:
        """The values without their labels. They are traced, so this is still a tensor."""
        return asarray(Tensor(self.handle), dtype)

    @property
    def values(self) -> Tensor:
        """The same as `to_numpy()`."""
        return self.to_numpy()

    def copy(self, order: str = "C") -> Tensor:
        """A new box with the same values and labels."""
        return self._layout.box(apply("Cast", self, dtype=self.dtype))

    def __getitem__(self, key: object) -> Tensor:
        result = super().__getitem__(key)
        return self._layout.box(result) if labels_of(result._handle) else result


def _by_column(name: str) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, **options: Any) -> Any:
        if not args and "axis" not in options:
            warn(
                f"pandas' .{name}() goes column by column, but in a traced function a data frame "
                "is a matrix, and this takes all its elements. Say axis=0, or axis=None",
                PandasDefaultWarning,
            )
        return getattr(Tensor, name)(self, *args, **options)

    return method


class FrameTensor(TableTensor):
    """A data frame that was passed to a traced function: a matrix whose columns have names."""

    __slots__ = ()

    sum, prod, mean, std, var = map(_by_column, ("sum", "prod", "mean", "std", "var"))
    max, min, any, all = map(_by_column, ("max", "min", "any", "all"))
    cumsum, cumprod = map(_by_column, ("cumsum", "cumprod"))

    @property
    def columns(self) -> Table:
        """The labels of the columns."""
        return self._layout.columns

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):  # Libraries probe for their protocols.
            raise AttributeError(name)
        if name not in self.columns:
            raise AttributeError(
                f"in a traced function a data frame is a tensor with the columns "
                f"{list(self.columns)}, and has no {name!r}"
            )
        return self[name]

    def __contains__(self, value: TensorLike) -> bool:
        return value in self.columns if isinstance(value, str) else super().__contains__(value)

    def __iter__(self) -> Iterator[Tensor]:
        warn(
            "pandas iterates over the labels of a data frame's columns, but in a traced function "
            "it is a matrix, and this takes its rows. Iterate over d.columns, or d.to_numpy()",
            PandasDefaultWarning,
        )
        return (Tensor.__getitem__(self, i) for i in range(len(self)))

    def __getitem__(self, key: object) -> Tensor:
        is_several = isinstance(key, list) or (hasattr(key, "dtype") and np.ndim(key) == 1)  # type: ignore[arg-type]
        keys: list[object] = [key]
        if is_several and not isinstance(key, Tensor):
            is_mask = getattr(key, "dtype", None) == np.bool_
            keys = [] if is_mask else list(key)  # type: ignore[call-overload]
        if keys and all(map(self._is_name, keys)):
            positions = [i for name in keys for i in self._positions(name)]
            is_one = len(positions) == 1 and not is_several
            return self._column(positions[0]) if is_one else self._columns(positions)
        if keys and all(_is_integer(x) and x in self.columns for x in keys):
            warn(
                "pandas would take this for the label of a column, but in a traced function an "
                "integer picks a row of a data frame. Write d[:, j] for a column, or d[i, :]",
                AlignmentWarning,
            )
        return super().__getitem__(key)

    def __setitem__(self, key: object, value: TensorLike) -> None:
        if isinstance(key, str):
            raise ArgumentError(
                f"a traced function cannot set the column {key!r} of a data frame; keep the new "
                "values under a name of their own, or add the column before the call"
            )
        super().__setitem__(key, value)

    def _is_name(self, key: object) -> bool:
        """Whether a key can only be meant as a label, and not as an index of a matrix."""
        if isinstance(key, tuple):
            return any(isinstance(part, str) for part in key)
        if isinstance(key, int | np.integer | slice | Dim) or not isinstance(key, Hashable):
            return False
        return isinstance(key, str | float) or key in (self._layout.names or ())

    def _positions(self, name: object) -> list[int]:
        names = self._layout.names or ()
        if found := [i for i, each in enumerate(names) if each == name]:
            return found
        raise UnknownNameError(f"this data frame has no column {name!r}; it has {list(names)}")

    def _values_of(self, position: int) -> Tensor:
        dtype, exact = self._layout.dtypes[position], dict(self._layout.exact)
        if position in exact:
            return to_tensor(np.frombuffer(exact[position], dtype))
        with internally():
            column = Tensor(self.handle)[:, position]
            return apply("Cast", column if dtype.kind == "c" else column.real, dtype=dtype)

    def _column(self, position: int) -> Tensor:
        column = self._values_of(position)
        if mark := labels_of(self.handle):
            put_mark(column._handle, mark.moved(mark.axes[:1], lambda mask: mask[:, position]))
        return Layout().box(column)

    def _columns(self, positions: list[int]) -> Tensor:
        matrix, exact = stack(list(map(self._values_of, positions)), 1), dict(self._layout.exact)
        if mark := labels_of(self.handle):
            axes = mark.axes[0], changed(mark.axes[1], lambda labels: labels[positions])
            put_mark(matrix._handle, mark.moved(axes, lambda mask: mask[:, positions]))
        columns = self.columns[positions]
        return Layout(
            tuple(columns),
            tuple(self._layout.dtypes[i] for i in positions),
            tuple((new, exact[old]) for new, old in enumerate(positions) if old in exact),
            columns,
        ).box(matrix)


def _is_integer(key: object) -> bool:
    return isinstance(key, int | np.integer) and not isinstance(key, bool)
