"""Rules for the ops that move, select or pass on elements."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence

from unified.core import dims
from unified.core.dtypes import bool_, int64
from unified.core.shapes import Key, broadcast_shapes, indexed_axes, sliced_shape
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.formulas.sums import wider
from unified.gradients.engine.forward_rules import forward
from unified.gradients.indexing_rules import IndexingRule, ReadingRule
from unified.gradients.masks import Masked
from unified.gradients.registry import partials, register_not_differentiable, rule
from unified.gradients.reverse_rules import NO_INPUTS, Derivatives, MaskedRule, Op
from unified.ops.basic.creation import arange, zeros
from unified.ops.basic.identity import astype, check_numerics
from unified.ops.basic.shaping import inverse_order, reshape
from unified.ops.math.logic import where
from unified.ops.reductions import reduce

# The gradients of more picks are added up in double precision, as they are added one by one.
_MOST_NARROW_PICKS = 4096
# The gradient of a larger part, or of any part of a smaller array, is padded and added whole, as
# that fuses with its neighbours.
_SMALL_PART_RATIO, _LEAST_UPDATED_IN_PLACE = 8, 32

for op_type in (
    "StopGradient",
    "Tolerance",
    "ZerosLike",
    "CheckIndex",
    "Require",
    "Warn",
    "DebugPrint",
    "Size",
    "Range",
    "CheckSizes",
    "Enqueue",
    "Dequeue",
    "CloseQueue",
):
    register_not_differentiable(op_type)


partials("Identity", lambda g: g)
partials("Named", lambda g: g)
partials("Cast", lambda g: g)
partials("Assign", lambda g: g, None)
partials("Where", None, lambda g, x: where(x, g, 0), lambda g, x: where(x, 0, g))


@forward("IdentityN", "Barrier")
@rule("IdentityN", NO_INPUTS, kind=MaskedRule)
@rule("Barrier", NO_INPUTS, kind=MaskedRule)
def _identity_n(op: Op, *cotangents: Masked | None) -> Derivatives:
    return cotangents


@rule("CheckNumerics", NO_INPUTS)
def _check_numerics(op: Op, g: Tensor) -> Tensor:
    return check_numerics(g, f"the gradient of {op.attrs['message']}")


@forward("CheckNumerics")
def _check_tangent(op: Op, tangent: Masked) -> Derivatives:
    return [tangent._replace(value=_check_numerics(op, tangent.value))]


@rule("Reshape", NO_INPUTS)
def _reshape(op: Op, g: Tensor) -> Tensor:
    return apply("Reshape", g, shape=op.inputs[0].shape)


@rule("Transpose", NO_INPUTS)
def _transpose(op: Op, g: Tensor) -> Tensor:
    return apply("Transpose", g, axes=inverse_order(op.attrs["axes"]))


@rule("BroadcastTo", NO_INPUTS)
def _broadcast_to(op: Op, g: Tensor) -> Tensor:
    return g  # The backward pass undoes every broadcast.


@rule("SumTo", NO_INPUTS)
def _sum_to(op: Op, g: Tensor) -> Tensor:
    return apply("BroadcastTo", g, shape=op.inputs[0].shape)


@rule("Concat", NO_INPUTS)
def _concat(op: Op, g: Tensor) -> list[Tensor | None]:
    axis = op.attrs["axis"] % g.ndim
    ends = itertools.accumulate((x.shape[axis] for x in op.inputs), initial=0)
    parts = [(*[slice(None)] * axis, slice(*bounds)) for bounds in itertools.pairwise(ends)]
    return [g[part] if need else None for part, need in zip(parts, op.needs, strict=True)]


def _is_small_part(part: Tensor, whole: Tensor) -> bool:
    size = dims.guess(whole.size)
    return size >= _LEAST_UPDATED_IN_PLACE and _SMALL_PART_RATIO * dims.guess(part.size) <= size


def _has_gaps(key: Key) -> bool:
    """Spread out, such a slice fuses with nothing, and would take a whole array of its own."""
    steps = [entry[2] for entry in key if isinstance(entry, tuple)]
    return any(type(step) is int and abs(step) > 1 for step in steps)


@rule("Slice", NO_INPUTS, kind=ReadingRule)
def _slice(op: Op, g: Tensor, total: Tensor | None = None) -> list[Tensor]:
    if total is not None and (_is_small_part(g, total) or _has_gaps(op.attrs["key"])):
        part = apply("Add", apply("Slice", total, **op.attrs), g)
        return [apply("SetSlice", total, part, **op.attrs)]
    spread = apply("Unslice", g, key=op.attrs["key"], shape=op.inputs[0].shape)
    return [spread if total is None else apply("Add", total, spread)]


@rule("Unslice", NO_INPUTS)
def _unslice(op: Op, g: Tensor) -> Tensor:
    return apply("Slice", g, key=op.attrs["key"])


@rule("SetSlice", NO_INPUTS, kind=IndexingRule)
def _set_slice(op: Op, g: Tensor) -> tuple[Tensor | None, Tensor | None]:
    blank = zeros(op.inputs[1].shape, dtype=g.dtype)
    # The read comes first, so that the write can be in place.
    by_values = apply("Slice", g, **op.attrs) if op.needs[1] else None
    return apply("SetSlice", g, blank, **op.attrs) if op.needs[0] else None, by_values


def _indexed_sizes(op: Op, indices: Sequence[Tensor]) -> tuple[Shape, Shape]:
    """The sizes of the axes that a Gather or a Scatter indexes, and of those that it makes."""
    shape, key = op.inputs[0].shape, op.attrs["key"]
    shape = shape if key is None else sliced_shape(key, shape)
    indexed = tuple([shape[axis] for axis in indexed_axes(op.attrs["axes"], len(indices))])
    return indexed, broadcast_shapes("indexing", *(index.shape for index in indices))


def _may_add_many(op: Op) -> bool:
    """Whether a Gather picks many rows, and more than there are, so that some come many times."""
    rows, picks = map(dims.product, _indexed_sizes(op, op.inputs[1:]))
    return dims.bounds(picks)[1] > max(_MOST_NARROW_PICKS, dims.bounds(rows)[0])


@rule("Gather", slice(1, None), kind=ReadingRule)
def _gather(op: Op, g: Tensor, total: Tensor | None = None) -> list[Tensor | None]:
    x, *indices = op.inputs
    dtype = wider(g.dtype) if g.dtype != bool_ and _may_add_many(op) else g.dtype
    terms = astype(g, dtype, copy=False)
    total = zeros(x.shape, dtype=dtype) if total is None else astype(total, dtype, copy=False)
    total = apply("Scatter", total, terms, *indices, accumulate=True, **op.attrs)
    return [astype(total, g.dtype, copy=False), *[None] * len(indices)]


def _last_writes(indices: Sequence[Tensor], write_order: Tensor, indexed: Shape) -> Tensor:
    """For each write, the number of the last one to the same place."""
    if dims.guess(write_order.size) ** 2 > dims.guess(dims.product(indexed)):
        table = zeros(indexed, dtype=int64)
        table = apply("Scatter", table, write_order, *indices, accumulate=False)
        return apply("Gather", table, *indices)
    # A few writes to a large array are compared with each other.
    places = [apply("BroadcastTo", index, shape=write_order.shape) for index in indices]
    is_same = functools.reduce(operator.and_, [x[..., None] == reshape(x, -1) for x in places])
    numbers = where(is_same, reshape(write_order, -1), 0)
    return reduce.max(numbers, -1, initial=0)


def _is_last_write(op: Op) -> Tensor:
    """For each value that a Scatter wrote, whether no later one replaced it."""
    _, values, *indices = op.inputs
    indexed, picked = _indexed_sizes(op, indices)
    write_order = reshape(arange(math.prod(picked)), picked)
    later = values.ndim - len(picked) - indexed_axes(op.attrs["axes"], len(indices))[0]
    is_last = _last_writes(indices, write_order, indexed) == write_order
    return reshape(is_last, picked + (1,) * later)


@rule("Scatter", slice(2, None), kind=IndexingRule)
def _scatter(op: Op, g: Tensor) -> list[Tensor | None]:
    _, values, *indices = op.inputs
    place = {"axes": op.attrs["axes"], "key": op.attrs["key"]}
    by_x, by_values = g, apply("Gather", g, *indices, **place) if op.needs[1] else None
    if not op.attrs["accumulate"]:
        if op.needs[0]:
            by_x = apply("Scatter", g, zeros(values.shape, dtype=g.dtype), *indices, **op.attrs)
        if by_values is not None and not op.attrs["unique"] and any(x.ndim for x in indices):
            by_values = where(_is_last_write(op), by_values, zeros((), dtype=g.dtype))
    return [by_x, by_values, *[None] * len(indices)]
