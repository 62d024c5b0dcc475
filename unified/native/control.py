"""Branches and loops, as real ones around the code of their subgraphs."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from attrs import frozen

from unified.graph.ir import Node, split
from unified.native.blocks import hoisted, in_place
from unified.native.expr import Expr
from unified.native.lowering import Lowering, lower, lowers
from unified.native.memory import LARGEST_LOCAL_BYTES
from unified.native.steps import Block, Buffer, Step

if TYPE_CHECKING:
    from unified.native.program import Program


class _Carry:
    """Two places for each carried value: a step reads one and writes the other.

    Where `body` updates a value in place, the two are the same.
    """

    def __init__(
        self, program: "Program", stack: ExitStack, init: Sequence[Buffer], body: Block
    ) -> None:
        self._code = code = program.code
        self.sizes = [buffer.nbytes for buffer in init]
        self._places: list[list[str]] = []
        for buffer, parameter, output in zip(init, body.parameters, body.outputs, strict=False):
            places = [stack.enter_context(program.temporary(buffer.nbytes))] * 2
            if body.homes.get(output) is not parameter:
                places[1] = stack.enter_context(program.temporary(buffer.nbytes))
            code.copy(places[0], program.pointer(buffer), buffer.nbytes)
            # Small values are copied, so that they can stay in registers. Others swap pointers.
            if buffer.nbytes > LARGEST_LOCAL_BYTES:
                places = [code.variable("ptr", place) for place in places]
            self._places.append(places)

    def _pointers(self, side: int) -> list[str]:
        return [
            self._code.let(f"load ptr, ptr {places[side]}")
            if size > LARGEST_LOCAL_BYTES
            else places[side]
            for places, size in zip(self._places, self.sizes, strict=True)
        ]

    def current(self) -> list[str]:
        return self._pointers(0)

    def is_going(self) -> str:
        return self._code.load_flag(self.current()[0])

    @contextmanager
    def advancing(self) -> Iterator[tuple[list[str], list[str]]]:
        """Gives where a step finds the carry and where it puts the next, which then is current."""
        current, following = self._pointers(0), self._pointers(1)
        yield current, following
        for old, new, places, size in zip(
            current, following, self._places, self.sizes, strict=True
        ):
            if size > LARGEST_LOCAL_BYTES:
                self._code.do(f"store ptr {new}, ptr {places[0]}")
                self._code.do(f"store ptr {old}, ptr {places[1]}")
            else:
                self._code.copy(old, new, size)

    def copy_to(self, targets: Sequence[str]) -> None:
        for target, source, size in zip(targets, self.current(), self.sizes, strict=True):
            self._code.copy(target, source, size)


def _prepared(
    program: "Program", stack: ExitStack, body: Block, carried: int, fixed: Sequence[Buffer]
) -> tuple[Block, list[str]]:
    """Write what a loop need do only once. Gives the rest of its body, and its fixed operands."""
    before, rest = hoisted(body, len(fixed))
    given = program.pointers(fixed)
    made = [stack.enter_context(program.temporary(x.nbytes)) for x in before.outputs]
    program.write_block(before, given, made)
    return in_place(rest, carried), [*given, *made]


@frozen(eq=False)
class _Nested(Step):
    """A node with subgraphs. See the ops' definitions for the order of the operands."""

    node: Node
    operands: Sequence[Buffer]
    results: Sequence[Buffer]
    blocks: dict[str, Block]

    def reads(self) -> Collection[Buffer]:
        return self.operands

    def writes(self) -> Collection[Buffer]:
        return self.results

    def without_unneeded(self, needed: Collection[Buffer]) -> Step | None:
        return self if self.node.has_effect else Step.without_unneeded(self, needed)


class _Cond(_Nested):
    def emit(self, program: "Program") -> None:
        code, (predicate, *operands) = program.code, program.pointers(self.operands)
        holds = code.load_flag(predicate)
        for name, taken in (("if_true", holds), ("if_false", code.let(f"xor i1 {holds}, true"))):
            with code.when(taken):
                program.write_block(
                    in_place(self.blocks[name]), operands, program.pointers(self.results)
                )


