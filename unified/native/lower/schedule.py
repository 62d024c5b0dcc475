"""Putting stores in order, and merging those over one domain into one kernel."""

import functools
import math
from collections.abc import Collection, Mapping, Sequence

from attrs import mutable

from unified.formulas.sizes import FixedShape
from unified.graph.ir import Node
from unified.native.ir.expr import Buffer, Expr, Load, Var
from unified.native.ir.indexing import (
    element_of_new_buffer,
    flat_offset,
    indices,
    is_static,
    offset_in,
    terms,
)
from unified.native.ir.steps import Copy, Kernel, Step, Store, formulas_of
from unified.native.ir.traversal import loads, substitute, with_loads_replaced
from unified.native.target import tuning

#: A profile names no more than about this many nodes for one store.
MOST_SOURCES = 8


def whole_buffer(formula: Expr, shape: FixedShape) -> Buffer | None:
    """The buffer that holds exactly this tensor, if there is one."""
    if not isinstance(formula, Load) or formula.buffer.size != math.prod(shape):
        return None
    is_in_order = terms(formula.offset) == terms(offset_in(shape))
    return formula.buffer if is_in_order else None


@functools.lru_cache(maxsize=256)
def _renumbered(variables: tuple[Var, ...]) -> tuple[tuple[Var, ...], Mapping[Expr, Expr]]:
    """These indices as the axes of one tensor, and the new name of each one that changes."""
    domain = tuple(Var(len(variables) - 1 - i, each.extent) for i, each in enumerate(variables))
    return domain, {old: new for old, new in zip(variables, domain, strict=True) if old != new}


def _store_to(load: Load, kernel: Kernel) -> Store | None:
    """The kernel's store to the very place that is loaded, if it has one."""
    for store in kernel.stores:
        if store.buffer is load.buffer and (
            store.offset is load.offset or terms(store.offset) == terms(load.offset)
        ):
            return store
    return None


@mutable(eq=False)
class _OpenKernel:
    """A kernel that more stores may join."""

    kernel: Kernel
    position: int
    cost: int

    def passes_over_all_of(self, formula: Expr) -> bool:
        """Whether it already reads each buffer of its own size that the formula does."""
        large = {x.buffer for x in loads([formula]) if x.buffer.size >= self.kernel.size}
        return bool(large) and large.issubset(self.kernel.reads())


def _redirect(kernel: Kernel, source: Buffer, target: Buffer) -> bool:
    """Let the kernel fill `target` instead of `source`, unless a point reads another's place."""
    found = [i for i, store in enumerate(kernel.stores) if store.buffer is source]
    if len(found) != 1 or kernel.size != source.size or kernel.stores[found[0]].combine:
        return False
    store = kernel.stores[found[0]]
    for load in loads(formulas_of(kernel.stores)):
        if load.buffer is source or (
            load.buffer is target and terms(load.offset) != terms(store.offset)
        ):
            return False
    kernel.stores[found[0]], target.sources = (
        Store(target, store.offset, store.value),
        source.sources,
    )
    return True


def _copying(source: Buffer, target: Buffer) -> Kernel:
    index = Var(0, source.size)
    return Kernel((index,), [Store(target, index, source.at(index))])


