"""A plan as text. The names of buffers start with b, of constants with c, and of indices with i."""

import itertools
import math
from collections.abc import Collection, Iterable

from unified.native.ir.expr import Buffer, Expr
from unified.native.ir.printing import format_formulas, name_of
from unified.native.ir.steps import Copy, HostCall, IndexCheck, Step, formulas_of
from unified.native.ir.traversal import loads
from unified.native.plan.actions import (
    Allocate,
    AnyAction,
    ClockReading,
    Nest,
    Place,
    PlannedBlock,
    Repeat,
    Sampled,
    TakeOver,
)
from unified.native.plan.control import Branch, Loop, ScanLoop, WhileLoop
from unified.native.plan.fourier import TransformCalls
from unified.native.plan.lapack import MatrixLoop
from unified.native.plan.ordering import RowLoop
from unified.native.plan.products import TiledProduct
from unified.native.plan.stacks import StackAccess


def listing(block: PlannedBlock, scratch_bytes: int) -> str:
    """One line for each action, with what it runs indented under it."""
    lines = _Printer().block("plan", block)
    return "\n".join([*lines, f"scratch: {scratch_bytes} bytes"])


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _place(place: Place) -> str:
    return "stack" if place.offset is None else f"scratch+{place.offset}"


def _sharing(tasks: int, workspace: Place | None = None) -> str:
    text = f", {tasks} tasks" if tasks > 1 else ""
    return text if workspace is None else f"{text}, workspace at {_place(workspace)}"


