"""Lowering the ops whose loops must run in order: running totals, sorting and searching."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np
from attrs import frozen

from unified.core.dtypes import float64, int64, uint64
from unified.core.shapes import normalize_axis
from unified.graph.ir import Node, Value
from unified.native.code import Code, register_type
from unified.native.elementwise import cast
from unified.native.evaluator import Evaluator
from unified.native.expr import Expr, Var, affine, const, select
from unified.native.lowering import Lowering, lowers
from unified.native.steps import Buffer, Step
from unified.native.threads import task_count

if TYPE_CHECKING:
    from unified.native.program import Program

_INT64 = np.iinfo(int64)
# What is being sorted: a key, and the position that it came from.
_PAIR, _PAIR_BYTES = "<2 x i64>", 16
# Each task of a sort has scratch memory of its own.
_MOST_TASKS = 16


@frozen(eq=False)
class _Routine(Step):
    """A step that works on each of some rows alone, so that threads can share those."""

    operands: Sequence[Buffer]
    result: Buffer
    rows: int

    def reads(self) -> Collection[Buffer]:
        return self.operands

    def writes(self) -> Collection[Buffer]:
        return [self.result]

    def scratch_bytes(self) -> int | None:
        return None

    def work_per_element(self) -> int:
        return 4

    @abstractmethod
    def write(self, code: Code, program: "Program", row: str | int, *pointers: str) -> None:
        """Write the work on one row, given the operands, the result and any scratch memory."""

    def emit(self, program: "Program") -> None:
        work = self.result.size * self.work_per_element()
        tasks = min(task_count(work), self.rows, _MOST_TASKS)
        program.work += work

        def write(code: Code, pointers: Sequence[str]) -> None:
            with code.share(self.rows, "%task", tasks) as row:
                self.write(code, program, row, *pointers)

        buffers = [*self.operands, self.result]
        program.call("ordered", buffers, write, tasks=tasks, scratch_bytes=self.scratch_bytes())


# From the result so far and the operands' next elements, the next result.
_ADVANCES: dict[str, Callable[..., Expr]] = {
    "CumSum": lambda total, x: total + x,
    "CumProd": lambda product, x: product * x,
    "Recurrence": lambda y, factor, term: term + factor * y,
}


@frozen(eq=False)
class _Running(_Routine):
    """In each row, runs along the first of two axes, from the first values of the last operand."""

    length: int
    inner: int
    advance: Callable[..., Expr]

    def write(self, code: Code, program: "Program", row: str | int, *pointers: str) -> None:
        length, inner = self.length, self.inner
        (*factors, terms), result = self.operands, self.result
        i, j, k = Var(2, self.rows), Var(1, length), Var(0, inner)
        lanes = program.machine.vector_bytes // max(4, result.dtype.itemsize)

        def place(step: Expr, steps: int = length, ahead: int = 0) -> Expr:
            return affine([(i, steps * inner), (step, inner), (k, 1)], ahead * inner)

        # A total that fits a register stays there, as reading it back would slow every step.
        kind = register_type(result.dtype, inner)
        slot = code.allocate(kind) if inner <= lanes else None

        def write_step(here: Evaluator, offset: Expr, formula: Callable[[Evaluator], Expr]) -> None:
            for start, width in code.blocks(inner, lanes):
                value = formula(inside := here.inside(k, start, width))
                inside.store(result, offset, value)
                if slot:
                    code.do(f"store {kind} {inside.value(value)}, ptr {slot}")

        def following(here: Evaluator) -> Expr:
            so_far = result.at(place(j))
            return self.advance(
                here.given(code.let(f"load {kind}, ptr {slot}"), so_far) if slot else so_far,
                *[each.at(place(j, length - 1)) for each in factors],
                terms.at(place(j, ahead=1)),
            )

        top = Evaluator(code, dict(zip([*self.operands, result], pointers, strict=True)))
        here = top.inside(i, row)
        write_step(here, place(const(0)), lambda _: terms.at(place(const(0))))
        if length > 1:
            with code.loop(length - 1) as step:
                write_step(here.inside(j, step), place(j, ahead=1), following)


@lowers(*_ADVANCES)
def _running(lowering: Lowering, node: Node) -> Expr:
    shape, result = node.outputs[0].spec.shape, Buffer.to_hold(node.outputs[0])
    axis = normalize_axis(node.attrs["axis"], len(shape))
    folded = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    operands = [lowering.buffer(value) for value in node.inputs]
    lowering.schedule.append(_Running(operands, result, *folded, _ADVANCES[node.op_type]))
    return result.viewed_as(shape)


def _keys(lowering: Lowering, value: Value) -> Buffer:
    """Signed 64-bit integers that are in the same order as the value's elements."""
    x = lowering.formula(value)
    if x.dtype.kind == "f":
        bits = Expr("bitcast", int64, [cast(x, float64)])
        # From a sign and a magnitude, so that the two zeros are equal.
        key = select(x.differs(x), _INT64.max, select(bits < 0, -(bits & _INT64.max), bits))
    else:
        key = cast(x, int64) ^ _INT64.min if x.dtype == uint64 else cast(x, int64)
    return lowering.schedule.fill(key, value.spec.shape)


