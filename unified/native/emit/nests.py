"""Writing a nest of loops, one of which works on vectors."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

from unified.core.dtypes import float32, float64, int64
from unified.native.emit.bands import with_transposed_loads
from unified.native.emit.code import Code, literal, register_type
from unified.native.emit.evaluator import Evaluator
from unified.native.ir.expr import Buffer, Const, Expr, Var, const
from unified.native.ir.indexing import affine, extent_of, stride
from unified.native.ir.steps import Kernel, Store, formulas_of, with_formulas
from unified.native.ir.traversal import expanded
from unified.native.math.exact import cast
from unified.native.plan.actions import Nest
from unified.native.plan.nests import reduction_depth, revisits, segments
from unified.native.target import tuning


@frozen(eq=False, repr=False)
class _Accumulator:
    """A vector that a store's values are reduced into, across the innermost loops."""

    start: Const
    width: int
    slot: str

    @property
    def kind(self) -> str:
        return register_type(self.start.dtype, self.width)


def _with_expanded(stores: Sequence[Store]) -> list[Store]:
    return with_formulas(stores, expanded(formulas_of(stores)))


def _take_turns(first: Store, second: Store, along: Var) -> bool:
    """Whether they fill memory by turns, as the two parts of complex numbers do."""
    return (
        first.buffer is second.buffer
        and first.buffer.dtype.kind == "f"
        and not (first.combine or second.combine)
        and stride(first.offset, along) == 2
        and affine([(second.offset, 1), (first.offset, -1)]).is_const(1)
    )


