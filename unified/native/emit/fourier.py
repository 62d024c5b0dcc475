"""Writing the calls of NumPy's loop for a Fourier transform."""

from collections.abc import Sequence

from unified.core.dtypes import int64
from unified.native.emit.code import Code, literal, memory_type
from unified.native.emit.program import ProgramWriter
from unified.native.emit.ufuncs import call_loop
from unified.native.ir.fourier import Rows
from unified.native.plan.fourier import TransformCalls


def write_action(writer: ProgramWriter, action: TransformCalls) -> None:
    """Write the loop over blocks of rows as a function, and call that."""
    step = action.step
    sides, dtype = (step.source, step.result), step.result.buffer.dtype
    along, across = (step.inner, step.outer) if action.is_along_inner else (step.outer, step.inner)
    blocks = -(-along // action.rows)

    def strides(side: Rows) -> tuple[int, int, int]:
        """In bytes: from row to row in one call, along the other axis, and within a row."""
        within = step.inner * side.itemsize
        inner, outer = side.itemsize, side.length * within
        return (inner, outer, within) if action.is_along_inner else (outer, inner, within)

    def write(code: Code, pointers: Sequence[str]) -> None:
        factor = code.entry_variable(memory_type(dtype), literal(dtype.type(step.factor), dtype))
        with code.share(across * blocks, "%task", action.tasks) as number:
            line = code.let(f"udiv i64 {number}, {blocks}")
            first = code.let(f"mul i64 {code.let(f'urem i64 {number}, {blocks}')}, {action.rows}")
            left = code.let(f"sub i64 {along}, {first}")
            count = code.call_intrinsic("llvm.umin", int64, 1, [left, str(action.rows)])
            source, result = (
                code.offset(pointer, "i8", code.weighted_sum([(first, gaps[0]), (line, gaps[1])]))
                for pointer, gaps in zip(pointers, map(strides, sides), strict=True)
            )
            (source_gap, _, source_step), (result_gap, _, result_step) = map(strides, sides)
            sizes: list[str | int] = [count, step.source.length, step.result.length]
            gaps = [source_gap, 0, result_gap, source_step, result_step]
            call_loop(code, step.loop, [source, factor, result], sizes, gaps)

    writer.call("transform", [side.buffer for side in sides], write, tasks=action.tasks)
