"""Writing the one function that carries out a plan.

    i32 run(ptr buffers, ptr constants, ptr callback)

`buffers` lists the parameters, the outputs and the scratch memory; if some kernel is threaded,
the number of threads to use comes before them all. The result is 0, or 1 if
Python's error indicator has been set.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import NamedTuple, TypeAlias

from attrs import frozen

from unified.core.handles import Array
from unified.core.process import lazy
from unified.core.tensor.inputs import ALIGNMENT
from unified.graph.executable import Progress
from unified.graph.ir import split
from unified.native.emit.code import UNLIKELY, Code, Module, memory_type
from unified.native.emit.nests import write_nest, write_scalar
from unified.native.emit.progress import ProgressWriter
from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Copy, HostCall, IndexCheck
from unified.native.plan import Plan
from unified.native.plan.actions import (
    Allocate,
    AnyAction,
    ClockReading,
    Nest,
    Place,
    PlannedBlock,
    Repeat,
    Sampled,
    Shifted,
    TakeOver,
)
from unified.native.target import tuning


def _load_pointer(code: Code, table: str, position: int) -> str:
    return code.let(f"load ptr, ptr {code.offset(table, 'ptr', position)}")


class SignalCheck:
    """A call into Python that lets it stop a long loop, as for Ctrl-C."""


#: What a call back into Python is for.
Callback: TypeAlias = HostCall | ClockReading | SignalCheck


class Unit(NamedTuple):
    """A module of LLVM IR."""

    text: str
    #: How hard LLVM is to try: 0 not at all, 2 for kernels, and 3 if `run` has loops of its own.
    effort: int


@frozen(eq=False, repr=False)
class Program:
    """LLVM IR, and what its `run` expects to be given."""

    text: str
    #: That text as it is compiled: whole, or in two parts if `run` is a long list of calls.
    units: Sequence[Unit]
    #: The arrays that `%constants` points to.
    constants: Sequence[Array]
    #: By the number that `%callback` is called with: its purpose, and how many addresses it takes.
    callbacks: Sequence[tuple[Callback, int]]
    #: For a profile, if it has steps to sample.
    progress: Progress | None


def write_program(plan: Plan) -> Program:
    """The LLVM IR that carries out a plan."""
    return ProgramWriter(plan).finish()


class ProgramWriter:
    """Writes `run`, and keeps the pointer to each buffer.

    An action of another family goes to `write_action(writer, action)` in the module of that name.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self.machine, self.module = plan, plan.machine, Module()
        self.code = code = Code(self.module)
        self._constants: list[Array] = []
        self._callbacks: list[tuple[Callback, int]] = []
        self._growables: list[str] = []
        self._has_loops = False
        self._progress = ProgressWriter()
        #: The place of that one's board among the constants, once it has any.
        self._board: int | None = None
        self._run, self._variables = code, list[str]()
        #: For each stack: its `%Growable`, and the variable that counts the bytes in use.
        self.stacks: dict[Hashable, tuple[str, str]] = {}
        self._pointers: dict[Buffer, str] = {}
        #: The name of the function for each nest, and for each key of a `call`.
        self._functions: dict[Hashable, str] = {}
        self._budget = self.function_variable("i64", str(tuning.WORK_BETWEEN_SIGNAL_CHECKS))
        count = len(plan.block.parameters) + len(plan.block.outputs)
        self._given = [_load_pointer(code, "%listed", i) for i in range(count)]
        #: For some of the pointers in `run`: how to find each again.
        self._finders: dict[str, Callable[[], str]] = {
            name: partial(_load_pointer, code, "%listed", i) for i, name in enumerate(self._given)
        }
        self.module.declare("declare ptr @llvm.ptrmask.p0.i64(ptr, i64)")
        unaligned = code.offset(_load_pointer(code, "%listed", count), "i8", ALIGNMENT - 1)
        code.do(f"%scratch = call ptr @llvm.ptrmask.p0.i64(ptr {unaligned}, i64 {-ALIGNMENT})")

    def finish(self) -> Program:
        """Write the plan's block, and end the module."""
        block = self._plan.block
        self.write_block(block, *split(self._given, len(block.parameters)))
        code = self.code
        ending = code.label
        code.do("br label %done")
        code.start("failed")
        code.do("br label %done")
        code.start("done")
        status = code.let(f"phi i32 [0, %{ending}], [1, %failed]")
        for growable in self._growables:
            with self._lent(growable) as arguments:
                code.do(f"call void @unified_release({arguments})")
        body = code.text(f"ret i32 {status}")
        listed = f"%listed = getelementptr ptr, ptr %buffers, i64 {int(self._plan.is_threaded)}"
        body = body.replace("entry:", f"entry:\n  {listed}", 1)
        run = f"\ndefine i32 @run(ptr %buffers, ptr %constants, ptr %callback) #0 {{\n{body}\n}}\n"
        units = [whole := Unit(self.module.text() + run, 3 if self._has_loops else 2)]
        if not self._has_loops and body.count("\n") > tuning.LONGEST_OPTIMISED_DRIVER:
            units = [Unit(self.module.text("external"), 2), Unit(self.module.interface() + run, 0)]
        board, progress = self._progress.finish()
        if self._board is not None:
            self._constants[self._board] = board
        sampled = progress if progress.steps else None
        return Program(whole.text, units, self._constants, self._callbacks, sampled)

    def pointer(self, buffer: Buffer) -> str:
        """Where a buffer lies."""
        if buffer.constant is not None and buffer not in self._pointers:
            self._constants.append(buffer.constant)
            return _load_pointer(self.code, "%constants", len(self._constants) - 1)
        return self._pointers[buffer] if buffer.size else "null"

    def pointers(self, buffers: Sequence[Buffer]) -> list[str]:
        """Where each of these buffers lies."""
        return [self.pointer(buffer) for buffer in buffers]

    def address(self, place: Place) -> str:
        """A pointer to a place. Ask once: each time gives a local variable anew."""
        if place.offset is None:
            return self.code.allocate(f"[{place.nbytes} x i8], align 16")
        find = partial(self.code.offset, "%scratch", "i8", place.offset)
        pointer = find()
        if self.code is self._run:
            self._finders[pointer] = find
        return pointer

    def function_variable(self, kind: str, value: str) -> str:
        """A pointer to a variable that starts as this constant. Its name holds in every loop."""
        self._variables.append(name := f"%variable{len(self._variables)}")
        return self._run.entry_variable(kind, value, name)

    @contextmanager
    def loop_function(self, buffers: Sequence[Buffer]) -> Iterator[None]:
        """Around the writing of a loop, which uses only these of the buffers that there are so far.

        It gets a function, as LLVM knows of parameters that they do not overlap, even once inlined.
        """
        self._has_loops = True
        given = [self._visible(x) for x in buffers]
        names = {pointer: f"%buffer{i}" for i, pointer in enumerate(dict.fromkeys(given))}
        outer = self.code, self._pointers
        self.code = body = Code(self.module)
        self._pointers = {x: names[pointer] for x, pointer in zip(buffers, given, strict=True)}
        yield
        self.code, self._pointers = outer
        common = ["%scratch", "%buffers", "%constants", "%callback", *self._variables]
        parameters = [f"ptr noalias {name}" for name in (*names.values(), *common)]
        text = body.text("ret i32 0\nfailed:\n  ret i32 1")
        function = self.module.define_as("i32", "loop", parameters, text, inline=True)
        arguments = ", ".join(f"ptr {pointer}" for pointer in (*names, *common))
        self._fail_unless_zero(self.code.let(f"call i32 {function}({arguments})"))

    def _visible(self, buffer: Buffer) -> str:
        """Where a buffer lies. A constant number goes into the module, where LLVM can read it."""
        if buffer.constant is None or buffer.size != 1:
            return self.pointer(buffer)
        return self.module.constant(buffer.constant.tobytes())

    def write_block(
        self, block: PlannedBlock, parameters: Sequence[str], outputs: Sequence[str]
    ) -> None:
        """Write a block's actions, given where its parameters and outputs lie."""
        self._pointers.update(zip(block.outputs, outputs, strict=True))
        self._pointers.update(zip(block.parameters, parameters, strict=True))
        for action in block.actions:
            self._write_action(action)

    def _write_action(self, action: AnyAction) -> None:
        match action:
            case Allocate(buffer, place):
                self._pointers[buffer] = self.address(place)
            case Nest():
                self._write_nest(action, [Shifted(buffer, 0) for buffer in action.buffers])
            case Repeat(nest, operands):
                self._write_nest(nest, operands)
            case TakeOver(source, target):
                self._pointers[target] = self._pointers[source]
            case Copy(source, target):
                self.code.copy(self.pointer(target), self.pointer(source), source.nbytes)
            case HostCall():
                self._write_host_call(action)
            case IndexCheck():
                self._write_index_check(action)
            case ClockReading():
                self._progress.read_clock(self.code, self._board_pointer(), action)
                self._call_host(action)
            case Sampled():
                self._write_sampled(action)
            case _:
                lazy.load(f"{__package__}.{action.family}").write_action(self, action)

    def _board_pointer(self) -> str:
        if self._board is None:
            self._board = len(self._constants)
            self._constants.append(self._progress.finish()[0])  # Until its size is known.
        return _load_pointer(self.code, "%constants", self._board)

    def _write_sampled(self, step: Sampled) -> None:
        self._progress.begin(self.code, board := self._board_pointer(), step)
        for action in step.actions:
            self._write_action(action)
        for result in step.results:
            self._progress.settle(self.code, board, result, self.pointer(result))

    def _write_nest(self, nest: Nest, operands: Sequence[Shifted]) -> None:
        def write(code: Code, names: Sequence[str]) -> None:
            write_nest(code, dict(zip(nest.buffers, names, strict=True)), nest)

        if nest not in self._functions:
            count = len(operands)
            self._functions[nest] = self._define(
                "kernel", count, write, nest.tasks, inline=nest.inline
            )
        given = [self.code.offset(self._argument(x), memory_type(x.dtype), n) for x, n in operands]
        scalar = partial(write_scalar, self.code, dict(zip(nest.buffers, given, strict=True)))
        condition = nest.kernel.condition
        with self.code.when(scalar(condition)) if condition else nullcontext():
            shares = scalar(nest.is_worth_sharing) if nest.is_worth_sharing else None
            self._invoke(self._functions[nest], given, nest.tasks, shares)

    def _argument(self, buffer: Buffer) -> str:
        """`pointer`, for a call. LLVM is slow to find registers for many that last long."""
        pointer = self.pointer(buffer)
        find = self._finders.get(pointer) if self.code is self._run else None
        return find() if find else pointer

    def _write_host_call(self, call: HostCall) -> None:
        buffers = [buffer for buffer in (*call.operands, *call.results) if buffer is not None]
        if call.only_if is None:
            self._call_host(call, self.pointers(buffers))
            return
        code = self.code
        with code.when(code.load_flag(self.pointer(call.only_if)), rarely=True):
            self._call_rarely(call, buffers)

    def _write_index_check(self, check: IndexCheck) -> None:
        code, size, position = self.code, check.size, self.pointer(check.position)
        index = code.let(f"load i64, ptr {self.pointer(check.index)}")
        code.do(f"store i64 {index}, ptr {position}")
        with code.when(code.let(f"icmp uge i64 {index}, {size}"), rarely=True):
            with code.when(code.let(f"icmp ult i64 {index}, {-size}"), rarely=True):
                call = HostCall(check.node, [check.index], [], raises=True)
                self._call_rarely(call, [check.index])
            code.do(f"store i64 {code.let(f'add nsw i64 {index}, {size}')}, ptr {position}")

    def _call_rarely(self, call: HostCall, buffers: Sequence[Buffer]) -> None:
        self._call_host(call, [self._shown(buffer) for buffer in buffers])
        if call.raises:
            self._fail_unless_zero("1")

    def _shown(self, buffer: Buffer) -> str:
        """Where Python can read a buffer. That is a copy, if it could otherwise be in registers."""
        if self.code is self._run or buffer.nbytes > tuning.LARGEST_LOCAL_BYTES:
            return self.pointer(buffer)
        return self.local_copy(buffer)

    def local_copy(self, buffer: Buffer) -> str:
        """A pointer to a new local variable that holds what a small buffer does."""
        copy = self.address(Place(buffer.nbytes, None))
        self.code.copy(copy, self.pointer(buffer), buffer.nbytes)
        return copy

    def call(
        self,
        role: str,
        buffers: Sequence[Buffer],
        write: Callable[[Code, list[str]], None],
        *,
        tasks: int = 1,
        workspace: Place | None = None,
        key: Hashable = None,
    ) -> None:
        """Call a new function of these buffers. `write(code, pointers)` writes its body.

        With several `tasks`, threads call it once for each value of `%task`. With a `workspace`,
        the last pointer is to the task's own part of that. Calls with one `key` share the function.
        """

        def write_body(body: Code, names: list[str]) -> None:
            if workspace is not None and tasks > 1:
                names[-1] = body.offset(names[-1], f"[{workspace.nbytes // tasks} x i8]", "%task")
            write(body, names)

        given = list(map(self._argument, buffers))
        if workspace is not None:
            given.append(self.address(workspace))
        if key is None or key not in self._functions:
            self._functions[key] = self._define(role, len(given), write_body, tasks, inline=False)
        self._invoke(self._functions[key], given, tasks)

    def _define(
        self,
        role: str,
        count: int,
        write: Callable[[Code, list[str]], None],
        tasks: int,
        *,
        inline: bool,
    ) -> str:
        """A function of so many pointers, and of `%task` if there are several tasks."""
        body, names = Code(self.module, unrolls=inline), [f"%buffer{i}" for i in range(count)]
        parameters = [f"ptr noalias {name}" for name in names]
        if tasks > 1:
            parameters.append("i64 %task")
        write(body, names)
        return self.module.define(role, parameters, body, inline=inline or tasks > 1)

    def _invoke(
        self, function: str, pointers: Sequence[str], tasks: int, shares: str | None = None
    ) -> None:
        """Call what `_define` gave. If the i1 `shares` is false, this thread does every task."""
        if tasks > 1:
            self._share(function, pointers, tasks, shares)
        else:
            self.code.do(f"call void {function}({', '.join(f'ptr {x}' for x in pointers)})")

    def _share(
        self, function: str, pointers: Sequence[str], tasks: int, shares: str | None
    ) -> None:
        code, task = self.code, Code(self.module)
        loaded = [f"ptr {_load_pointer(task, '%table', i)}, " for i in range(len(pointers))]
        task.do(f"call void {function}({''.join(loaded)}i64 %task)")
        entry = self.module.define("task", ["ptr %table", "i64 %task"], task)
        threads = code.let(f"load i64, ptr {_load_pointer(code, '%buffers', 0)}")
        threads = code.let(f"select i1 {shares}, i64 {threads}, i64 1") if shares else threads
        self.module.declare("declare void @unified_share(ptr, ptr, i64, i64)")
        code.do(
            f"call void @unified_share(ptr {entry}, ptr {self._table(pointers)}, i64 {tasks}, "
            f"i64 {threads})"
        )

    def _table(self, pointers: Sequence[str]) -> str:
        table = self.code.allocate(f"[{len(pointers)} x ptr]")
        for i, pointer in enumerate(pointers):
            self.code.do(f"store ptr {pointer}, ptr {self.code.offset(table, 'ptr', i)}")
        return table

    def check_signals(self, work: int, times: str | int = 1) -> None:
        """Count this much work so many times, and now and then let Python stop the run."""
        code, interval = self.code, tuning.WORK_BETWEEN_SIGNAL_CHECKS
        budget = code.let(f"load i64, ptr {self._budget}")
        left = code.let(f"sub i64 {budget}, {code.weighted_sum([(times, min(work, interval))])}")
        code.do(f"store i64 {left}, ptr {self._budget}")
        with code.when(code.let(f"icmp sle i64 {left}, 0"), rarely=True):
            code.do(f"store i64 {interval}, ptr {self._budget}")
            self._call_host(SignalCheck())

    def growable(self) -> str:
        """A new `%Growable`, whose first field points to its memory. It lasts for the run."""
        self.module.declare("declare void @unified_release(ptr, i64)")
        self._growables.append(self.function_variable("{ ptr, i64 }", "zeroinitializer"))
        return self._growables[-1]

    def reserve(self, growable: str, nbytes: str) -> None:
        """Make sure that a `%Growable` holds this many bytes."""
        code = self.code
        capacity = code.let(f"load i64, ptr {code.offset(growable, 'ptr', 1)}")
        with code.when(code.let(f"icmp ugt i64 {nbytes}, {capacity}"), rarely=True):
            self.module.declare("declare i32 @unified_grow(ptr, i64, i64)")
            with self._lent(growable) as arguments:
                status = code.let(f"call i32 @unified_grow({arguments}, i64 {nbytes})")
            self._fail_unless_zero(status)

    @contextmanager
    def _lent(self, growable: str) -> Iterator[str]:
        """Gives the arguments for a service. It works on a copy, so this can stay in registers."""
        code, kind = self.code, "{ ptr, i64 }"
        copy = code.variable(kind, code.let(f"load {kind}, ptr {growable}"))
        yield f"ptr {copy}, i64 {self._growables.index(growable) % tuning.MOST_KEPT_HISTORIES}"
        code.do(f"store {kind} {code.let(f'load {kind}, ptr {copy}')}, ptr {growable}")

    def _fail_unless_zero(self, status: str) -> None:
        """Leave at once if this i32 reports an error."""
        following, has_failed = self.code.name("ok"), self.code.let(f"icmp ne i32 {status}, 0")
        self.code.do(f"br i1 {has_failed}, label %failed, label %{following}, {UNLIKELY}")
        self.code.start(following)

    def _call_host(self, callback: Callback, pointers: Sequence[str] = ()) -> None:
        """Call back into Python with these addresses."""
        number = len(self._callbacks)
        code, addresses = self.code, self._table(pointers)
        self.module.declare("declare i32 @unified_host(ptr, i64, ptr)")
        self._fail_unless_zero(
            code.let(f"call i32 @unified_host(ptr %callback, i64 {number}, ptr {addresses})")
        )
        self._callbacks.append((callback, len(pointers)))
