"""Writing LLVM IR as text. No text of the user's ever goes into it."""

import itertools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from unified.core.dtypes import DType, bool_, float32, float64
from unified.native.target import tuning

#: For a branch whose first target is seldom taken.
UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 2000}'

_FLOAT_TYPES = {float32: "float", float64: "double"}


def memory_type(dtype: DType) -> str:
    """The LLVM type of an element in memory. What is only ever copied counts as an integer."""
    return _FLOAT_TYPES.get(dtype) or f"i{8 * dtype.itemsize}"


def vector_of(element: str, width: int) -> str:
    """The type of `width` such elements; one alone is a scalar."""
    return element if width == 1 else f"<{width} x {element}>"


def register_type(dtype: DType, width: int = 1) -> str:
    """The LLVM type of `width` elements in a register."""
    return vector_of("i1" if dtype == bool_ else memory_type(dtype), width)


def literal(value: "float | np.number[Any] | np.bool_", dtype: DType, width: int = 1) -> str:
    """A constant, in every lane."""
    text = f"0x{struct.pack('>d', value).hex()}" if dtype.kind == "f" else str(int(value))
    return text if width == 1 else f"splat ({register_type(dtype)} {text})"


class Module:
    """Declarations and functions. Functions with the same text are written once."""

    def __init__(self) -> None:
        self._declarations: dict[str, None] = {}
        self._functions: dict[tuple[str, str, str, str], str] = {}
        #: The names of functions, by what their writers know them as.
        self.memo: dict[object, str] = {}

    def declare(self, text: str) -> None:
        """Add a line at the top level."""
        self._declarations[text] = None

    def constant(self, data: bytes) -> str:
        """A pointer to these bytes."""
        name = self.memo.setdefault(data, f"@constant{len(self.memo)}")
        escaped = "".join(f"\\{byte:02x}" for byte in data)
        self.declare(f'{name} = private constant [{len(data)} x i8] c"{escaped}", align 16')
        return name

    def define(
        self, role: str, parameters: Sequence[str], code: "Code", *, inline: bool = False
    ) -> str:
        """Add an internal function that returns nothing, and give its name."""
        return self.define_as("void", role, parameters, code.text("ret void"), inline=inline)

    def define_as(
        self, result: str, role: str, parameters: Sequence[str], body: str, *, inline: bool
    ) -> str:
        """`define`, with the type of the result and the whole text of the body."""
        key = result, ", ".join(parameters), "alwaysinline" if inline else "noinline", body
        return self._functions.setdefault(key, f"@{role}{len(self._functions)}")

    def text(self, linkage: str = "internal") -> str:
        """The module so far."""
        return self._after_declarations(
            f"define {linkage} {result} {name}({parameters}) nounwind {inlining} #0 "
            f"{{\n{body}\n}}\n"
            for (result, parameters, inlining, body), name in self._functions.items()
        )

    def interface(self) -> str:
        """The start of another module, which calls the functions of this one."""
        return self._after_declarations(
            f"declare {result} {name}({parameters}) nounwind"
            for (result, parameters, _, _), name in self._functions.items()
        )

    def _after_declarations(self, functions: Iterable[str]) -> str:
        # Without these, LLVM splits 512-bit vectors in two.
        wide = 'attributes #0 = { "min-legal-vector-width"="512" "prefer-vector-width"="512" }'
        return "\n".join([*self._declarations, wide, "", *functions])


