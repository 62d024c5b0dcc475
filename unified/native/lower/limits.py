"""Ending loops early, where a mask such as `arange(n) < length` leaves the rest without effect.

A store may stop at a length if beyond that it changes nothing, or if all that read it stop there.
"""

import collections
import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeGuard

from attrs import evolve, field, frozen

from unified.core.dtypes import bool_, int64
from unified.native.ir.expr import (
    Buffer,
    Const,
    Conversion,
    Expr,
    Instruction,
    Load,
    Var,
    const,
    select,
)
from unified.native.ir.indexing import affine, terms, within
from unified.native.ir.stacks import PartPush
from unified.native.ir.steps import Kernel, Step, Store, formulas_of
from unified.native.ir.traversal import Numbering, loads, postorder, transform
from unified.native.target import tuning

_ZERO_FOR_ZEROS = {"fadd", "fsub", "fmul", "fneg", "add", "sub", "mul", "fcmp une", "icmp ne"}
_COMPARISONS = {"icmp slt": operator.lt, "icmp sle": operator.le}


@frozen
class _Length:
    """`bound + excess`, where the bound has no loop indices."""

    bound: Expr = field(eq=False)
    #: The bound's, from a `Numbering`.
    number: int
    excess: int

    def limit(self, index: Var) -> Expr:
        """The length, moved into the range from 0 to the index's extent without overflowing."""
        bound, low, high = self.bound, -self.excess, index.extent - self.excess
        moved = select(bound < low, low, select(bound < high, bound, high))
        return moved + self.excess if self.excess else moved


@frozen
class _Axis:
    """An axis of a buffer. The position of an element along it is `offset // stride % size`."""

    stride: int
    size: int

    def index_in(self, offset: Expr) -> Var | None:
        """The loop index that is the position along this axis, if one is."""
        parts, constant = terms(offset)
        period = self.stride * self.size
        for index, weight in parts.items():
            if isinstance(index, Var) and weight == self.stride and index.extent <= self.size:
                finer = [(x, w) for x, w in parts.items() if x is not index and w % period]
                if within(affine(finer, constant % period), self.stride).is_const(True):
                    return index
        return None


def _axes(store: Store) -> Iterator[tuple[Var, _Axis]]:
    for index, weight in terms(store.offset)[0].items():
        if isinstance(index, Var) and weight > 0:
            axis = _Axis(weight, index.extent)
            if axis.index_in(store.offset) == index:
                yield index, axis


_Limits: TypeAlias = dict[Var, _Length]


