"""NumPy's ways to join and split tensors, over `concat` and slicing."""

import itertools
from collections.abc import Callable, Sequence
from typing import overload

from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.errors import ArgumentError, ShapeError
from unified.core.shapes import normalize_axis
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.graph.sizes import require_equal
from unified.ops.array.indexing import along, known_values
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import concat, each_as, reshape


def _prepend_axes(x: TensorLike, ndim: int) -> Tensor:
    """`x` with axes of size 1 in front, until it has this many."""
    tensor = to_tensor(x)
    missing = ndim - tensor.ndim
    return reshape(tensor, (1,) * missing + tensor.shape) if missing > 0 else tensor


def _map_arguments(
    function: Callable[[TensorLike], Tensor], arrays: Sequence[TensorLike]
) -> Tensor | tuple[Tensor, ...]:
    return function(arrays[0]) if len(arrays) == 1 else tuple(map(function, arrays))


@overload
def atleast_1d(x: TensorLike, /) -> Tensor: ...
@overload
def atleast_1d(*arrays: TensorLike) -> Tensor | tuple[Tensor, ...]: ...
def atleast_1d(*arrays: TensorLike) -> Tensor | tuple[Tensor, ...]:
    """The tensor with at least one axis; or a tuple, if several are given."""
    return _map_arguments(lambda x: _prepend_axes(x, 1), arrays)


@overload
def atleast_2d(x: TensorLike, /) -> Tensor: ...
@overload
def atleast_2d(*arrays: TensorLike) -> Tensor | tuple[Tensor, ...]: ...
def atleast_2d(*arrays: TensorLike) -> Tensor | tuple[Tensor, ...]:
    """The tensor with at least two axes, a vector as a row; or a tuple, if several are given."""
    return _map_arguments(lambda x: _prepend_axes(x, 2), arrays)


@overload
def atleast_3d(x: TensorLike, /) -> Tensor: ...
@overload
def atleast_3d(*arrays: TensorLike) -> Tensor | tuple[Tensor, ...]: ...
def atleast_3d(*arrays: TensorLike) -> Tensor | tuple[Tensor, ...]:
    """As `atleast_2d`, and then a matrix gets a last axis of size 1."""
    return _map_arguments(
        lambda x: y[..., None] if (y := _prepend_axes(x, 2)).ndim == 2 else y, arrays
    )


def concatenate(
    arrays: Sequence[TensorLike], /, axis: int | None = 0, *, dtype: DTypeLike | None = None
) -> Tensor:
    """NumPy's name for `concat`."""
    return concat(each_as(arrays, dtype), axis=axis)


def append(x: TensorLike, /, values: TensorLike, axis: int | None = None) -> Tensor:
    """`x` followed by `values` along `axis`; by default, both flattened."""
    return concat([x, values], axis=axis)


def vstack(arrays: Sequence[TensorLike], /) -> Tensor:
    """The tensors one below another. Vectors count as rows."""
    return concat([atleast_2d(x) for x in arrays])


def hstack(arrays: Sequence[TensorLike], /) -> Tensor:
    """The tensors side by side: joined along axis 1, or end to end if they are vectors."""
    tensors = [atleast_1d(x) for x in arrays]
    return concat(tensors, axis=1 if tensors and tensors[0].ndim > 1 else 0)


def dstack(arrays: Sequence[TensorLike], /) -> Tensor:
    """The tensors one behind another: joined along axis 2, after `atleast_3d`."""
    return concat([atleast_3d(x) for x in arrays], axis=2)


def column_stack(arrays: Sequence[TensorLike], /) -> Tensor:
    """The tensors side by side. Vectors count as columns."""
    tensors = map(as_tensor, arrays)
    return concat([x if x.ndim > 1 else reshape(x, (-1, 1)) for x in tensors], axis=1)


def _nesting(blocks: TensorLike) -> tuple[int, int]:
    """How deep the lists go, and the most axes that a block in them has."""
    if isinstance(blocks, tuple):
        raise ArgumentError("block takes nested lists of tensors, not tuples")
    if not isinstance(blocks, list):
        return 0, as_tensor(blocks).ndim
    found = [_nesting(each) for each in blocks]
    if len({depth for depth, _ in found}) != 1:
        raise ArgumentError("block needs lists that are not empty, nested equally deep everywhere")
    return found[0][0] + 1, max(ndim for _, ndim in found)


def block(arrays: TensorLike, /) -> Tensor:
    """A tensor assembled from nested lists of blocks. The innermost lists run along axis -1."""
    depth, ndim = _nesting(arrays)

    def assemble(blocks: TensorLike, level: int) -> Tensor:
        if not isinstance(blocks, list):
            return _prepend_axes(blocks, max(depth, ndim))
        return concat([assemble(each, level - 1) for each in blocks], axis=-level)

    return assemble(arrays, depth).copy()


def unstack(x: TensorLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices of `x` along an axis, without that axis. It undoes `stack`."""
    x = as_tensor(x)
    axis = normalize_axis(axis, x.ndim)
    return tuple(x[(*[slice(None)] * axis, i)] for i in range(x.shape[axis]))


def _split(x: TensorLike, cuts: TensorLike, axis: int, *, evenly: bool) -> list[Tensor]:
    x = as_tensor(x)
    size = x.shape[normalize_axis(axis, x.ndim)]
    cuts = known_values(cuts, "split", "give Python integers")
    if cuts.ndim > 1 or (cuts.size and cuts.dtype.kind not in "iu") or (not cuts.ndim and cuts < 1):
        raise ArgumentError(f"expected a number of parts from 1 up, or positions, not {cuts}")
    if cuts.ndim:
        bounds = [0, *cuts.tolist(), size]
    else:
        length, spare = divmod(size, int(cuts))
        if evenly and not require_equal(
            spare, 0, f"an axis of size {size} has no {cuts} equal parts"
        ):
            raise ShapeError(
                f"an axis of size {size} has no {cuts} equal parts; un.array_split allows that"
            )
        bounds = [i * length + dims.minimum(i, spare) for i in range(int(cuts) + 1)]
    return [along(x, axis, start, stop) for start, stop in itertools.pairwise(bounds)]


def split(x: TensorLike, /, indices_or_sections: TensorLike, axis: int = 0) -> list[Tensor]:
    """`x` cut along an axis into this many equal parts, or at these positions."""
    return _split(x, indices_or_sections, axis, evenly=True)


def array_split(x: TensorLike, /, indices_or_sections: TensorLike, axis: int = 0) -> list[Tensor]:
    """As `split`, but if the parts cannot be equal, the first ones are longer by one."""
    return _split(x, indices_or_sections, axis, evenly=False)


def hsplit(x: TensorLike, /, indices_or_sections: TensorLike) -> list[Tensor]:
    """`split` into columns: along axis 1, or the only axis of a vector."""
    x = as_tensor(x)
    return split(x, indices_or_sections, 1 if x.ndim > 1 else 0)


def vsplit(x: TensorLike, /, indices_or_sections: TensorLike) -> list[Tensor]:
    """`split` into rows, of a tensor with at least two axes."""
    x = as_tensor(x)
    if x.ndim < 2:
        raise ShapeError(f"vsplit needs two or more axes, not the shape {x.shape}; use un.split")
    return split(x, indices_or_sections)