class _NestWriter:
    def __init__(self, code: Code, nest: Nest, limits: Mapping[Var, str]) -> None:
        self._code, self._nest, self._limits, kernel = code, nest, limits, nest.kernel
        parts = segments(kernel, nest.along) if nest.along else [(const(0), kernel.stores)]
        self._parts = [
            (local, stores if nest.calls_functions else _with_expanded(stores))
            for local, stores in parts
        ]
        largest = max(len(Kernel((), stores).nodes()) for _, stores in self._parts)
        lanes = nest.lanes * (
            2 if nest.lanes > 1 and largest <= tuning.LARGEST_UNROLLED_BODY else 1
        )
        longest = max(extent_of(local) for local, _ in self._parts)
        # With reductions inside it, a short loop is one block, so that memory is passed over once.
        has_reductions = nest.along is not None and kernel.domain[-1] != nest.along
        is_whole = has_reductions and lanes > nest.lanes and longest <= 2 * lanes
        self._width = longest if is_whole else min(lanes, longest)
        if nest.along in limits:
            self._width = min(lanes, 1 << longest.bit_length() - 1)
        # What is left before a limit goes one by one, unless each block is a long reduction.
        self._narrower = [nest.lanes, 1] if has_reductions else [1]
        self._loops = kernel.domain
        self._depths = [reduction_depth(kernel, store) for store in kernel.stores]
        self._revisiting = [revisits(kernel, store) for store in kernel.stores]
        self._accumulators: dict[int, _Accumulator] = {}

    def write(self, here: Evaluator, depth: int = 0, stores: Sequence[Store] = ()) -> None:
        """The loops from this depth in. `stores` is given inside a part of the vector loop."""
        versions = [stores] if stores else [each for _, each in self._parts]
        here.prepare(formula for each in versions for formula in formulas_of(each))
        if depth == len(self._loops):
            self._write_body(here, versions[0])
            return
        starting = [
            (i, store)
            for i, store in enumerate(stores or self._nest.kernel.stores)
            if self._depths[i] == depth and store.combine and store.initial
        ]
        for i, store in starting:
            self._accumulators[i] = self._start(store, depth, here.width if stores else None)
        if (index := self._loops[depth]) != self._nest.along:
            for position, _ in self._blocks(index, index.extent, 1):
                self.write(here.across(index, position), depth + 1, stores)
        else:
            for local, part in self._parts:
                for position, width in self._blocks(index, extent_of(local), self._width):
                    inside = here.inside(local if isinstance(local, Var) else None, position, width)
                    self.write(inside, depth + 1, self._for_inner_loop(inside, depth + 1, part))
        for i, store in starting:
            accumulator = self._accumulators[i]
            total = self._code.let(f"load {accumulator.kind}, ptr {accumulator.slot}")
            total = total if stores else self._reduce_lanes(here, store, accumulator, total)
            self._put(
                here, i, store, cast(here.given(total, accumulator.start), store.buffer.dtype)
            )

    def _for_inner_loop(self, here: Evaluator, depth: int, stores: list[Store]) -> list[Store]:
        """If one loop is left inside the vector loop, it may read across a band."""
        if depth != len(self._loops) - 1:
            return stores
        formulas = with_transposed_loads(
            here, formulas_of(stores), self._loops[-1], self._nest.lanes
        )
        return with_formulas(stores, formulas)

    def _blocks(self, index: Var, total: int, size: int) -> Iterator[tuple[str | int, int]]:
        """`Code.blocks`, but of the shared loop only this task's. The last has the remainder."""
        code, task = self._code, self._nest.task
        if index in self._limits:
            yield from self._limited_blocks(index, size)
            return
        if task is None or index != self._nest.shared:
            yield from code.blocks(total, size)
            return
        count, rest = divmod(total, size)
        if count:
            with code.share(count, "%task", task.extent) as block:
                yield code.weighted_sum([(block, size)]), size
        if rest:
            with code.when(code.let(f"icmp eq i64 %task, {task.extent - 1}")):
                yield total - rest, rest

    def _limited_blocks(self, index: Var, size: int) -> Iterator[tuple[str | int, int]]:
        """`_blocks`, up to a limit."""
        code, task = self._code, self._nest.task
        start, stop = "0", self._limits[index]
        if task is not None and index == self._nest.shared:
            count = code.let(f"udiv i64 {code.weighted_sum([(stop, 1)], size - 1)}, {size}")
            scaled = code.let(f"mul i64 {count}, %task")
            start, end = (
                code.let(f"mul i64 {code.let(f'udiv i64 {x}, {task.extent}')}, {size}")
                for x in (scaled, code.let(f"add i64 {scaled}, {count}"))
            )
            stop = code.call_intrinsic("llvm.umin", int64, 1, [end, stop])
        for width in (size, *(x for x in self._narrower if x < size)):
            left = code.let(f"sub i64 {stop}, {start}")
            end = code.let(f"sub i64 {stop}, {code.let(f'urem i64 {left}, {width}')}")
            is_any = code.let(f"icmp slt i64 {start}, {end}")
            with code.when(is_any), code.loop(end, width, start) as position:
                yield position, width
            start = end

    def _start(self, store: Store, depth: int, width: int | None) -> _Accumulator:
        """`width` is that of the vector loop, if that is outside."""
        assert store.initial is not None
        terms = math.prod(x.extent for x in self._loops[depth:]) // (1 if width else self._width)
        is_long = store.combine is operator.add and terms > tuning.LONGEST_FLOAT32_SUM
        start = store.initial
        if is_long and store.value.dtype == float32:
            start = const(start.value, float64)
        width = width or self._width
        slot = self._code.variable(
            register_type(start.dtype, width), literal(start.value, start.dtype, width)
        )
        return _Accumulator(start, width, slot)

    def _write_body(self, here: Evaluator, stores: Sequence[Store]) -> None:
        code, remaining = self._code, iter(enumerate(stores))
        for i, store in remaining:
            if here.along and i + 1 < len(stores) and _take_turns(store, stores[i + 1], here.along):
                _, following = next(remaining)
                here.store_in_turns(store.buffer.at(store.offset), store.value, following.value)
                continue
            if (accumulator := self._accumulators.get(i)) is None:
                self._put(here, i, store, store.value)
                continue
            assert store.combine is not None
            start, width, slot = accumulator.start, accumulator.width, accumulator.slot
            term = self._padded(here.value(cast(store.value, start.dtype)), here.width, accumulator)
            whole = here.inside(Var(-2, width), 0, width)
            so_far = whole.given(code.let(f"load {accumulator.kind}, ptr {slot}"), start)
            total = whole.value(store.combine(so_far, whole.given(term, start)))
            code.do(f"store {accumulator.kind} {total}, ptr {slot}")

    def _put(self, here: Evaluator, number: int, store: Store, value: Expr) -> None:
        if store.combine and self._revisiting[number]:
            value = store.combine(store.buffer.at(store.offset), value)
        elif store.combine and store.initial and number not in self._accumulators:
            value = store.combine(store.initial, value)
        here.store(store.buffer, store.offset, value)

    def _padded(self, register: str, width: int, accumulator: _Accumulator) -> str:
        """A narrow value in a vector like the accumulator, whose other lanes hold its start."""
        start, full = accumulator.start, accumulator.width
        if width == full:
            return register
        if width == 1:
            rest = f"{accumulator.kind} {literal(start.value, start.dtype, full)}"
            one = f"{register_type(start.dtype)} {register}"
            return self._code.let(f"insertelement {rest}, {one}, i64 0")
        return self._lanes(register, width, start, [min(lane, width) for lane in range(full)])

    def _lanes(self, register: str, width: int, filler: Const, lanes: Sequence[int]) -> str:
        """These lanes of a vector; lanes past its end hold `filler`."""
        kind = register_type(filler.dtype, width)
        if len(lanes) == 1:
            return self._code.let(f"extractelement {kind} {register}, i64 {lanes[0]}")
        return self._code.shuffle(kind, register, literal(filler.value, filler.dtype, width), lanes)

    def _reduce_lanes(
        self, here: Evaluator, store: Store, accumulator: _Accumulator, register: str
    ) -> str:
        assert store.combine is not None
        start, width = accumulator.start, accumulator.width
        while width > 1:
            half = 1 << (width - 1).bit_length() - 1
            narrow = here.inside(Var(-2, half), 0, half)
            halves = [self._lanes(register, width, start, range(i, i + half)) for i in (0, half)]
            register = narrow.value(store.combine(*(narrow.given(x, start) for x in halves)))
            width = half
        return register


def write_scalar(code: Code, pointers: Mapping[Buffer, str], formula: Expr) -> str:
    """Evaluate a formula that has no loop indices, and give its register."""
    return Evaluator(code, pointers).value(expanded([formula])[0])


def write_nest(code: Code, pointers: Mapping[Buffer, str], nest: Nest) -> None:
    """Write the loops, given the pointer to each buffer. A shared nest does the task `%task`.

    The caller tests the kernel's condition.
    """
    limits = {index: write_scalar(code, pointers, x) for index, x in nest.kernel.limits.items()}
    here = Evaluator(code, pointers)
    _NestWriter(code, nest, limits).write(here.across(nest.task, "%task") if nest.task else here)