def _folded(formula: Expr, known: Mapping[Expr, Expr]) -> Expr:
    """The formula, given the values of some nodes. This ignores the sign of zero."""

    def fold(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if node in known or not isinstance(node, Instruction | Conversion):
            return known.get(node)
        numbers = [x.value for x in args if isinstance(x, Const)]
        if node.name in _COMPARISONS and len(numbers) == 2:
            return const(_COMPARISONS[node.name](*numbers), bool_)
        others = [x for x in args if not x.is_const(0)]
        if isinstance(node, Conversion):
            return None if others or node.name == "bitcast" else const(0, node.dtype)
        if not others and node.name in _ZERO_FOR_ZEROS:
            return const(0, node.dtype)
        if len(others) == 1 and node.name in ("fadd", "add", "xor"):
            return others[0]
        return None

    return transform([formula], fold)[0]


def _masked_loads(store: Store, known: Mapping[Expr, Expr]) -> list[Load]:
    """The loads that may give anything where these masks fail, as their values are not selected.

    LLVM must not see that one is undefined, as it could in a local variable.
    """
    masks = {node: value for node, value in known.items() if is_mask(node)}
    used = set(loads([_folded(store.value, masks), store.offset]))
    return [
        x
        for x in loads([store.value])
        if x not in used and x.dtype.kind == "f" and x.buffer.nbytes > tuning.LARGEST_LOCAL_BYTES
    ]


def _may_be_limited(step: Step) -> TypeGuard[Kernel]:
    """Whether it is a kernel whose stores could each run in a loop of its own, to its own end.

    After `Schedule.overwrite`, one store may replace a parameter that another still reads.
    """
    if not isinstance(step, Kernel):
        return False
    return len(step.stores) == 1 or set(step.writes()).isdisjoint(step.reads())


class _Analysis:
    def __init__(self, steps: Sequence[Step], outputs: Collection[Buffer]) -> None:
        self._number = Numbering()
        self._outputs = outputs
        self._written_at = {x: i for i, step in enumerate(steps) for x in step.writes()}
        self._writers = collections.Counter(
            buffer
            for step in steps
            for buffer in (
                [store.buffer for store in step.stores]
                if isinstance(step, Kernel)
                else step.writes()
            )
        )
        #: For a buffer: what it holds beyond a length along an axis.
        self._tails: dict[Buffer, list[tuple[_Axis, _Length, Const]]] = {}
        #: For a buffer: each offset at which it is read, if that is known, and under which limits.
        self._reads: dict[Buffer, list[tuple[Expr | None, _Limits]]] = collections.defaultdict(list)
        self.limits: dict[Store, _Limits] = collections.defaultdict(dict)
        #: For a load in a store's value: the lengths beyond which the store has no use for it.
        self._masked: dict[tuple[Store, Load], _Limits] = collections.defaultdict(dict)
        for step in steps:
            for store in step.stores if _may_be_limited(step) else ():
                self._follow_masks(store)
        for position in reversed(range(len(steps))):
            self._follow_reads(steps[position], position)

    def mask(self, node: Expr) -> tuple[Var, _Length] | None:
        """The index and the length, if the node says that the one is below the other."""
        if not is_mask(node):
            return None
        assert isinstance(node, Instruction)
        ((index,), constant), bound = terms(node.args[0]), node.args[1]
        assert isinstance(index, Var)
        extra = 1 if node.name == "icmp sle" else 0  # `i <= n` is `i < n + 1`.
        return index, _Length(bound, self._number(bound), extra - constant)

    def _follow_masks(self, store: Store) -> None:
        beyond: dict[tuple[Var, _Length], dict[Expr, Expr]] = collections.defaultdict(dict)
        for node in postorder([store.value]):
            if mask := self.mask(node):
                beyond[mask][node] = const(False, bool_)
            elif isinstance(node, Load):
                for axis, length, tail in self._tails.get(node.buffer, ()):
                    if index := axis.index_in(node.offset):
                        beyond[index, length][node] = tail
        axes = dict(_axes(store)) if beyond and self._fills(store) else {}
        for (index, length), known in beyond.items():
            value = _folded(store.value, known)
            for load in _masked_loads(store, known):
                self._masked[store, load].setdefault(index, length)
            if index in axes and isinstance(value, Const):
                if store.initial is None or value.is_const(float(store.initial.value)):
                    self._tails.setdefault(store.buffer, []).append((axes[index], length, value))
            elif self._changes_nothing(store, value, index):
                self._add_limit(store, index, length)

    def _add_limit(self, store: Store, index: Var, length: _Length) -> None:
        if index.extent >= tuning.SHORTEST_LIMITED_LOOP:
            self.limits[store].setdefault(index, length)

    def _fills(self, store: Store) -> bool:
        """Whether this store alone gives the buffer its values."""
        return self._writers[store.buffer] == 1

    def _changes_nothing(self, store: Store, value: Expr, index: Var) -> bool:
        """Whether a store could be left out, at places along an index where it has this value."""
        if store.initial is not None:
            is_neutral = isinstance(value, Const) and value.value == store.initial.value
            return bool(is_neutral) and index not in store.offset.vars
        if store.combine is not None:  # Only sums start from what a buffer holds.
            return value.is_const(0)
        return self._number(value) == self._number(store.buffer.at(store.offset))

    def _follow_reads(self, step: Step, position: int) -> None:
        if isinstance(step, PartPush) and (mask := self.mask(step.mask)):
            self._reads[step.buffers[0]].append((step.offset, dict([mask])))
            self._reads[step.buffers[1]].append((None, {}))
            return
        if not _may_be_limited(step) or step.condition is not None:
            for buffer in step.reads():
                self._reads[buffer].append((None, {}))
            return
        for store in step.stores:
            if self._fills(store) and store.buffer not in self._outputs:
                for index, axis in _axes(store):
                    if length := self._length_read(store.buffer, axis, position):
                        self._add_limit(store, index, length)
            for load in loads(formulas_of([store])):
                limits = self._masked.get((store, load), {}) | self.limits[store]
                self._reads[load.buffer].append((load.offset, limits))

    def _length_read(self, buffer: Buffer, axis: _Axis, position: int) -> _Length | None:
        """The length that all reads keep to, if there is one and it is known at this position."""
        lengths = {
            limits.get(index) if limits and offset and (index := axis.index_in(offset)) else None
            for offset, limits in self._reads[buffer]
        }
        if len(lengths) != 1 or (length := lengths.pop()) is None:
            return None
        is_known = all(self._written_at.get(x.buffer, -1) < position for x in loads([length.bound]))
        return length if is_known else None


def is_mask(formula: Expr) -> bool:
    """Whether it says that a loop index is below a bound that is known only when the code runs."""
    if not isinstance(formula, Instruction) or formula.name not in _COMPARISONS:
        return False
    index, bound = formula.args
    if bound.vars or isinstance(bound, Const) or bound.dtype != int64 or len(index.vars) != 1:
        return False
    return terms(index)[0] == dict.fromkeys(index.vars, 1)


def length_under(mask: Expr) -> Expr:
    """At how many places of its index a mask is true."""
    found = _Analysis((), ()).mask(mask)
    assert found is not None
    return found[1].limit(found[0])


def _limited(kernel: Kernel, analysis: _Analysis) -> Iterator[Kernel]:
    """A kernel for each set of limits that its stores have. Masks that then hold are dropped."""
    groups: dict[frozenset[tuple[Var, _Length]], list[Store]] = collections.defaultdict(list)
    for store in kernel.stores:
        groups[frozenset(analysis.limits[store].items())].append(store)
    for masks, stores in groups.items():

        def drop(node: Expr, _: object, masks: Collection[object] = masks) -> Expr | None:
            return const(True, bool_) if analysis.mask(node) in masks else None

        values = transform([store.value for store in stores], drop)
        lengths = dict(masks)
        yield evolve(
            kernel,
            stores=[evolve(store, value=x) for store, x in zip(stores, values, strict=True)],
            limits={x: lengths[x].limit(x) for x in kernel.domain if x in lengths},
        )


def with_limits(steps: Sequence[Step], outputs: Collection[Buffer]) -> Sequence[Step]:
    """The steps, with each kernel's loops ending as early as they may."""
    analysis = _Analysis(steps, outputs)
    return [
        each
        for step in steps
        for each in (_limited(step, analysis) if isinstance(step, Kernel) else [step])
    ]
