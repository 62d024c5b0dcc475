"""Writing the calls of LAPACK or BLAS for each matrix of a stack."""

from collections.abc import Mapping, Sequence

from unified.core.dtypes import float64
from unified.native.emit.code import Code, literal, memory_type
from unified.native.emit.program import ProgramWriter
from unified.native.ir.expr import Buffer
from unified.native.ir.lapack import Argument, Memory, Routine
from unified.native.plan.lapack import MatrixLoop
from unified.native.target import externals

_IN_BLAS = {"dtrsm"}


def _call_fortran(code: Code, name: str, *arguments: str | bytes | float) -> None:
    """Call a Fortran routine. A string is a pointer; letters and numbers go by reference."""

    def pointer(argument: str | bytes | float) -> str:
        if isinstance(argument, str):
            return argument
        if isinstance(argument, bytes):
            return code.entry_variable("i8", str(ord(argument)))
        if isinstance(argument, int):
            return code.entry_variable("i32", str(argument))
        return code.entry_variable("double", literal(argument, float64))

    library = "blas" if name in _IN_BLAS else "lapack"
    routine = externals.symbol(f"scipy.linalg.cython_{library}", name)
    code.module.declare(f"declare void {routine}({', '.join(['ptr'] * len(arguments))})")
    code.do(f"call void {routine}({', '.join(f'ptr {pointer(each)}' for each in arguments)})")


def _write_triangular_cofactors(code: Code, n: int, upper: str, result: str) -> None:
    """The cofactors of an upper triangle, into zeros, by the recurrence of the op's kernel."""

    def place(matrix: str, row: str | int, column: str | int) -> str:
        return code.offset(matrix, "double", code.weighted_sum([(row, 1), (column, n)]))

    def load(pointer: str) -> str:
        return code.let(f"load double, ptr {pointer}")

    def store(instruction: str, pointer: str) -> None:
        code.do(f"store double {code.let(instruction)}, ptr {pointer}")

    minor = code.variable("double", "1.0")
    with code.loop(n) as k:
        pivot = load(place(upper, k, k))
        with code.when(code.let(f"icmp ne i64 {k}, 0")), code.loop(k) as j:
            total = code.variable("double", "0.0")
            with code.loop(k) as i:
                old = load(place(result, i, j))
                term = code.let(f"fmul double {old}, {load(place(upper, i, k))}")
                store(f"fadd double {load(total)}, {term}", total)
                store(f"fmul double {old}, {pivot}", place(result, i, j))
            store(f"fneg double {load(total)}", place(result, k, j))
        code.do(f"store double {load(minor)}, ptr {place(result, k, k)}")
        store(f"fmul double {load(minor)}, {pivot}", minor)


def _write_routine(code: Code, routine: Routine, pointers: Mapping[Buffer | Memory, str]) -> None:
    def resolve(argument: Argument) -> str | bytes | float:
        if argument is Memory.IGNORED_STATUS:
            return code.allocate("i32")
        return pointers[argument] if isinstance(argument, Buffer | Memory) else argument

    match routine.name, [resolve(argument) for argument in routine.arguments]:
        case "copy", [str(target), str(source), int(nbytes)]:
            code.copy(target, source, nbytes)
        case "triangular_cofactors", [int(n), str(upper), str(result)]:
            _write_triangular_cofactors(code, n, upper, result)
        case name, arguments:
            _call_fortran(code, name, *arguments)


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
            for routine in step.routines:
                _write_routine(code, routine, parts)

    writer.call("matrices", step.buffers, write, workspace=action.workspace)
