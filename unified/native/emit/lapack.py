"""Writing the calls of LAPACK or BLAS for each matrix of a stack."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

import numpy as np

from unified.core.dtypes import float64
from unified.native.emit.code import Code, literal, memory_type, vector_of
from unified.native.emit.program import ProgramWriter
from unified.native.ir.expr import Buffer
from unified.native.ir.lapack import Argument, Memory, Routine
from unified.native.plan.lapack import MatrixLoop
from unified.native.target import externals

_IN_BLAS = {"strsm", "dtrsm", "ztrsm", "dgemm"}
_COMPLEX = "<2 x double>"
#: An argument whose pointer, if it is one, has its name.
_Resolved: TypeAlias = str | bytes | complex | np.float32


def _complex_literal(z: complex) -> str:
    return f"<double {literal(z.real, float64)}, double {literal(z.imag, float64)}>"


def _multiply(code: Code, kind: str, x: str, y: str) -> str:
    """The instruction that gives `x * y`, for doubles or for pairs that are complex numbers."""
    if kind != _COMPLEX:
        return f"fmul double {x}, {y}"
    times_i = code.shuffle(kind, y, code.let(f"fneg {kind} {y}"), [3, 0])
    by_real = code.let(f"fmul {kind} {code.shuffle(kind, x, x, [0, 0])}, {y}")
    by_imag = code.let(f"fmul {kind} {code.shuffle(kind, x, x, [1, 1])}, {times_i}")
    return f"fadd {kind} {by_real}, {by_imag}"


def _call_fortran(code: Code, name: str, *arguments: _Resolved) -> None:
    """Call a Fortran routine. A string is a pointer; letters and numbers go by reference."""

    def pointer(argument: _Resolved) -> str:
        if isinstance(argument, str):
            return argument
        if isinstance(argument, bytes):
            return code.entry_variable("i8", str(ord(argument)))
        if isinstance(argument, int):
            return code.entry_variable("i32", str(argument))
        if isinstance(argument, np.float32):
            return code.entry_variable("float", literal(argument, argument.dtype))
        if isinstance(argument, float):
            return code.entry_variable("double", literal(argument, float64))
        return code.entry_variable(_COMPLEX, _complex_literal(argument))

    library = "blas" if name in _IN_BLAS else "lapack"
    routine = externals.symbol(f"scipy.linalg.cython_{library}", name)
    code.module.declare(f"declare void {routine}({', '.join(['ptr'] * len(arguments))})")
    code.do(f"call void {routine}({', '.join(f'ptr {pointer(each)}' for each in arguments)})")


def _write_triangular_cofactors(code: Code, kind: str, n: int, upper: str, result: str) -> None:
    """The cofactors of an upper triangle, into zeros, by the recurrence of the op's kernel."""

    def place(matrix: str, row: str | int, column: str | int) -> str:
        return code.offset(matrix, kind, code.weighted_sum([(row, 1), (column, n)]))

    def load(pointer: str) -> str:
        return code.let(f"load {kind}, ptr {pointer}, align 8")

    def store(instruction: str, pointer: str) -> None:
        code.do(f"store {kind} {code.let(instruction)}, ptr {pointer}, align 8")

    minor = code.variable(kind, _complex_literal(1) if kind == _COMPLEX else "1.0")
    with code.loop(n) as k:
        pivot = load(place(upper, k, k))
        with code.when(code.let(f"icmp ne i64 {k}, 0")), code.loop(k) as j:
            total = code.variable(kind, "zeroinitializer")
            with code.loop(k) as i:
                old = load(place(result, i, j))
                term = code.let(_multiply(code, kind, old, load(place(upper, i, k))))
                store(f"fadd {kind} {load(total)}, {term}", total)
                store(_multiply(code, kind, old, pivot), place(result, i, j))
            store(f"fneg {kind} {load(total)}", place(result, k, j))
        code.do(f"store {kind} {load(minor)}, ptr {place(result, k, k)}, align 8")
        store(_multiply(code, kind, load(minor), pivot), minor)


def _write_swaps(
    code: Code, shape: tuple[int, int], kind: str, x: str, swaps: str, step: int
) -> None:
    """Exchange the rows of a matrix as `getrf` did; with a step of -1, in the opposite order."""
    n, columns = shape
    with code.loop(columns) as column, code.loop(n) as count:
        row = code.weighted_sum([(count, step)], 0 if step > 0 else n - 1)
        from_one = code.let(f"load i32, ptr {code.offset(swaps, 'i32', row)}")
        other = code.let(f"sext i32 {from_one} to i64")
        places = [
            code.offset(x, kind, code.weighted_sum([(column, n), (i, 1)], shift))
            for i, shift in ((row, 0), (other, -1))
        ]
        values = [code.let(f"load {kind}, ptr {place}, align 8") for place in places]
        for place, value in zip(places, reversed(values), strict=True):
            code.do(f"store {kind} {value}, ptr {place}, align 8")


def _write_routine(code: Code, routine: Routine, pointers: Mapping[Buffer | Memory, str]) -> None:
    def resolve(argument: Argument) -> _Resolved:
        if argument is Memory.IGNORED_STATUS:
            return code.allocate("i32")
        return pointers[argument] if isinstance(argument, Buffer | Memory) else argument

    match routine.name, [resolve(argument) for argument in routine.arguments]:
        case "copy", [str(target), str(source), int(nbytes)]:
            code.copy(target, source, nbytes)
        case "swap_rows", [int(n), int(columns), int(doubles), str(x), str(swaps), int(step)]:
            _write_swaps(code, (n, columns), vector_of("double", doubles), x, swaps, step)
        case "triangular_cofactors", [int(n), str(upper), str(result)]:
            _write_triangular_cofactors(code, "double", n, upper, result)
        case "complex_triangular_cofactors", [int(n), str(upper), str(result)]:
            _write_triangular_cofactors(code, _COMPLEX, n, upper, result)
        case name, arguments:
            _call_fortran(code, name, *arguments)


def _when_nonzero(code: Code, pointer: str) -> AbstractContextManager[None]:
    return code.when(
        code.let(f"icmp ne i32 {code.let(f'load i32, ptr {pointer}')}, 0"), rarely=True
    )


def write_action(writer: ProgramWriter, action: MatrixLoop) -> None:
    """Write the loop over the stack as a function, and call that."""
    step = action.step

    def write(code: Code, pointers: Sequence[str]) -> None:
        parts: dict[Buffer | Memory, str] = {}
        if action.workspace is not None:
            parts[Memory.WORKSPACE] = pointers[-1]
        with code.loop(step.count) as position:
            for buffer, pointer in zip(step.buffers, pointers, strict=False):
                start = code.weighted_sum([(position, buffer.size // step.count)])
                parts[buffer] = code.offset(pointer, memory_type(buffer.dtype), start)
            with _when_nonzero(code, parts[step.only_if]) if step.only_if else nullcontext():
                for routine in step.routines:
                    _write_routine(code, routine, parts)

    writer.call("matrices", step.buffers, write, workspace=action.workspace)
