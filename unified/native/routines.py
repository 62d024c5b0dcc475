"""A step that calls LAPACK or BLAS on each matrix of a stack."""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from attrs import frozen

from unified.core.dtypes import float64
from unified.native.code import Code, literal, memory_type
from unified.native.externals import symbol
from unified.native.steps import Buffer, Step

if TYPE_CHECKING:
    from unified.native.program import Program

_IN_BLAS = {"dtrsm"}


def call(code: Code, name: str, *arguments: str | bytes | float) -> None:
    """Call a Fortran routine. A string is a pointer; letters and numbers go by reference."""

    def pointer(argument: str | bytes | float) -> str:
        if isinstance(argument, str):
            return argument
        if isinstance(argument, bytes):
            return code.function_variable("i8", str(ord(argument)))
        if isinstance(argument, int):
            return code.function_variable("i32", str(argument))
        return code.function_variable("double", literal(argument, float64))

    routine = symbol(f"scipy.linalg.cython_{'blas' if name in _IN_BLAS else 'lapack'}", name)
    code.module.declare(f"declare void {routine}({', '.join(['ptr'] * len(arguments))})")
    code.do(f"call void {routine}({', '.join(f'ptr {pointer(each)}' for each in arguments)})")


@frozen(eq=False)
class EachMatrix(Step):
    """Runs some code on each of the `count` equal parts of its buffers.

    `write(code, *pointers)` gets a pointer into each buffer, in the order of the fields, and then
    one to `workspace` doubles if there are any.
    """

    write: Callable[..., None]
    count: int
    read: Sequence[Buffer] = ()
    #: These are overwritten, so nothing else may read what they held.
    updated: Sequence[Buffer] = ()
    written: Sequence[Buffer] = ()
    workspace: int = 0

    def reads(self) -> Collection[Buffer]:
        """What it reads or updates."""
        return [*self.read, *self.updated]

    def writes(self) -> Collection[Buffer]:
        """What it updates or fills."""
        return [*self.updated, *self.written]

    def emit(self, program: "Program") -> None:
        """Write the loop over the stack as a function, and call that."""
        buffers = [*self.read, *self.updated, *self.written]
        largest = max(buffer.size for buffer in buffers) // self.count
        program.work += self.count * (100 + int(largest**1.5))

        def write(code: Code, pointers: Sequence[str]) -> None:
            # Threads would be slower here: each call of OpenBLAS takes a lock for its memory.
            with code.loop(self.count) as position:
                parts = [
                    code.offset(
                        pointer,
                        memory_type(buffer.dtype),
                        code.weighted_sum([(position, buffer.size // self.count)]),
                    )
                    for pointer, buffer in zip(pointers, buffers, strict=False)
                ]
                self.write(code, *parts, *pointers[len(buffers) :])

        scratch_bytes = self.workspace * float64.itemsize or None
        program.call("matrices", buffers, write, scratch_bytes=scratch_bytes)