class _Integers:
    """Shorthand for code on i64 values."""

    def __init__(self, code: Code) -> None:
        self._code = code

    def __call__(self, instruction: str, x: str | int, y: str | int) -> str:
        return self._code.let(f"{instruction} i64 {x}, {y}")

    def pick(self, condition: str, x: str | int, y: str | int) -> str:
        return self._code.let(f"select i1 {condition}, i64 {x}, i64 {y}")

    def least(self, x: str | int, y: str | int) -> str:
        return self.pick(self("icmp slt", x, y), x, y)

    def load(self, pointer: str, index: str | int = 0, element: str = "i64") -> str:
        return self._code.let(f"load i64, ptr {self._code.offset(pointer, element, index)}")

    def store(self, value: str | int, pointer: str, index: str | int = 0) -> None:
        self._code.do(f"store i64 {value}, ptr {self._code.offset(pointer, 'i64', index)}")


def _merge(code: Code, source: str, target: str, start: str, middle: str, end: str) -> None:
    """Merge two neighbouring sorted runs of pairs. Ties go to the first, which keeps it stable."""
    i64 = _Integers(code)
    left, right = code.variable("i64", start), code.variable("i64", middle)
    last = i64("sub", end, 1)
    with code.loop(i64("sub", end, start)) as done:
        i, j = i64.load(left), i64.load(right)
        # The way of each comparison is a toss of a coin, so there is no branch on it.
        keys = [i64.load(source, i64.least(each, last), _PAIR) for each in (j, i)]
        smaller = code.let(f"and i1 {i64('icmp slt', j, end)}, {i64('icmp slt', *keys)}")
        second = code.let(f"or i1 {smaller}, {i64('icmp sge', i, middle)}")
        code.copy(
            code.offset(target, _PAIR, i64("add", start, done)),
            code.offset(source, _PAIR, i64.pick(second, j, i)),
            _PAIR_BYTES,
        )
        i64.store(i64("add", i, i64.pick(second, 0, 1)), left)
        i64.store(i64("add", j, i64.pick(second, 1, 0)), right)


@frozen(eq=False)
class _MergeSort(_Routine):
    """Sorts each row of keys from the bottom up, back and forth between two halves of scratch."""

    length: int

    def scratch_bytes(self) -> int:
        return 2 * self.length * _PAIR_BYTES

    def work_per_element(self) -> int:
        return 8 * self.length.bit_length()

    def write(self, code: Code, program: "Program", row: str | int, *pointers: str) -> None:
        (keys, order, scratch), length, i64 = pointers, self.length, _Integers(code)
        passes, first = (length - 1).bit_length(), code.weighted_sum([(row, length)])

        def half(number: str | int) -> str:
            return code.offset(scratch, f"[{length} x {_PAIR}]", i64("and", number, 1))

        with code.loop(length) as i:
            pair = code.offset(scratch, _PAIR, i)
            i64.store(i64.load(keys, i64("add", first, i)), pair)
            i64.store(i, pair, 1)
        with code.loop(passes) as number:
            source, target = half(number), half(i64("add", number, 1))
            width, level = i64("shl", 1, number), i64("add", number, 1)
            with code.loop(i64("add", i64("lshr", length - 1, level), 1)) as merged:
                start = i64("shl", merged, level)
                middle = i64.least(i64("add", start, width), length)
                end = i64.least(i64("add", middle, width), length)
                _merge(code, source, target, start, middle, end)
        positions = code.offset(half(passes), "i64", 1)
        with code.loop(length) as i:
            i64.store(i64.load(positions, i, _PAIR), order, i64("add", first, i))


@lowers("ArgSort")
def _argsort(lowering: Lowering, node: Node) -> Expr:
    (x,), result = node.inputs, Buffer.to_hold(node.outputs[0])
    if x.spec.shape[-1] == 1:
        return const(0)
    rows, length = math.prod(x.spec.shape[:-1]), x.spec.shape[-1]
    lowering.schedule.append(_MergeSort([_keys(lowering, x)], result, rows, length))
    return result.viewed_as(x.spec.shape)


@frozen(eq=False)
class _BinarySearch(_Routine):
    """Finds the place of each key among `length` sorted ones, which serve `count` keys in turn."""

    length: int
    count: int
    right: bool

    def work_per_element(self) -> int:
        return 2 * self.length.bit_length()

    def write(self, code: Code, program: "Program", row: str | int, *pointers: str) -> None:
        (lists, values, places), i64 = pointers, _Integers(code)
        comes_before = "icmp sle" if self.right else "icmp slt"
        keys = code.offset(lists, f"[{self.length} x i64]", i64("udiv", row, self.count))
        key, steps = i64.load(values, row), self.length.bit_length()
        # The place is found bit by bit, from the highest.
        found = code.variable("i64", "0")
        with code.loop(steps) as step:
            so_far = i64.load(found)
            trial = i64.least(i64("add", so_far, i64("lshr", 1 << steps - 1, step)), self.length)
            passed = i64(comes_before, i64.load(keys, i64("sub", trial, 1)), key)
            i64.store(i64.pick(passed, trial, so_far), found)
        i64.store(i64.load(found), places, row)


@lowers("SearchSorted")
def _searchsorted(lowering: Lowering, node: Node) -> Expr:
    (rows, values), result = node.inputs, Buffer.to_hold(node.outputs[0])
    length, count = rows.spec.shape[-1], values.spec.shape[-1]
    if not length:
        return const(0)
    keys = [_keys(lowering, rows), _keys(lowering, values)]
    lowering.schedule.append(
        _BinarySearch(keys, result, result.size, length, count, node.attrs["right"])
    )
    return result.viewed_as(values.spec.shape)
