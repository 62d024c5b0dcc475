"""Writing pushes and pops. A record is its buffers, packed end to end."""

import itertools

from unified.native.emit.program import ProgramWriter
from unified.native.plan.stacks import StackAccess


def write_action(writer: ProgramWriter, action: StackAccess) -> None:
    """Write a push or a pop."""
    code, step = writer.code, action.step
    if step.stack not in writer.stacks:
        writer.stacks[step.stack] = writer.growable(), writer.function_variable("i64", "0")
    storage, used = writer.stacks[step.stack]
    *offsets, size = itertools.accumulate((x.nbytes for x in step.buffers), initial=0)
    before = code.let(f"load i64, ptr {used}")
    after = code.let(f"add i64 {before}, {size if step.pushes else -size}")
    code.do(f"store i64 {after}, ptr {used}")
    if step.pushes:
        writer.reserve(storage, after)
    memory = code.let(f"load ptr, ptr {storage}")
    record = code.offset(memory, "i8", before if step.pushes else after)
    for buffer, offset in zip(step.buffers, offsets, strict=True):
        places = code.offset(record, "i8", offset), writer.pointer(buffer)
        target, source = places if step.pushes else places[::-1]
        code.copy(target, source, buffer.nbytes)
