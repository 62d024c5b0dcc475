"""What a compiled function does, in order: steps that read and write buffers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import ClassVar

from attrs import evolve, field, frozen, mutable

from unified.graph.ir import Node
from unified.native.ir.expr import Buffer, Const, Expr, Var
from unified.native.ir.indexing import size_of
from unified.native.ir.traversal import loads, postorder


@frozen(eq=False, repr=False)
class Store:
    """`buffer[offset] = value` at each point of a kernel's domain.

    With `combine`, the values that share an offset are reduced to one, starting from `initial`,
    or from what the buffer holds if that is None.
    """

    buffer: Buffer
    offset: Expr
    value: Expr
    combine: Callable[[Expr, Expr], Expr] | None = None
    initial: Const | None = None

    def with_formulas(self, offset: Expr, value: Expr) -> "Store":
        """The same kind of store to the same buffer, but of this value at this offset."""
        return Store(self.buffer, offset, value, self.combine, self.initial)


def formulas_of(stores: Sequence[Store]) -> list[Expr]:
    """The offset and the value of each store."""
    return [formula for store in stores for formula in (store.offset, store.value)]


def with_formulas(stores: Sequence[Store], formulas: Sequence[Expr]) -> list[Store]:
    """The stores with other `formulas_of`."""
    return list(map(Store.with_formulas, stores, formulas[::2], formulas[1::2]))


class Step(ABC):
    """One piece of work, as data: `plan` decides how it runs, and `emit` writes its code."""

    #: For a step that is not in this file: the name of its module, here and in `plan` and `emit`.
    family: ClassVar[str]
    #: Whether it only computes, and never fails, so that it may run ahead of a loop it is in.
    is_pure: ClassVar[bool] = False

    @abstractmethod
    def reads(self) -> Collection[Buffer]:
        """The buffers that it needs."""

    @abstractmethod
    def writes(self) -> Collection[Buffer]:
        """The buffers that it fills."""

    def reusable(self) -> Mapping[Buffer, Buffer]:
        """For a buffer that it reads: one that it writes, which could lie in the same memory."""
        return {}

    def without_unneeded(self, needed: Collection[Buffer]) -> "Step | None":
        """What is left of it if only these buffers are read later."""
        return self if any(buffer in needed for buffer in self.writes()) else None


@mutable(eq=False, repr=False)
class Kernel(Step):
    """A nest of loops over `domain`, outermost first, that makes several stores."""

    domain: tuple[Var, ...]
    stores: list[Store]
    #: Where some loops end, short of their extents. These formulas have no loop indices.
    limits: Mapping[Var, Expr] = field(factory=dict)
    #: If there is one, the kernel runs only if it holds. It has no loop indices either.
    condition: Expr | None = None
    is_pure = True
    #: What `reads` gave, and for how many stores. Those are only ever added to.
    _known_reads: tuple[int, Collection[Buffer]] = field(default=(-1, ()), init=False)

    @property
    def size(self) -> int:
        """The number of points in its domain."""
        return size_of(self.domain)

    def nodes(self) -> list[Expr]:
        """Every node of its formulas."""
        return postorder(formulas_of(self.stores))

    def reads(self) -> Collection[Buffer]:
        """The buffers that its formulas load from."""
        if self._known_reads[0] != len(self.stores):
            formulas = [*formulas_of(self.stores), *self.limits.values(), self.condition]
            buffers = dict.fromkeys([load.buffer for load in loads(filter(None, formulas))])
            self._known_reads = len(self.stores), buffers
        return self._known_reads[1]

    def writes(self) -> Collection[Buffer]:
        """The buffers that it stores to."""
        return dict.fromkeys(store.buffer for store in self.stores)

    def without_unneeded(self, needed: Collection[Buffer]) -> Step | None:
        """The kernel with only the stores that are read later."""
        stores = [store for store in self.stores if store.buffer in needed]
        return evolve(self, stores=stores) if stores else None


@frozen(eq=False, repr=False)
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

    def reusable(self) -> Mapping[Buffer, Buffer]:
        """The target for the source."""
        return {self.source: self.target}


@frozen(eq=False, repr=False)
class HostCall(Step):
    """Runs a node's NumPy kernel; with `only_if`, only when that flag is set."""

    node: Node
    #: None for a constant.
    operands: Sequence[Buffer | None]
    results: Sequence[Buffer]
    only_if: Buffer | None = None
    #: Whether the kernel is sure to raise, so that later steps can count on the flag being clear.
    raises: bool = False

    def reads(self) -> Collection[Buffer]:
        """The operands and the flag."""
        return [buffer for buffer in (*self.operands, self.only_if) if buffer is not None]

    def writes(self) -> Collection[Buffer]:
        """The results."""
        return self.results

    def without_unneeded(self, needed: Collection[Buffer]) -> Step | None:
        """Itself, if it has an effect or a result is needed."""
        return self if self.node.has_effect else Step.without_unneeded(self, needed)


@frozen(eq=False, repr=False)
class IndexCheck(Step):
    """Gives one int64 index as counted from the front, or lets the node's kernel raise."""

    node: Node
    index: Buffer
    position: Buffer
    size: int

    def reads(self) -> Collection[Buffer]:
        """The index."""
        return [self.index]

    def writes(self) -> Collection[Buffer]:
        """The position."""
        return [self.position]

    def without_unneeded(self, needed: Collection[Buffer]) -> Step | None:
        """Itself, as it may raise."""
        return self


@frozen(eq=False, repr=False)
class Block:
    """The steps of one graph. Each output has a buffer of its own, which a step fills."""

    parameters: Sequence[Buffer]
    steps: Sequence[Step]
    outputs: Sequence[Buffer]

    def successors(self) -> dict[Buffer, Buffer]:
        """For each buffer whose last reader can reuse its memory: the buffer that would lie there.

        This is as if the block owned its parameters.
        """
        last_read = {buffer: step for step in self.steps for buffer in step.reads()}
        outputs = set(self.outputs)
        return {
            source: target
            for step in self.steps
            for source, target in step.reusable().items()
            if last_read[source] is step and source not in outputs and source.constant is None
        }


def last_successor(buffer: Buffer, successors: Mapping[Buffer, Buffer]) -> Buffer:
    """The last to lie in this buffer's memory."""
    while buffer in successors:
        buffer = successors[buffer]
    return buffer
