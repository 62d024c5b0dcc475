"""Writing the loops of running totals, sorting and searching."""

from collections.abc import Callable, Sequence

from unified.native.emit.code import Code, register_type
from unified.native.emit.evaluator import Evaluator
from unified.native.emit.program import ProgramWriter
from unified.native.ir.expr import Expr, Var, const
from unified.native.ir.indexing import affine
from unified.native.ir.ordering import BinarySearch, MergeSort, RunningTotal
from unified.native.plan.ordering import SORTED_PAIR_BYTES, RowLoop
from unified.native.target import tuning
from unified.native.target.machine import Machine

# What is being sorted: a key, and the position that it came from.
_PAIR = "<2 x i64>"


class _Integers:
    """Shorthand for code on i64 values."""

    def __init__(self, code: Code) -> None:
        self._code = code

    def __call__(self, instruction: str, x: str | int, y: str | int) -> str:
        return self._code.let(f"{instruction} i64 {x}, {y}")

    def pick(self, condition: str, x: str | int, y: str | int) -> str:
        """Without the mark, LLVM would make a branch of one that waits for a load."""
        return self._code.let(f"select i1 {condition}, i64 {x}, i64 {y}, !unpredictable !{{}}")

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
            SORTED_PAIR_BYTES,
        )
        i64.store(i64("add", i, i64.pick(second, 0, 1)), left)
        i64.store(i64("add", j, i64.pick(second, 1, 0)), right)


def _write_running_total(
    code: Code, step: RunningTotal, row: str | int, pointers: Sequence[str], machine: Machine
) -> None:
    length, inner = step.length, step.inner
    (*factors, terms), result = step.operands, step.result
    i, j, k = Var(2, step.rows), Var(1, length), Var(0, inner)
    lanes = machine.vector_bytes // max(4, result.dtype.itemsize)

    def place(position: Expr, steps: int = length, ahead: int = 0) -> Expr:
        return affine([(i, steps * inner), (position, inner), (k, 1)], ahead * inner)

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
        return step.advance(
            here.given(code.let(f"load {kind}, ptr {slot}"), so_far) if slot else so_far,
            *[each.at(place(j, length - 1)) for each in factors],
            terms.at(place(j, ahead=1)),
        )

    top = Evaluator(code, dict(zip([*step.operands, result], pointers, strict=True)))
    here = top.inside(i, row)
    write_step(here, place(const(0)), lambda _: terms.at(place(const(0))))
    if length > 1:
        with code.loop(length - 1) as position:
            write_step(here.inside(j, position), place(j, ahead=1), following)


def _write_merge_sort(code: Code, step: MergeSort, row: str | int, pointers: Sequence[str]) -> None:
    """Sort from the bottom up, back and forth between two halves of the workspace."""
    (keys, order, workspace), length, i64 = pointers, step.length, _Integers(code)
    passes, first = (length - 1).bit_length(), code.weighted_sum([(row, length)])

    def half(number: str | int) -> str:
        return code.offset(workspace, f"[{length} x {_PAIR}]", i64("and", number, 1))

    with code.loop(length) as i:
        pair = code.offset(workspace, _PAIR, i)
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


def _write_binary_searches(
    code: Code, step: BinarySearch, rows: Sequence[str], pointers: Sequence[str]
) -> None:
    """Each load of a search waits for the last, so several take their steps in turn."""
    (lists, values, places), i64 = pointers, _Integers(code)
    comes_before = "icmp sle" if step.right else "icmp slt"
    searches = [
        (
            code.offset(lists, f"[{step.length} x i64]", i64("udiv", row, step.count)),
            i64.load(values, row),
            code.variable("i64", "0"),
        )
        for row in rows
    ]
    steps = step.length.bit_length()
    # A place is found bit by bit, from the highest.
    with code.loop(steps) as position:
        bit = i64("lshr", 1 << steps - 1, position)
        for keys, key, found in searches:
            so_far = i64.load(found)
            trial = i64.least(i64("add", so_far, bit), step.length)
            passed = i64(comes_before, i64.load(keys, i64("sub", trial, 1)), key)
            i64.store(i64.pick(passed, trial, so_far), found)
    for row, (_, _, found) in zip(rows, searches, strict=True):
        i64.store(i64.load(found), places, row)


def _group_of_rows(code: Code, number: str | int, size: int, total: int) -> list[str]:
    """The last group is filled up with repeats of its last row."""
    i64 = _Integers(code)
    first = i64("mul", number, size)
    return [i64.least(i64("add", first, i), total - 1) for i in range(size)]


def write_action(writer: ProgramWriter, action: RowLoop) -> None:
    """Write the loop over rows as a function, and call that."""
    step = action.step
    together = min(step.rows, tuning.INTERLEAVED_SEARCHES) if isinstance(step, BinarySearch) else 1

    def write(code: Code, pointers: Sequence[str]) -> None:
        with code.share(-(-step.rows // together), "%task", action.tasks) as row:
            match step:
                case RunningTotal():
                    _write_running_total(code, step, row, pointers, writer.machine)
                case MergeSort():
                    _write_merge_sort(code, step, row, pointers)
                case BinarySearch():
                    rows = _group_of_rows(code, row, together, step.rows)
                    _write_binary_searches(code, step, rows, pointers)

    buffers = [*step.operands, step.result]
    writer.call("ordered", buffers, write, tasks=action.tasks, workspace=action.workspace)
