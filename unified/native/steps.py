"""What a compiled function does, in order: steps that read and write buffers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from attrs import frozen, mutable

from unified.core.dtypes import DType
from unified.core.handles import Array
from unified.core.spec import Shape
from unified.graph.ir import Node, Value
from unified.native.expr import Expr, Var, flat_offset, indices, postorder

if TYPE_CHECKING:
    from unified.native.program import Program


@mutable(eq=False)
class Buffer:
    """Contiguous memory. Where it lies is decided when the program is written."""

    dtype: DType
    size: int
    constant: Array | None = None
    #: The last few nodes whose work went into filling it.
    sources: Sequence[Node] = ()

    @classmethod
    def to_hold(cls, value: Value) -> "Buffer":
        """A new buffer of this value's size."""
        return cls(value.spec.dtype, value.spec.size)

    @property
    def nbytes(self) -> int:
        """Its size in bytes."""
        return self.size * self.dtype.itemsize

    def at(self, offset: Expr) -> Expr:
        """The formula for the element at this offset."""
        return Expr("load", self.dtype, (offset,), self)

    def viewed_as(self, shape: Shape) -> Expr:
        """The formula for a tensor that fills this buffer."""
        return self.at(flat_offset(indices(shape), shape))


class Store(NamedTuple):
    """`buffer[offset] = value` at each point of a kernel's domain.

    With `combine`, the values that share an offset are folded together, starting from `initial`,
    or from what the buffer holds if that is None.
    """

    buffer: Buffer
    offset: Expr
    value: Expr
    combine: Callable[[Expr, Expr], Expr] | None = None
    initial: Expr | None = None


class Step(ABC):
    """One piece of work."""

    #: Whether it only computes, and never fails, so that it may run ahead of a loop it is in.
    is_pure = False

    @abstractmethod
    def reads(self) -> Collection[Buffer]:
        """The buffers that it needs."""

    @abstractmethod
    def writes(self) -> Collection[Buffer]:
        """The buffers that it fills."""

    def without_unneeded(self, needed: Collection[Buffer]) -> "Step | None":
        """What is left of it if only these buffers are read later."""
        return self if any(buffer in needed for buffer in self.writes()) else None

    @abstractmethod
    def emit(self, program: "Program") -> None:
        """Write its code."""


@mutable(eq=False)
class Kernel(Step):
    """A nest of loops over `domain`, outermost first, that makes several stores."""

    domain: tuple[Var, ...]
    stores: list[Store]
    is_pure = True

    @property
    def size(self) -> int:
        """The number of points in its domain."""
        return math.prod(index.extent for index in self.domain)

    def nodes(self) -> list[Expr]:
        """Every node of its formulas."""
        return postorder(
            formula for store in self.stores for formula in (store.offset, store.value)
        )

    def reads(self) -> Collection[Buffer]:
        """The buffers that its formulas load from."""
        return dict.fromkeys(node.data for node in self.nodes() if node.op == "load")

    def writes(self) -> Collection[Buffer]:
        """The buffers that it stores to."""
        return dict.fromkeys(store.buffer for store in self.stores)

    def without_unneeded(self, needed: Collection[Buffer]) -> Step | None:
        """The kernel with only the stores that are read later."""
        stores = [store for store in self.stores if store.buffer in needed]
        return Kernel(self.domain, stores) if stores else None

    def emit(self, program: "Program") -> None:
        """Write its loops as a function, and call that."""
        program.call_kernel(self)


@frozen(eq=False)
class Copy(Step):
    """Copies a buffer, unless nothing reads the source again and the two can be one."""

    source: Buffer
    target: Buffer

    def reads(self) -> Collection[Buffer]:
        """The source."""
        return [self.source]

    def writes(self) -> Collection[Buffer]:
        """The target."""
        return [self.target]

    def emit(self, program: "Program") -> None:
        """Write the copy, if one is needed."""
        target, source = program.pointers([self.target, self.source])
        if target != source:
            program.code.copy(target, source, self.source.nbytes)
            program.work += self.source.size


class Block(NamedTuple):
    """The steps of one graph. Each output has a buffer of its own, which a step fills."""

    parameters: Sequence[Buffer]
    steps: Sequence[Step]
    outputs: Sequence[Buffer]
    #: For the target of each `Copy` that needs no memory of its own, the first to hold that memory.
    homes: Mapping[Buffer, Buffer] = MappingProxyType({})
