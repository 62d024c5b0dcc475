"""Writing the one function that carries out a plan.

    i32 run(ptr buffers, ptr constants, ptr callback)

`buffers` lists the parameters, the outputs and the scratch memory; if some kernel is threaded,
the number of threads to use comes before them all. The result is 0, or 1 if
Python's error indicator has been set.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from attrs import frozen

from unified.core.handles import Array
from unified.core.process import lazy
from unified.core.tensor.inputs import ALIGNMENT
from unified.graph.ir import split
from unified.native.emit.code import Code, Module
from unified.native.emit.nests import write_nest
from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Copy, HostCall
from unified.native.plan import Plan
from unified.native.plan.actions import (
    Allocate,
    AnyAction,
    ClockReading,
    Nest,
    Place,
    PlannedBlock,
    TakeOver,
)
from unified.native.target import tuning


def _load_pointer(code: Code, table: str, position: int) -> str:
    return code.let(f"load ptr, ptr {code.offset(table, 'ptr', position)}")


class SignalCheck:
    """A call into Python that lets it stop a long loop, as for Ctrl-C."""


#: What a call back into Python is for.
Callback: TypeAlias = HostCall | ClockReading | SignalCheck


@frozen(eq=False, repr=False)
class Program:
    """A module of LLVM IR, and what its `run` expects to be given."""

    text: str
    #: The arrays that `%constants` points to.
    constants: Sequence[Array]
    #: By the number that `%callback` is called with: its purpose, and how many addresses it takes.
    callbacks: Sequence[tuple[Callback, int]]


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
        self._pointers: dict[Buffer, str] = {}
        self._budget = code.function_variable("i64", str(tuning.WORK_BETWEEN_SIGNAL_CHECKS))
        count = len(plan.block.parameters) + len(plan.block.outputs)
        self._given = [_load_pointer(code, "%listed", i) for i in range(count)]
        self.module.declare("declare ptr @llvm.ptrmask.p0.i64(ptr, i64)")
        unaligned = code.offset(_load_pointer(code, "%listed", count), "i8", ALIGNMENT - 1)
        self._scratch = code.let(
            f"call ptr @llvm.ptrmask.p0.i64(ptr {unaligned}, i64 {-ALIGNMENT})"
        )

    def finish(self) -> Program:
        """Write the plan's block, and end the module."""
        block = self._plan.block
        self.write_block(block, *split(self._given, len(block.parameters)))
        frees = "".join(f"call void @unified_free(ptr {each})\n  " for each in self._growables)
        body = self.code.text(f"{frees}ret i32 0\nfailed:\n  {frees}ret i32 1")
        listed = f"%listed = getelementptr ptr, ptr %buffers, i64 {int(self._plan.is_threaded)}"
        body = body.replace("entry:", f"entry:\n  {listed}", 1)
        text = (
            f"{self.module.text()}\ndefine i32 @run(ptr %buffers, ptr %constants, ptr %callback) "
            f"#0 {{\n{body}\n}}\n"
        )
        return Program(text, self._constants, self._callbacks)

    def pointer(self, buffer: Buffer) -> str:
        """Where a buffer lies."""
        if buffer.constant is not None:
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
        return self.code.offset(self._scratch, "i8", place.offset)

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
                self._write_nest(action)
            case TakeOver(source, target):
                self._pointers[target] = self._pointers[source]
            case Copy(source, target):
                self.code.copy(self.pointer(target), self.pointer(source), source.nbytes)
            case HostCall():
                self._write_host_call(action)
            case ClockReading():
                self._call_host(action)
            case _:
                lazy.load(f"{__package__}.{action.family}").write_action(self, action)

    def _write_nest(self, nest: Nest) -> None:
        def write(code: Code, pointers: Sequence[str]) -> None:
            write_nest(code, dict(zip(nest.buffers, pointers, strict=True)), nest)

        self.call("kernel", nest.buffers, write, tasks=nest.tasks, inline=nest.inline)

    def _write_host_call(self, call: HostCall) -> None:
        buffers = [buffer for buffer in (*call.operands, *call.results) if buffer is not None]
        if call.only_if is None:
            self._call_host(call, buffers)
        else:
            with self.code.when(self.code.load_flag(self.pointer(call.only_if))):
                self._call_host(call, buffers)

    def call(
        self,
        role: str,
        buffers: Sequence[Buffer],
        write: Callable[[Code, list[str]], None],
        *,
        tasks: int = 1,
        inline: bool = False,
        workspace: Place | None = None,
    ) -> None:
        """Call a new function of these buffers. `write(code, pointers)` writes its body.

        With several `tasks`, threads call it once for each value of `%task`. With a `workspace`,
        the last pointer is to the task's own part of that.
        """
        body, given = Code(self.module), self.pointers(buffers)
        if workspace is not None:
            given.append(self.address(workspace))
        names = [f"%buffer{i}" for i in range(len(given))]
        parameters = [f"ptr noalias {name}" for name in names]
        if tasks > 1:
            parameters.append("i64 %task")
            if workspace is not None:
                names[-1] = body.offset(names[-1], f"[{workspace.nbytes // tasks} x i8]", "%task")
        write(body, names)
        name = self.module.define(role, parameters, body, inline=inline or tasks > 1)
        if tasks > 1:
            self._share(name, given, tasks)
        else:
            self.code.do(f"call void {name}({', '.join(f'ptr {x}' for x in given)})")

    def _share(self, function: str, pointers: Sequence[str], tasks: int) -> None:
        code, task = self.code, Code(self.module)
        loaded = [f"ptr {_load_pointer(task, '%table', i)}, " for i in range(len(pointers))]
        task.do(f"call void {function}({''.join(loaded)}i64 %task)")
        entry = self.module.define("task", ["ptr %table", "i64 %task"], task)
        threads = code.let(f"load i64, ptr {_load_pointer(code, '%buffers', 0)}")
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

    def check_signals(self, work: int) -> None:
        """Count this much work, and now and then let Python stop the run, as for Ctrl-C."""
        code, interval = self.code, tuning.WORK_BETWEEN_SIGNAL_CHECKS
        budget = code.let(f"load i64, ptr {self._budget}")
        left = code.let(f"sub i64 {budget}, {min(work, interval)}")
        code.do(f"store i64 {left}, ptr {self._budget}")
        with code.when(code.let(f"icmp sle i64 {left}, 0")):
            code.do(f"store i64 {interval}, ptr {self._budget}")
            self._call_host(SignalCheck())

    def growable(self) -> str:
        """A new `%Growable`, whose first field points to its memory. It is freed on return."""
        self.module.declare("declare void @unified_free(ptr)")
        self._growables.append(self.code.function_variable("{ ptr, i64 }", "zeroinitializer"))
        return self._growables[-1]

    def reserve(self, growable: str, nbytes: str) -> None:
        """Make sure that a `%Growable` holds this many bytes."""
        code = self.code
        capacity = code.let(f"load i64, ptr {code.offset(growable, 'ptr', 1)}")
        with code.when(code.let(f"icmp ugt i64 {nbytes}, {capacity}")):
            self.module.declare("declare i32 @unified_grow(ptr, i64) cold")
            self._fail_unless_zero(
                code.let(f"call i32 @unified_grow(ptr {growable}, i64 {nbytes})")
            )

    def _fail_unless_zero(self, status: str) -> None:
        """Leave `run` at once if this i32 reports an error."""
        following = self.code.name("ok")
        self.code.do(
            f"br i1 {self.code.let(f'icmp eq i32 {status}, 0')}, label %{following}, label %failed"
        )
        self.code.start(following)

    def _call_host(self, callback: Callback, buffers: Sequence[Buffer] = ()) -> None:
        """Call back into Python with the addresses of these buffers."""
        number = len(self._callbacks)
        code, addresses = self.code, self._table(self.pointers(buffers))
        self.module.declare("declare i32 @unified_host(ptr, i64, ptr)")
        self._fail_unless_zero(
            code.let(f"call i32 @unified_host(ptr %callback, i64 {number}, ptr {addresses})")
        )
        self._callbacks.append((callback, len(buffers)))
