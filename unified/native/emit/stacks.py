"""Writing pushes and pops. A record is its buffers, packed end to end."""

import itertools
from collections.abc import Hashable

from unified.native.emit.program import ProgramWriter
from unified.native.ir.stacks import PartPop, PartPush, StackStep
from unified.native.plan.stacks import StackAccess

_COUNT_BYTES = 8


class _Stack:
    """Memory that grows, and the number of its bytes that are in use."""

    def __init__(self, writer: ProgramWriter, name: Hashable) -> None:
        if name not in writer.stacks:
            writer.stacks[name] = writer.growable(), writer.function_variable("i64", "0")
        self._writer, self._code = writer, writer.code
        self._storage, self._used = writer.stacks[name]

    def _move_top(self, instruction: str, nbytes: str | int) -> tuple[str, str]:
        before = self._code.let(f"load i64, ptr {self._used}")
        after = self._code.let(f"{instruction} i64 {before}, {nbytes}")
        self._code.do(f"store i64 {after}, ptr {self._used}")
        return before, after

    def _at(self, position: str) -> str:
        return self._code.offset(self._code.let(f"load ptr, ptr {self._storage}"), "i8", position)

    def push(self, nbytes: str | int) -> str:
        """A pointer to a new record."""
        start, end = self._move_top("add", nbytes)
        self._writer.reserve(self._storage, end)
        return self._at(start)

    def pop(self, nbytes: str | int) -> str:
        """A pointer to the last record, which lasts until the next push."""
        return self._at(self._move_top("sub", nbytes)[1])


def _write_record(writer: ProgramWriter, step: StackStep, stack: _Stack) -> None:
    *offsets, size = itertools.accumulate((x.nbytes for x in step.buffers), initial=0)
    record = stack.push(size) if step.pushes else stack.pop(size)
    for buffer, offset in zip(step.buffers, offsets, strict=True):
        places = writer.code.offset(record, "i8", offset), writer.pointer(buffer)
        target, source = places if step.pushes else places[::-1]
        writer.code.copy(target, source, buffer.nbytes)


def write_action(writer: ProgramWriter, action: StackAccess) -> None:
    """Write a push or a pop."""
    code, step, stack = writer.code, action.step, _Stack(writer, action.step.stack)
    if isinstance(step, PartPush):
        array, count = writer.pointers(step.buffers)
        nbytes = code.let(f"load i64, ptr {count}")
        code.copy(stack.push(nbytes), array, nbytes)
        code.copy(stack.push(_COUNT_BYTES), count, _COUNT_BYTES)
    elif isinstance(step, PartPop):
        nbytes = code.let(f"load i64, ptr {stack.pop(_COUNT_BYTES)}, align 1")
        code.copy(writer.pointer(step.buffers[0]), stack.pop(nbytes), nbytes)
    else:
        _write_record(writer, step, stack)
