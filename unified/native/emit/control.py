"""Writing branches and loops, as real ones around the code of their blocks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from unified.core.dtypes import int64
from unified.native.emit.program import ProgramWriter
from unified.native.ir.expr import Buffer
from unified.native.plan.control import Branch, Carried, Loop, ScanLoop, WhileLoop
from unified.native.target import tuning


class _Carry:
    """The pointers to a loop's carried values. Making it writes the code that fills them."""

    def __init__(self, writer: ProgramWriter, carried: Sequence[Carried]) -> None:
        self._writer, self._code, self._carried = writer, writer.code, carried
        #: For each value, its two pointers; if it moves, the variables that hold those.
        self._pairs: list[list[str]] = []
        for value in carried:
            current = (
                writer.address(value.current) if value.current else writer.pointer(value.result)
            )
            pair = [current, writer.address(value.following) if value.following else current]
            if value.initial is not None:
                self._code.copy(current, writer.pointer(value.initial), value.initial.nbytes)
            if value.moves:
                pair = [self._code.variable("ptr", pointer) for pointer in pair]
            self._pairs.append(pair)

    def pointers(self, side: int = 0) -> list[str]:
        """Where the values lie, or on side 1, the spare places."""
        return [
            self._code.let(f"load ptr, ptr {pair[side]}") if value.moves else pair[side]
            for pair, value in zip(self._pairs, self._carried, strict=True)
        ]

    def first_is_true(self) -> str:
        return self._code.load_flag(self.pointers()[0])

    @contextmanager
    def advancing(self) -> Iterator[tuple[list[str], list[str]]]:
        """Gives where a step finds the carry and where it puts the next, which then is current."""
        current = self.pointers()
        following = [
            spare if value.following else current[value.source]
            for value, spare in zip(self._carried, self.pointers(1), strict=True)
        ]
        yield current, following
        for old, new, pair, value in zip(
            current, following, self._pairs, self._carried, strict=True
        ):
            if value.moves:
                self._code.do(f"store ptr {new}, ptr {pair[0]}")
                self._code.do(f"store ptr {current[value.source]}, ptr {pair[1]}")
            elif value.following:
                self._code.copy(old, new, value.result.nbytes)

    def finish(self) -> None:
        """Bring each value to its result, unless it lies there."""
        code = self._code
        for source, value in zip(self.pointers(), self._carried, strict=True):
            target = self._writer.pointer(value.result)
            if value.current:
                code.copy(target, source, value.result.nbytes)
            elif value.moves:
                with code.when(code.let(f"icmp ne ptr {source}, {target}")):
                    code.copy(target, source, value.result.nbytes)


class _LoopWriter:
    """Making it writes what comes before a loop: the hoisted block, and the first carry."""

    def __init__(self, writer: ProgramWriter, loop: Loop) -> None:
        self._writer, self._loop = writer, loop
        # LLVM would load a number in each step, if a check that may fail comes before the load.
        fixed = [writer.local_copy(x) if x.size == 1 else writer.pointer(x) for x in loop.fixed]
        hoisted = [writer.address(place) for place in loop.hoisted_places]
        writer.write_block(loop.hoisted, fixed, hoisted)
        self._invariants = [*fixed, *hoisted]
        self.carry = _Carry(writer, loop.carried)

    @contextmanager
    def steps_while_true(self) -> Iterator[tuple[list[str], list[str]]]:
        """Around the code of a step. Gives the pointers to the current carry and to the next."""
        with self._writer.code.while_(self.carry.first_is_true):
            self._writer.check_signals(self._loop.work_per_step)
            with self.carry.advancing() as pointers:
                yield pointers

    @contextmanager
    def counted_steps(
        self, count: str | int, increments: Mapping[int, int], *, checks: bool = True
    ) -> Iterator[tuple[str | int, list[str], list[str]]]:
        """Like `steps_while_true`, for at least one step. Gives the step's number too."""
        code, carry = self._writer.code, self.carry.pointers()
        starts = {i: code.let(f"load i64, ptr {carry[i]}") for i in increments}
        numbers = self._numbers_between_checks(count) if checks else code.loop(count)
        with numbers as number, self.carry.advancing() as (current, following):
            # What LLVM knows of the number's range then holds for the counters too.
            for i, increment in increments.items():
                added = code.let(f"mul i64 {number}, {increment}")
                code.do(f"store i64 {code.let(f'add i64 {starts[i]}, {added}')}, ptr {current[i]}")
            yield number, current, following

    @contextmanager
    def _numbers_between_checks(self, count: str | int) -> Iterator[str | int]:
        """Signals are checked only between stretches of steps, which LLVM can thus vectorise."""
        code, work = self._writer.code, self._loop.work_per_step
        stretch = max(1, tuning.WORK_BETWEEN_SIGNAL_CHECKS // work)
        with code.loop(count, stretch) as start:
            end = code.let(f"add nuw nsw i64 {start}, {stretch}")
            stop = code.call_intrinsic("llvm.smin", int64, 1, [end, str(count)])
            with code.loop(stop, 1, start) as number:
                code.assume(code.let(f"icmp ult i64 {number}, {count}"))
                yield number
            self._writer.check_signals(work, code.let(f"sub i64 {stop}, {start}"))

    def write_body(self, varying: Sequence[str], outputs: Sequence[str]) -> None:
        assert self._loop.body is not None
        self._writer.write_block(self._loop.body, [*varying, *self._invariants], outputs)


def _write_branch(writer: ProgramWriter, action: Branch) -> None:
    predicate, *operands = writer.pointers(action.step.operands)
    results = writer.pointers(action.step.results)
    writer.code.either(
        writer.code.load_flag(predicate),
        lambda: writer.write_block(action.if_true, operands, results),
        lambda: writer.write_block(action.if_false, operands, results),
    )


def _write_while(writer: ProgramWriter, action: WhileLoop) -> None:
    code, step, loop = writer.code, action.step, _LoopWriter(writer, action.loop)
    if step.count is None:
        with loop.steps_while_true() as (current, following):
            loop.write_body(current, following)
    else:
        count = code.let(f"load i64, ptr {writer.pointer(step.count)}")
        with (
            code.when(loop.carry.first_is_true()),
            loop.counted_steps(count, step.increments) as (_, current, following),
        ):
            loop.write_body(current, following)
    loop.carry.finish()


def _write_scan(writer: ProgramWriter, action: ScanLoop) -> None:
    code, step = writer.code, action.step

    def rows(buffers: Sequence[Buffer], index: str | int) -> list[str]:
        return [
            code.offset(writer.pointer(x), f"[{x.nbytes // step.length} x i8]", index)
            for x in buffers
        ]

    loop = _LoopWriter(writer, action.loop)
    if step.length:
        steps = loop.counted_steps(step.length, step.increments, checks=action.checks_signals)
        with steps as (number, current, following):
            i = code.weighted_sum([(number, -1)], step.length - 1) if step.reverse else number
            loop.write_body(
                [*current, *rows(action.scanned, i)], [*following, *rows(action.stacked, i)]
            )
    loop.carry.finish()


def write_action(writer: ProgramWriter, action: Branch | WhileLoop | ScanLoop) -> None:
    """Write a branch or a loop, with the blocks inside it."""
    if isinstance(action, Branch):
        _write_branch(writer, action)
        return
    with writer.loop_function([*action.step.reads(), *action.step.writes()]):
        if isinstance(action, WhileLoop):
            _write_while(writer, action)
        else:
            _write_scan(writer, action)