class Schedule:
    """The steps so far. A new store joins the last kernel over its domain, if it can."""

    def __init__(self, *, in_loop: bool) -> None:
        #: Whether the steps run inside a loop, where small buffers are local variables.
        self.in_loop = in_loop
        #: The nodes whose work goes into what is stored now.
        self.sources: Sequence[Node] = ()
        self._steps: list[Step] = []
        #: The position of the last step that writes each buffer.
        self._written_at: dict[Buffer, int] = {}
        #: For each domain, its last two kernels.
        self._open: dict[tuple[Var, ...], list[_OpenKernel]] = {}
        self._overwritten: list[Buffer] = []

    def append(self, step: Step) -> None:
        """Add a step at the end."""
        sources = self.sources if isinstance(step, Kernel) else self.sources[-1:]
        for buffer in step.writes():
            self._written_at[buffer], buffer.sources = len(self._steps), sources
        self._steps.append(step)
        if self.in_loop and not step.is_pure:
            # Scalars gain nothing from sharing a kernel here. After a check, LLVM can rely on it.
            self.close_scalar_kernel()

    def close_scalar_kernel(self) -> None:
        """Let no later store of a scalar join the earlier ones."""
        self._open.pop((), None)

    def close_kernels(self) -> None:
        """Let no later store join a kernel that has been begun."""
        self._open.clear()

    def store(self, index: Sequence[Expr], store: Store, *, overwrites: bool = False) -> None:
        """Make a store at each point of `index`. If it `overwrites`, it keeps its turn."""
        variables = [each for each in index if isinstance(each, Var)]
        domain, renamed = _renumbered(tuple(variables))
        if renamed:
            store = store.with_formulas(*substitute([store.offset, store.value], renamed))
        offset, value = store.offset, store.value
        reads_itself = overwrites and any(load.buffer is store.buffer for load in loads([value]))
        if (
            reads_itself
            or not is_static(offset)
            or (overwrites and not offset.vars.issuperset(domain))
        ):
            # It may come to one place several times, and that order would constrain other stores.
            self.append(Kernel(domain, [store]))
            return
        after = self._written_at.get(store.buffer, -1) if overwrites else -1
        if not any(self._join(each, store, after) for each in self._candidates(domain, store)):
            begun = _OpenKernel(Kernel(domain, [store]), len(self._steps), value.cost)
            self._open[domain] = [*self._open.get(domain, [])[-1:], begun]
            self.append(begun.kernel)

    def _candidates(self, domain: tuple[Var, ...], store: Store) -> Sequence[_OpenKernel]:
        """A reduction goes early if it can, so that what needs its result may join the last."""
        kernels = self._open.get(domain, [])
        is_reduction = bool(domain) and store.initial is not None
        if len(kernels) > 1 and is_reduction and kernels[0].passes_over_all_of(store.value):
            return kernels
        return kernels[-1:]

    def _join(self, begun: _OpenKernel, store: Store, after: int) -> bool:
        kernel, position, cost = begun.kernel, begun.position, begun.cost + store.value.cost
        most_stores = tuning.MOST_STORES if kernel.domain else tuning.MOST_SCALAR_STORES
        if position <= after or cost > tuning.COSTLIEST_KERNEL or len(kernel.stores) >= most_stores:
            return False
        # What the kernel itself writes can be read only at the point that wrote it.
        forwarded: dict[Expr, Expr] = {}
        sources: list[Node] = []
        for load in loads([store.value]):
            if (written_at := self._written_at.get(load.buffer, -1)) >= position:
                source = _store_to(load, kernel)
                if written_at > position or source is None or source.combine:
                    return False
                forwarded[load] = source.value
                sources += load.buffer.sources
        value = with_loads_replaced(store.value, forwarded)
        kernel.stores.append(store.with_formulas(store.offset, value))
        if self.sources:
            store.buffer.sources = [*dict.fromkeys([*sources, *self.sources])][-2 * MOST_SOURCES :]
        begun.cost = cost
        self._written_at[store.buffer] = max(position, self._written_at.get(store.buffer, -1))
        return True

    def fill(self, formula: Expr, shape: FixedShape) -> Buffer:
        """A new buffer that holds this tensor."""
        buffer = Buffer(formula.dtype, math.prod(shape))
        if buffer.size:
            self.store(indices(shape), Store(buffer, offset_in(shape), formula))
        return buffer

    def fill_if(self, condition: Expr, formula: Expr, shape: FixedShape) -> Buffer:
        """`fill`, for a buffer that is read only if the condition holds."""
        buffer, index = Buffer(formula.dtype, math.prod(shape)), indices(shape)
        store = Store(buffer, flat_offset(index, shape), formula)
        domain = tuple(each for each in index if isinstance(each, Var))
        self.append(Kernel(domain, [store], condition=condition))
        return buffer

    def writable(self, formula: Expr, shape: FixedShape) -> Buffer:
        """`fill`, for a tensor that may take over the memory of the buffer that holds it now."""
        source = whole_buffer(formula, shape)
        if source is None or (
            source.size <= tuning.MOST_UNROLLED_POINTS
            if self.in_loop
            else source.nbytes <= tuning.LARGEST_LOCAL_BYTES
        ):
            return self.fill(formula, shape)
        self.append(copy := Copy(source, Buffer(source.dtype, source.size)))
        return copy.target

    def materialise(self, formula: Expr) -> Load:
        """The same values, computed once and loaded from then on. Repeats are stored only once."""
        index = sorted(formula.vars, key=lambda each: -each.axis)
        element = element_of_new_buffer(formula.dtype, index)
        self.store(index, Store(element.buffer, element.offset, formula))
        return element

    def overwrite(self, sources: Mapping[Buffer, Buffer]) -> None:
        """Give each of these parameters the contents of another buffer, which is not read again.

        If the last kernel fills that, it writes to the parameter instead. It loads before it
        stores, so it may read the parameter too, but only at the place that it writes.
        """
        self.close_kernels()
        self._overwritten += sources
        last = self._steps[-1]
        for target, source in sources.items():
            if not (isinstance(last, Kernel) and _redirect(last, source, target)):
                self.append(_copying(source, target))

    def finish(self, outputs: Collection[Buffer]) -> list[Step]:
        """The steps, without the stores that nothing reads."""
        needed, kept = {*outputs, *self._overwritten}, []
        for step in reversed(self._steps):
            if remaining := step.without_unneeded(needed):
                needed.update(remaining.reads())
                kept.append(remaining)
        return kept[::-1]