class _Printer:
    """Names each buffer as it first appears."""

    def __init__(self) -> None:
        self._names: dict[Buffer, str] = {}
        self._numbers = {"b": itertools.count(), "c": itertools.count()}

    def _name(self, buffer: Buffer) -> str:
        if buffer not in self._names:
            letter = "b" if buffer.constant is None else "c"
            self._names[buffer] = f"{letter}{next(self._numbers[letter])}"
        return self._names[buffer]

    def _list(self, buffers: Iterable[Buffer]) -> str:
        return ", ".join(map(self._name, buffers))

    def _declare(self, *buffers: Buffer) -> str:
        return ", ".join(f"{self._name(x)}: {x.dtype}[{x.size}]" for x in buffers)

    def _call(self, results: Collection[Buffer], name: str, operands: Iterable[Buffer]) -> str:
        call = f"{name}({self._list(operands)})"
        return f"{self._list(results)} = {call}" if results else call

    def _step(self, name: str, step: Step) -> str:
        return self._call(step.writes(), name, step.reads())

    def block(self, title: str, block: PlannedBlock) -> list[str]:
        head = f"{title}({self._declare(*block.parameters)}) -> ({self._declare(*block.outputs)}):"
        return [head, *_indented(line for each in block.actions for line in self._action(each))]

    def _action(self, action: AnyAction) -> list[str]:
        match action:
            case Allocate(buffer, place):
                return [f"{self._declare(buffer)} at {_place(place)}"]
            case TakeOver(source, target):
                return [f"{self._name(target)} takes over {self._name(source)}"]
            case Copy():
                return [self._step("copy", action)]
            case IndexCheck():
                return [f"{self._step('check', action)}, in range({action.size})"]
            case Nest():
                return self._nest(action)
            case Repeat(nest, operands):
                moved = (f"{self._name(x)}{f'{shift:+}' if shift else ''}" for x, shift in operands)
                return [f"the loops over {self._list(nest.buffers)} again, over {', '.join(moved)}"]
            case HostCall(node, operands, results, only_if):
                call = self._call(results, f"host {node.op_type}", filter(None, operands))
                return [call if only_if is None else f"if {self._name(only_if)}: {call}"]
            case ClockReading(nodes, is_start):
                op_types = ", ".join(node.op_type for node in nodes)
                return [f"clock {'starts' if is_start else 'stops'}: {op_types}"]
            case Sampled(nodes, actions):
                op_types = ", ".join(node.op_type for node in nodes)
                return [
                    f"sampled: {op_types}",
                    *(x for each in actions for x in self._action(each)),
                ]
            case Branch(step, if_true, if_false):
                blocks = [*self.block("if_true", if_true), *self.block("if_false", if_false)]
                return [f"{self._step('cond', step)}:", *_indented(blocks)]
            case WhileLoop(step, loop):
                head = self._call(step.results, "while", step.operands)
                head += f", {self._name(step.count)} steps:" if step.count else ":"
                return [head, *self._loop(loop)]
            case ScanLoop(step, loop):
                order = " in reverse" if step.reverse else ""
                head = f"{self._step('scan', step)}, {step.length} steps{order}:"
                return [head, *self._loop(loop)]
            case StackAccess(step):
                return [self._step("push" if step.pushes else "pop", step)]
            case TiledProduct(step):
                depth = math.prod(axis.extent for axis in step.depth)
                sizes = f"{step.row_count}x{depth} by {depth}x{step.columns}"
                tiles = f"{action.tiles}x{step.panels.extent} tiles"
                return [f"{self._step('product', step)}, {sizes}, {tiles}{_sharing(action.tasks)}"]
            case RowLoop(step, tasks, workspace):
                call = self._step(type(step).__name__, step)
                return [f"{call}, {step.rows} rows{_sharing(tasks, workspace)}"]
            case TransformCalls(step):
                call = self._step(step.loop.ufunc, step)
                return [f"{call}, {step.outer * step.inner} rows{_sharing(action.tasks)}"]
            case MatrixLoop(step, workspace):
                call = self._step("+".join(routine.name for routine in step.routines), step)
                return [f"{call}, {step.count} matrices{_sharing(1, workspace)}"]
            case _:
                raise TypeError(f"a {type(action).__name__} has no listing")

    def _loop(self, loop: Loop) -> list[str]:
        lines = []
        if loop.hoisted.actions:
            lines += self.block("hoisted", loop.hoisted)
            for buffer, place in zip(loop.hoisted.outputs, loop.hoisted_places, strict=True):
                lines.append(f"keep {self._name(buffer)} at {_place(place)}")
        for i, value in enumerate(loop.carried):
            if value.following is not None:
                how = f"{'swapped with' if value.moves else 'copied from'} "
                how += _place(value.following)
            else:
                how = "in place" if value.source == i else f"in the place of carry {value.source}"
            where = (
                f"at {_place(value.current)}" if value.current else f"in {self._name(value.result)}"
            )
            what = f" {self._name(value.initial)}" if value.initial else " on"
            lines.append(f"carry{what} {where}, {how}")
        if loop.body is not None:
            lines += self.block("body", loop.body)
        return _indented(lines)

    def _nest(self, nest: Nest) -> list[str]:
        stores = nest.kernel.stores
        lines, texts = format_formulas(formulas_of(stores), self._name)
        for store, offset, value in zip(stores, texts[::2], texts[1::2], strict=True):
            target = f"{self._name(store.buffer)}[{offset}]"
            if store.combine is None:
                lines.append(f"{target} = {value}")
            else:
                start = "" if store.initial is None else f", from {store.initial.value}"
                lines.append(f"{target} = {name_of(store.combine)}({target}, {value}){start}")
        for index in reversed(nest.kernel.domain):
            limit = nest.kernel.limits.get(index)
            stop = f"{self._scalar(limit)} of {index.extent}" if limit else index.extent
            head = f"for i{index.axis} in range({stop})"
            if index == nest.along and nest.lanes > 1:
                head += f", {nest.lanes} lanes"
            if index == nest.shared and nest.task is not None:
                head += f", task i{nest.task.axis} of {nest.tasks}"
            lines = [f"{head}:", *_indented(lines)]
        if condition := nest.kernel.condition:
            return [f"if {self._scalar(condition)}:", *_indented(lines)]
        return lines

    def _scalar(self, formula: Expr) -> str:
        """A limit or a condition, by the buffers that settle it."""
        return f"f({self._list(dict.fromkeys(load.buffer for load in loads([formula])))})"