class _While(_Nested):
    def emit(self, program: "Program") -> None:
        init, fixed = split(self.operands, len(self.results))
        with program.looping() as stack:
            body, others = _prepared(program, stack, self.blocks["body"], len(init), fixed)
            carry = _Carry(program, stack, init, body)
            with (
                program.code.while_(carry.is_going),
                program.step(),
                carry.advancing() as (old, new),
            ):
                program.write_block(body, [*old, *others], new)
            carry.copy_to(program.pointers(self.results))


class _Scan(_Nested):
    def emit(self, program: "Program") -> None:
        code, settings = program.code, self.node.attrs
        init, xs, fixed = split(self.operands, settings["carried"], settings["scanned"])
        (last, ys), length = split(self.results, settings["carried"]), settings["length"]

        def rows(buffers: Sequence[Buffer], index: str | int) -> list[str]:
            return [
                code.offset(program.pointer(x), f"[{x.nbytes // length} x i8]", index)
                for x in buffers
            ]

        with program.looping(length) as stack:
            body, others = _prepared(program, stack, self.blocks["body"], len(init), fixed)
            carry = _Carry(program, stack, init, body)
            if length:
                with code.loop(length) as i, program.step(), carry.advancing() as (old, new):
                    at = code.weighted_sum([(i, -1)], length - 1) if settings["reverse"] else i
                    inputs, outputs = [*old, *rows(xs, at), *others], [*new, *rows(ys, at)]
                    program.write_block(body, inputs, outputs)
            carry.copy_to(program.pointers(last))


class _Unwind(_Nested):
    def emit(self, program: "Program") -> None:
        code, body = program.code, self.blocks["body"]
        init, start, fixed = split(self.operands, len(body.outputs), len(self.results))
        # One record of the stack holds a whole carry, each value aligned for any dtype.
        offsets = [0]
        for buffer in init:
            offsets.append(offsets[-1] + buffer.nbytes + -buffer.nbytes % 8)
        record_bytes, storage = offsets.pop(), program.growable()
        used = code.variable("i64", "0")

        def move_top(change: int) -> tuple[str, str]:
            before = code.let(f"load i64, ptr {used}")
            after = code.let(f"add i64 {before}, {change}")
            code.do(f"store i64 {after}, ptr {used}")
            return before, after

        def record_at(position: str) -> list[str]:
            record = code.offset(code.let(f"load ptr, ptr {storage}"), "i8", position)
            return [code.offset(record, "i8", offset) for offset in offsets]

        def is_not_empty() -> str:
            return code.let(f"icmp ne i64 {code.let(f'load i64, ptr {used}')}, 0")

        with program.looping() as stack:
            body, others = _prepared(program, stack, body, len(init), fixed)
            carry = _Carry(program, stack, init, body)
            with code.while_(carry.is_going), program.step(), carry.advancing() as (old, new):
                top, needed = move_top(record_bytes)
                program.reserve(storage, needed)
                carry.copy_to(record_at(top))
                program.write_block(body, [*old, *others], new)
            back, others = _prepared(program, stack, self.blocks["step_back"], 0, fixed)
            totals = _Carry(program, stack, start, back)
            with code.while_(is_not_empty), program.step(), totals.advancing() as (old, new):
                state = record_at(move_top(-record_bytes)[1])
                program.write_block(back, [*state, *old, *others], new)
            totals.copy_to(program.pointers(self.results))


_STEPS: dict[str, type[_Cond | _While | _Scan | _Unwind]] = {
    "Cond": _Cond,
    "While": _While,
    "Scan": _Scan,
    "Unwind": _Unwind,
}


@lowers(*_STEPS)
def _nested(lowering: Lowering, node: Node) -> Sequence[Expr]:
    blocks = {name: lower(graph) for name, graph in node.named_subgraphs().items()}
    operands = [lowering.buffer(value) for value in node.inputs]
    results = [Buffer.to_hold(value) for value in node.outputs]
    lowering.schedule.append(_STEPS[node.op_type](node, operands, results, blocks))
    return [x.viewed_as(y.spec.shape) for x, y in zip(results, node.outputs, strict=True)]


@lowers("Barrier")
def _barrier(lowering: Lowering, node: Node) -> Sequence[Expr]:
    lowering.schedule.close_kernels()
    return [lowering.formula(value) for value in node.inputs]
