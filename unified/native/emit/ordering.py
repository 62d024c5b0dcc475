"""Writing the loops of running totals and searches, and the loop over rows that sorts share."""

from collections.abc import Callable, Sequence

from unified.native.emit.code import Code, register_type
from unified.native.emit.evaluator import Evaluator
from unified.native.emit.integers import Integers
from unified.native.emit.program import ProgramWriter
from unified.native.emit.sorting import write_argsort, write_sort
from unified.native.ir.expr import Expr, Var, const
from unified.native.ir.indexing import affine
from unified.native.ir.ordering import ArgSort, BinarySearch, RunningTotal, Sort
from unified.native.plan.ordering import RowLoop
from unified.native.target import tuning
from unified.native.target.machine import Machine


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


def _write_binary_searches(
    code: Code, step: BinarySearch, rows: Sequence[str], pointers: Sequence[str]
) -> None:
    """Each load of a search waits for the last, so several take their steps in turn."""
    (lists, values, places), i64 = pointers, Integers(code)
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
    i64 = Integers(code)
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
                case Sort():
                    write_sort(code, step, row, pointers)
                case ArgSort():
                    write_argsort(code, step, row, pointers)
                case BinarySearch():
                    rows = _group_of_rows(code, row, together, step.rows)
                    _write_binary_searches(code, step, rows, pointers)

    buffers = [*step.operands, step.result]
    writer.call("ordered", buffers, write, tasks=action.tasks, workspace=action.workspace)