class Code:
    """The body of one function."""

    def __init__(self, module: Module, *, unrolls: bool = False) -> None:
        """If it `unrolls` its short loops, the small buffers that they use can be in registers."""
        self.module, self._unrolls = module, unrolls
        #: How many more lines it has once those loops are unrolled.
        self._repeated_lines = 0
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self.label = "entry"

    def text(self, ending: str) -> str:
        """The body, closed by this last instruction."""
        return "\n".join(["entry:", *self._allocations, *self._lines, f"  {ending}"])

    def name(self, stem: str = "%v") -> str:
        """A name that is not in use."""
        return f"{stem}{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        """Add an instruction that has no result."""
        self._lines.append(f"  {instruction}")

    def let(self, instruction: str) -> str:
        """Add an instruction, and give the name of its result."""
        name = self.name()
        self._lines.append(f"  {name} = {instruction}")
        return name

    def allocate(self, kind: str) -> str:
        """A pointer to a local variable of this type."""
        name = self.name()
        self._allocations.append(f"  {name} = alloca {kind}")
        return name

    def variable(self, kind: str, value: str) -> str:
        """A pointer to a local variable that is set to this value here."""
        name = self.allocate(kind)
        self.do(f"store {kind} {value}, ptr {name}")
        return name

    def entry_variable(self, kind: str, value: str, name: str | None = None) -> str:
        """A pointer to a local variable that is set to this constant when the function begins."""
        name = name or self.name()
        self._allocations += [f"  {name} = alloca {kind}", f"  store {kind} {value}, ptr {name}"]
        return name

    def assume(self, condition: str) -> None:
        """Tell LLVM that an i1 is true."""
        self.module.declare("declare void @llvm.assume(i1)")
        self.do(f"call void @llvm.assume(i1 {condition})")

    def load_flag(self, pointer: str) -> str:
        """A boolean in memory, as an i1."""
        return self.let(f"icmp ne i8 {self.let(f'load i8, ptr {pointer}')}, 0")

    def copy(self, target: str, source: str, nbytes: str | int) -> None:
        """Copy memory between places that do not overlap."""
        if nbytes:
            self.module.declare("declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)")
            self.do(
                f"call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {nbytes}, i1 0)"
            )

    def offset(self, pointer: str, element: str, count: str | int) -> str:
        """The pointer moved on by this many elements."""
        return (
            pointer
            if count == 0
            else self.let(f"getelementptr {element}, ptr {pointer}, i64 {count}")
        )

    def weighted_sum(
        self, weighted: Sequence[tuple[str | int, int]], constant: int = 0
    ) -> str | int:
        """The sum of these i64 values, each times its weight, and a constant."""
        total: str | int = constant + sum(
            v * weight for v, weight in weighted if isinstance(v, int)
        )
        for value, weight in weighted:
            if isinstance(value, str) and weight:
                term = value if weight == 1 else self.let(f"mul nsw i64 {value}, {weight}")
                total = term if total == 0 else self.let(f"add nsw i64 {total}, {term}")
        return total

    def splat(self, value: str, element: str, width: int) -> str:
        """A scalar in every lane."""
        if width == 1:
            return value
        one = self.let(f"insertelement <1 x {element}> poison, {element} {value}, i64 0")
        return self.let(
            f"shufflevector <1 x {element}> {one}, <1 x {element}> poison, <{width} x i32> "
            f"zeroinitializer"
        )

    def shuffle(self, kind: str, one: str, other: str, lanes: Sequence[int]) -> str:
        """These lanes of two vectors of one type, which count as if laid end to end."""
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.let(f"shufflevector {kind} {one}, {kind} {other}, {mask}")

    def call_intrinsic(self, name: str, dtype: DType, width: int, operands: Sequence[str]) -> str:
        """Call an intrinsic whose operands and result have one type."""
        kind = register_type(dtype, width)
        element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        suffix = f"v{width}{element}" if width > 1 else element
        self.module.declare(f"declare {kind} @{name}.{suffix}({', '.join([kind] * len(operands))})")
        return self.let(
            f"call {kind} @{name}.{suffix}({', '.join(f'{kind} {x}' for x in operands)})"
        )

    def start(self, label: str) -> None:
        """Begin a basic block."""
        self._lines.append(f"{label}:")
        self.label = label

    @contextmanager
    def when(self, condition: str, *, rarely: bool = False) -> Iterator[None]:
        """Code that runs only if an i1 is true."""
        then, end = self.name("then"), self.name("end")
        self.do(
            f"br i1 {condition}, label %{then}, label %{end}{f', {UNLIKELY}' if rarely else ''}"
        )
        self.start(then)
        yield
        self.do(f"br label %{end}")
        self.start(end)

    def either(
        self, condition: str, if_true: Callable[[], None], if_false: Callable[[], None]
    ) -> None:
        """Code that runs what one of two functions writes, by an i1."""
        then, otherwise, end = self.name("then"), self.name("else"), self.name("end")
        self.do(f"br i1 {condition}, label %{then}, label %{otherwise}")
        for label, write in ((then, if_true), (otherwise, if_false)):
            self.start(label)
            write()
            self.do(f"br label %{end}")
        self.start(end)

    @contextmanager
    def while_(self, condition: Callable[[], str]) -> Iterator[None]:
        """Code that runs for as long as the i1 that `condition` computes is true."""
        test, body, end = self.name("test"), self.name("body"), self.name("end")
        self.do(f"br label %{test}")
        self.start(test)
        self.do(f"br i1 {condition()}, label %{body}, label %{end}")
        self.start(body)
        yield
        self.do(f"br label %{test}")
        self.start(end)

    @contextmanager
    def loop(self, stop: int | str, step: int = 1, start: int | str = 0) -> Iterator[str | int]:
        """Code that runs for each index in `range(start, stop, step)`, which is not empty."""
        if isinstance(stop, int) and stop <= step and start == 0:
            yield 0
            return
        body, end, index, before = self.name("loop"), self.name("end"), self.name(), self.label
        self.do(f"br label %{body}")
        self.start(body)
        phi = len(self._lines)
        self._lines.append("")
        repeated_before = self._repeated_lines
        yield index
        following = self.let(f"add nuw nsw i64 {index}, {step}")
        self._lines[phi] = f"  {index} = phi i64 [{start}, %{before}], [{following}, %{self.label}]"
        goes_on, hint = self.let(f"icmp slt i64 {following}, {stop}"), ""
        if self._unrolls and isinstance(start, int) and isinstance(stop, int):
            lines = len(self._lines) - phi + self._repeated_lines - repeated_before
            if (total := lines * len(range(start, stop, step))) <= tuning.MOST_UNROLLED_LINES:
                self._repeated_lines += total - lines
                self.module.declare('!0 = distinct !{!0, !{!"llvm.loop.unroll.full"}}')
                hint = ", !llvm.loop !0"
        self.do(f"br i1 {goes_on}, label %{body}, label %{end}{hint}")
        self.start(end)

    @contextmanager
    def share(self, count: int, part: str | int, parts: int) -> Iterator[str | int]:
        """Code that runs for each index in one of several nearly equal parts of `range(count)`."""
        if parts in (1, count):
            with self.loop(count) if parts == 1 else nullcontext(part) as index:
                yield index
            return
        start, stop = (
            self.let(f"udiv i64 {self.weighted_sum([(part, count)], end)}, {parts}")
            for end in (0, count)
        )
        some = (
            self.when(self.let(f"icmp ult i64 {start}, {stop}")) if count < parts else nullcontext()
        )
        with some, self.loop(stop, 1, start) as index:
            yield index

    def blocks(self, total: int, size: int) -> Iterator[tuple[str | int, int]]:
        """Each block's start and size: first in a loop over the full blocks, then the rest."""
        full = total - total % size
        if full:
            with self.loop(full, size) as start:
                yield start, size
        if total > full:
            yield full, total - full
