"""From steps to actions: where each buffer lies, and how much work and memory a run takes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from attrs import evolve

from unified.core.process import lazy
from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Block, Copy, HostCall, IndexCheck, Kernel, Step
from unified.native.plan.actions import (
    Allocate,
    AnyAction,
    Nest,
    Place,
    PlannedBlock,
    Repeat,
    Shifted,
    TakeOver,
)
from unified.native.plan.clocking import one_line_in, with_clock
from unified.native.plan.memory import Arena, aligned
from unified.native.plan.nests import arrange
from unified.native.plan.repeats import Use, find_repeats
from unified.native.target import tuning
from unified.native.target.machine import Machine


class Planner:
    """Walks through a block and those inside it, in the order that they run.

    A step of another family goes to `plan_step(planner, step)` in the module of that name.
    """

    def __init__(self, machine: Machine, *, clocked: bool) -> None:
        self.machine, self._clocked = machine, clocked
        self.arena = Arena()
        self.work = 0
        #: The work that no loop so far counts down to a check for signals.
        self.unchecked_work = 0
        self.is_threaded = False
        self.host_ops: set[str] = set()
        #: The buffers so far that lie where their step found one of its operands.
        self.taken_over: set[Buffer] = set()
        self._loop_depth = self._stack_bytes = 0
        self._uses: dict[Kernel, Use] = {}
        self._nests: dict[Kernel, list[Nest]] = {}
        self._function_count = 0

    def allocate(self, nbytes: int) -> Place:
        """Memory that nothing else has until it is freed."""
        is_small = nbytes <= tuning.LARGEST_LOCAL_BYTES
        if self._loop_depth and is_small and self._stack_bytes < tuning.MOST_STACK_BYTES:
            self._stack_bytes += max(nbytes, 16)
            return Place(nbytes, None)
        return Place(nbytes, self.arena.take(nbytes).start)

    def free(self, places: Iterable[Place]) -> None:
        """Let later actions use these places."""
        for place in places:
            if place.offset is not None:
                self.arena.give_back(range(place.offset, place.offset + aligned(place.nbytes)))

    def workspace(self, nbytes: int, tasks: int = 1) -> Place:
        """This much memory for each task of one action."""
        place = self.allocate(aligned(nbytes) * tasks)
        self.free([place])
        return place

    def count_work(self, work: int, tasks: int = 1) -> None:
        """Note an action of about this many operations, which these tasks share."""
        self.work += work
        self.unchecked_work += work
        self.is_threaded |= tasks > 1

    @contextmanager
    def inside_loop(self, length: int) -> Iterator[None]:
        """Around the planning of what runs about this many times."""
        before = self.work
        self._loop_depth += 1
        yield
        self._loop_depth -= 1
        self.work = before + (self.work - before) * length

    def plan_block(self, block: Block, owners: Mapping[Buffer, Buffer]) -> PlannedBlock:
        """The block's actions. `owners` is from `in_place_updates`."""
        outputs = [owners.get(buffer, buffer) for buffer in block.outputs]
        given = {*block.parameters, *outputs}
        uses = [[owners.get(x, x) for x in (*s.reads(), *s.writes())] for s in block.steps]
        last_use = {buffer: i for i, buffers in enumerate(uses) for buffer in buffers}
        self._find_repeats(block)
        places: dict[Buffer, Place] = {}
        actions: list[AnyAction] = []
        for i, step in enumerate(block.steps):
            for buffer in step.writes():
                if buffer not in owners and buffer not in given and buffer not in places:
                    places[buffer] = self.allocate(buffer.nbytes)
                    actions.append(Allocate(buffer, places[buffer]))
            reused = [pair for pair in step.reusable().items() if pair[1] in owners]
            self.taken_over.update(target for _, target in reused)
            planned: list[AnyAction] = [TakeOver(*pair) for pair in reused]
            if not (reused and isinstance(step, Copy)):
                planned += self._plan_clocked(step) if self._clocked else self._plan_step(step)
            actions += planned
            self.free([places.pop(x) for x in uses[i] if last_use[x] == i and x in places])
        return PlannedBlock(block.parameters, actions, outputs)

    def _find_repeats(self, block: Block) -> None:
        kernels = [step for step in block.steps if isinstance(step, Kernel)]
        uses, function_count = find_repeats(kernels, in_loop=self._loop_depth > 0)
        self._uses |= uses
        if not self._loop_depth:
            self._function_count += function_count

    def _plan_step(self, step: Step) -> Sequence[AnyAction]:
        match step:
            case Kernel():
                return self._plan_kernel(step)
            case Copy():
                self.count_work(step.source.size)
                return [step]
            case HostCall():
                if step.only_if is None:
                    self.host_ops.add(step.node.op_type)
                return [step]
            case IndexCheck():
                return [step]
            case _:
                return [lazy.load(f"{__package__}.{step.family}").plan_step(self, step)]

    def _plan_kernel(self, kernel: Kernel) -> list[AnyAction]:
        """Its nests, and the buffers that those need between them."""
        use = self._uses.get(kernel) or Use(kernel, {})
        if not use.operands:
            self._nests[use.model] = list(map(self._with_calls, arrange(use.model, self.machine)))
        operands = {x: Shifted(x, 0) for x in (*use.model.reads(), *use.model.writes())}
        operands |= use.operands
        places: list[Place] = []
        actions: list[AnyAction] = []
        for nest in self._nests[use.model]:
            for buffer in nest.buffers:
                if buffer not in operands:
                    operands[buffer] = Shifted(evolve(buffer) if use.operands else buffer, 0)
                    places.append(self.allocate(buffer.nbytes))
                    actions.append(Allocate(operands[buffer].buffer, places[-1]))
            self.count_work(nest.kernel.size * len(nest.buffers), nest.tasks)
            given = [operands[buffer] for buffer in nest.buffers]
            actions.append(Repeat(nest, given) if use.operands else nest)
        self.free(places)
        return actions

    def _with_calls(self, nest: Nest) -> Nest:
        """The nest, with how it is called, and how it calls."""
        kernel, in_loop = nest.kernel, self._loop_depth > 0
        has_many_functions = not in_loop and self._function_count > tuning.MOST_EXPANDED_FUNCTIONS
        return evolve(
            nest,
            inline=in_loop and kernel.size <= tuning.LARGEST_INLINED_DOMAIN,
            calls_functions=has_many_functions and kernel.size <= tuning.LARGEST_CALLING_DOMAIN,
            buffers=list(dict.fromkeys([*kernel.reads(), *kernel.writes()])),
        )

    def _plan_clocked(self, step: Step) -> Sequence[AnyAction]:
        work_before, self._clocked = self.work, not one_line_in(step)
        actions, self._clocked = self._plan_step(step), True
        return with_clock(step, actions, self.work - work_before, in_loop=self._loop_depth > 0)
