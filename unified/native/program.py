"""Writing the one function that runs a graph's steps, and deciding where its buffers lie.

    i32 run(ptr buffers, ptr constants, ptr callback)

`buffers` lists the parameters, the outputs and the scratch memory; if some kernel is threaded,
the number of threads to use comes before them all. The result is 0, or 1 if
Python's error indicator has been set.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from unified.core.handles import Array
from unified.core.process.cancellation import check_cancelled
from unified.core.tensor.inputs import ALIGNMENT
from unified.graph.executor import Clock
from unified.native.blocks import in_place
from unified.native.code import Code, Module
from unified.native.loops import write_nest
from unified.native.machine import Machine
from unified.native.memory import LARGEST_LOCAL_BYTES, Arena
from unified.native.nests import Nest, arrange
from unified.native.steps import Block, Buffer, Kernel, Step

# In the units of `Program.work`. This much takes between a millisecond and a fifth of a second.
_WORK_BETWEEN_SIGNAL_CHECKS = 4_000_000
# A loop of unknown length counts as a long one.
_STEPS_ASSUMED = 100_000
_MOST_LOCALS = 1000
_LEAST_CLOCKED_SIZE = 10_000
# Inside a loop, calling a kernel over this few elements would cost more than the kernel does.
_LARGEST_INLINED_DOMAIN = 32


def _listed(code: Code, table: str, position: int) -> str:
    return code.let(f"load ptr, ptr {code.offset(table, 'ptr', position)}")


class Program:
    """The module for one graph. Steps add their code to it through `Step.emit`."""

    def __init__(self, block: Block, machine: Machine, clock: Clock | None = None) -> None:
        self.machine, self.module, self._clock = machine, Module(), clock
        self.code = code = Code(self.module)
        self.constants: list[Array] = []
        #: For each call back into Python: the function, and how many addresses it takes.
        self.callbacks: list[tuple[Callable[[Sequence[int]], None], int]] = []
        self.host_ops: set[str] = set()
        #: A rough count of the operations in one run.
        self.work = 0
        self.is_threaded = False
        self._arena = Arena()
        self._depth = self._locals = 0
        self._growables: list[str] = []
        self._budget = code.function_variable("i64", str(_WORK_BETWEEN_SIGNAL_CHECKS))
        self._pointers: dict[Buffer, str] = {}
        given = [
            _listed(code, "%listed", i)
            for i in range(len(block.parameters) + len(block.outputs) + 1)
        ]
        self.module.declare("declare ptr @llvm.ptrmask.p0.i64(ptr, i64)")
        unaligned = code.offset(given.pop(), "i8", ALIGNMENT - 1)
        self._scratch = code.let(
            f"call ptr @llvm.ptrmask.p0.i64(ptr {unaligned}, i64 {-ALIGNMENT})"
        )
        self.write_block(
            in_place(block), given[: len(block.parameters)], given[len(block.parameters) :]
        )

    @property
    def scratch_bytes(self) -> int:
        """How much scratch memory a run needs."""
        return self._arena.size + ALIGNMENT

    def text(self) -> str:
        """The whole module as LLVM IR."""
        frees = "".join(f"call void @unified_free(ptr {each})\n  " for each in self._growables)
        body = self.code.text(f"{frees}ret i32 0\nfailed:\n  {frees}ret i32 1")
        listed = f"%listed = getelementptr ptr, ptr %buffers, i64 {int(self.is_threaded)}"
        body = body.replace("entry:", f"entry:\n  {listed}", 1)
        return (
            f"{self.module.text()}\ndefine i32 @run(ptr %buffers, ptr %constants, ptr %callback) "
            f"#0 {{\n{body}\n}}\n"
        )

    def pointer(self, buffer: Buffer) -> str:
        """Where a buffer lies."""
        if buffer.constant is not None:
            self.constants.append(buffer.constant)
            return _listed(self.code, "%constants", len(self.constants) - 1)
        return self._pointers[buffer] if buffer.size else "null"

    def pointers(self, buffers: Sequence[Buffer]) -> list[str]:
        """Where each of these buffers lies."""
        return [self.pointer(buffer) for buffer in buffers]

    @contextmanager
    def temporary(self, nbytes: int) -> Iterator[str]:
        """Memory for the code that is written in the block."""
        if self._depth and nbytes <= LARGEST_LOCAL_BYTES and self._locals < _MOST_LOCALS:
            self._locals += 1
            yield self.code.allocate(f"[{nbytes} x i8], align 16")
            return
        place = self._arena.take(nbytes)
        yield self.code.offset(self._scratch, "i8", place.start)
        self._arena.give_back(place)

    def write_block(self, block: Block, parameters: Sequence[str], outputs: Sequence[str]) -> None:
        """Write a block's steps, given where its parameters and outputs lie."""
        buffers, pointers = [*block.outputs, *block.parameters], [*outputs, *parameters]
        given = {block.homes.get(x, x): at for x, at in zip(buffers, pointers, strict=True)}
        self._pointers |= given
        uses = [[block.homes.get(x, x) for x in (*s.reads(), *s.writes())] for s in block.steps]
        last_use = {buffer: i for i, buffers in enumerate(uses) for buffer in buffers}
        held: dict[Buffer, ExitStack] = {}
        for i, step in enumerate(block.steps):
            for buffer in step.writes():
                if (home := block.homes.get(buffer, buffer)) not in given and home not in held:
                    held[home] = ExitStack()
                    self._pointers[home] = held[home].enter_context(self.temporary(home.nbytes))
                self._pointers[buffer] = self._pointers[home]
            self._emit(step)
            for buffer in uses[i]:
                if last_use[buffer] == i and buffer in held:
                    held.pop(buffer).close()

    def _emit(self, step: Step) -> None:
        clock, written = self._clock, step.writes() if self._clock else ()
        nodes = [*dict.fromkeys(node for buffer in written for node in buffer.sources)]
        # Inside a loop, reading the clock would take longer than a small step does.
        small = self._depth and all(x.size < _LEAST_CLOCKED_SIZE for x in (*step.reads(), *written))
        if clock is None or not nodes or small:
            step.emit(self)
            return
        self.call_host(lambda _: clock(nodes, True), [])
        step.emit(self)
        self.call_host(lambda _: clock(nodes, False), [])

    def call(
        self,
        role: str,
        buffers: Sequence[Buffer],
        write: Callable[[Code, list[str]], None],
        *,
        tasks: int = 1,
        inline: bool = False,
        scratch_bytes: int | None = None,
    ) -> None:
        """Call a new function of these buffers. `write(code, pointers)` writes its body.

        With several `tasks`, threads call it once for each value of `%task`. With `scratch_bytes`,
        the last pointer is to that much memory of the task's own.
        """
        body, given = Code(self.module), self.pointers(buffers)
        each = (scratch_bytes or 0) + -(scratch_bytes or 0) % ALIGNMENT
        with ExitStack() as stack:
            if scratch_bytes is not None:
                given.append(stack.enter_context(self.temporary(each * tasks)))
            names = [f"%buffer{i}" for i in range(len(given))]
            parameters = [f"ptr noalias {name}" for name in names] + ["i64 %task"] * (tasks > 1)
            if each and tasks > 1:
                names[-1] = body.offset(names[-1], f"[{each} x i8]", "%task")
            write(body, names)
            name = self.module.define(role, parameters, body, inline=inline or tasks > 1)
            if tasks == 1:
                self.code.do(f"call void {name}({', '.join(f'ptr {x}' for x in given)})")
            else:
                self._share(name, given, tasks)

    def _share(self, function: str, pointers: Sequence[str], tasks: int) -> None:
        self.is_threaded, code, task = True, self.code, Code(self.module)
        loaded = [f"ptr {_listed(task, '%table', i)}, " for i in range(len(pointers))]
        task.do(f"call void {function}({''.join(loaded)}i64 %task)")
        entry = self.module.define("task", ["ptr %table", "i64 %task"], task)
        threads = code.let(f"load i64, ptr {_listed(code, '%buffers', 0)}")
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

    def call_kernel(self, kernel: Kernel) -> None:
        """Write a kernel's loops as functions, and call those."""
        known = {*kernel.reads(), *kernel.writes()}
        with ExitStack() as stack:
            for nest in arrange(kernel, self.machine):
                for buffer in nest.kernel.writes():
                    if buffer not in known:
                        known.add(buffer)
                        self._pointers[buffer] = stack.enter_context(self.temporary(buffer.nbytes))
                self._call_nest(nest)

    def _call_nest(self, nest: Nest) -> None:
        buffers = list(dict.fromkeys([*nest.kernel.reads(), *nest.kernel.writes()]))
        self.work += nest.kernel.size * len(buffers)
        self.call(
            "kernel",
            buffers,
            lambda code, names: write_nest(code, dict(zip(buffers, names, strict=True)), nest),
            tasks=nest.task.extent if nest.task else 1,
            inline=self._depth > 0 and nest.kernel.size <= _LARGEST_INLINED_DOMAIN,
        )

    @contextmanager
    def looping(self, steps: int = _STEPS_ASSUMED) -> Iterator[ExitStack]:
        """Around the code of a loop. Temporaries that are put on the stack last until its end."""
        before, self._depth = self.work, self._depth + 1
        with ExitStack() as stack:
            yield stack
        self.work, self._depth = before + (self.work - before) * steps, self._depth - 1

    @contextmanager
    def step(self) -> Iterator[None]:
        """Around one step of a loop. Now and then it lets Python stop it, as for Ctrl-C."""
        code, before = self.code, self.work
        self.work += 1
        yield
        spent = min(self.work - before, _WORK_BETWEEN_SIGNAL_CHECKS)
        left = code.let(f"sub i64 {code.let(f'load i64, ptr {self._budget}')}, {spent}")
        code.do(f"store i64 {left}, ptr {self._budget}")
        with code.when(code.let(f"icmp sle i64 {left}, 0")):
            code.do(f"store i64 {_WORK_BETWEEN_SIGNAL_CHECKS}, ptr {self._budget}")
            self.call_host(lambda _: check_cancelled(), [])  # Running any Python handles signals.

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
            self.fail_unless_zero(code.let(f"call i32 @unified_grow(ptr {growable}, i64 {nbytes})"))

    def fail_unless_zero(self, status: str) -> None:
        """Leave `run` at once if this i32 reports an error."""
        following = self.code.name("ok")
        self.code.do(
            f"br i1 {self.code.let(f'icmp eq i32 {status}, 0')}, label %{following}, label %failed"
        )
        self.code.start(following)

    def call_host(
        self, function: Callable[[Sequence[int]], None], buffers: Sequence[Buffer]
    ) -> None:
        """Call a Python function with the addresses of these buffers."""
        code, addresses = self.code, self._table(self.pointers(buffers))
        self.module.declare("declare i32 @unified_host(ptr, i64, ptr)")
        self.fail_unless_zero(
            code.let(
                f"call i32 @unified_host(ptr %callback, i64 {len(self.callbacks)}, ptr {addresses})"
            )
        )
        self.callbacks.append((function, len(buffers)))
