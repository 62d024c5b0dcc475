"""`x.flat`."""

import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unified.core import tree
from unified.core.dims import is_unknown
from unified.core.dtypes import bool_
from unified.core.errors import IndexingError
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result
from unified.ops.basic.creation import arange, copy
from unified.ops.basic.shaping import ravel
from unified.ops.interop.writing import put_flat, put_in_turn, split_positions


def _with_tensors(arguments: tree.Tree) -> tree.Tree:
    return tree.map(lambda x: x.copy() if isinstance(x, Flat) else x, arguments)


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[["Flat", object], Any]:
    return lambda self, other: compare(self.copy(), _with_tensors(other))


class Flat:
    """The elements of a tensor row by row, to be read, written or iterated over."""

    __slots__ = ("base", "index")

    def __init__(self, base: Tensor) -> None:
        self.base = base
        #: The position of the element that iteration gives next.
        self.index = 0

    def copy(self) -> Tensor:
        """The elements as a new vector."""
        return self.base.flatten()

    def __len__(self) -> int:
        return operator.index(self.base.size)

    def __iter__(self) -> Iterator[Tensor]:
        return self

    def __next__(self) -> Tensor:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def _positions(self, key: Any) -> Any:
        """In NumPy's array where they are known, so that only those elements count as written."""
        size = self.base.size
        if is_unknown(size) or any(isinstance(x, Tensor) for x in tree.leaves(key)):
            return arange(size)[key]
        try:
            if type(key) is int:
                return np.asarray(range(size)[key])
            if isinstance(key, slice):
                return np.arange(*key.indices(size))
            return np.asarray(np.arange(len(self))[key])
        except IndexError:
            raise IndexingError(f"cannot index {size} elements with {key!r:.60}") from None

    def __getitem__(self, key: object) -> Tensor:
        if type(key) is int and self.base.ndim and not is_unknown(self.base.size):
            return self.base[split_positions(int(self._positions(key)), self.base.shape)]
        return as_result(copy(ravel(self.base)[key]))

    def __setitem__(self, key: object, values: TensorLike) -> None:
        values = _with_tensors(values)
        if isinstance(key, Tensor) and key.dtype == bool_:
            put_in_turn(self.base, key, values)
        else:
            put_flat(self.base, self._positions(key), values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.copy(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: Any) -> Any:
        return getattr(ufunc, method)(*_with_tensors(inputs), **_with_tensors(options))

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Collection[type],
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> object:
        return function(*_with_tensors(args), **_with_tensors(kwargs))

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __hash__ = None  # type: ignore[assignment]
