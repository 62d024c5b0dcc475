"""`if`, and the expressions that choose, on conditions that may be traced."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from types import CellType

from unified.core.context import current_frame
from unified.core.errors import ConversionError
from unified.core.interrupts import afterwards, contextmanager
from unified.core.origin import attributed_to, origin_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, apply_many
from unified.frontend.control.conditions import Truth, negation
from unified.frontend.control.errors import can_wait, check
from unified.frontend.control.variables import NO_VARIABLES, Variables, check_form, restore
from unified.frontend.values.forms import Form, Packed, Same
from unified.frontend.values.joining import forms_of, join
from unified.frontend.values.known import computing_known_values
from unified.frontend.values.session import Region, current_session
from unified.frontend.values.sharing import Pairs, Sharing, flags_of, link_all, pairs_in, sharing_of
from unified.frontend.values.slots import UNBOUND, Undefined, Value
from unified.ops.control.branching import record_cond
from unified.ops.control.staging import Body, NestedContext
from unified.state.places import Slot

Block = Callable[[], object] | None

_DEEPEST_RECURSION = 12
# Both sides of a branch are computed, and one result chosen, if they take no more than this.
_CHEAP_OPS = frozenset({"Add", "Sub", "Mul", "Neg", "Abs", "Cast", "Where", "Minimum", "Maximum"})
_MOST_CHEAP_OPS = 8


class _Side:
    """One side of a branch, run in a trace that stays open until the other has been run too."""

    def __init__(self, block: Block, variables: Variables, site: object) -> None:
        session = current_session()
        self.region = Region("branch", site)
        self._regions = (*session.regions, self.region)
        #: What it raises whenever it is taken.
        self.error: Exception | None = None
        #: By key: each place that it changes, and what it leaves there, with its form.
        self.changes: dict[Hashable, tuple[Slot, Value, Form]] = {}
        own, live = variables.slots()
        undo = afterwards(lambda: restore([*self.region.slots.values(), *own]))
        with session.inside(self._regions), computing_known_values(varying=()), undo:
            try:
                if block is not None:
                    block()
            except Exception as error:
                if not can_wait(error):
                    raise
                self.error = error
                with attributed_to(origin_of(error)):
                    check(False, error)
                return
            slots = {key: x for key, x in (self.region.slots | live).items() if not x.holds()}
            values = [slot.get() for slot in slots.values()]
            rows = zip(slots.values(), values, forms_of(values), strict=True)
            self.changes = dict(zip(slots, rows, strict=True))
        session.regions[-1].steps += self.region.steps

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """Go on in its trace."""
        with self.region.frame, current_session().inside(self._regions):
            yield

    def state(self, slot: Slot) -> tuple[Value, Form]:
        """What it leaves in a place."""
        return (
            self.changes[slot.key][1:]
            if slot.key in self.changes
            else (slot.expected, Same(slot.expected))
        )

    def pack(self, slots: Sequence[Slot], forms: Sequence[Form]) -> tuple[list[Tensor], Sharing]:
        """The tensors of what it leaves in these places."""
        packed = Packed()
        with self.resumed():
            for slot, form in zip(slots, forms, strict=True):
                form.pack(self.state(slot)[0], packed)
            return packed.tensors, sharing_of(packed.arrays)


class _Branch:
    """A branch on a traced condition."""

    def __init__(self, blocks: Sequence[Block], variables: Variables, site: object) -> None:
        self.sides: list[_Side] = []
        self.slots: list[Slot] = []
        self.forms: list[Form] = []
        self.pairs: Pairs = {}
        outside, outputs = current_frame(), [list[Tensor](), list[Tensor]()]

        def if_false() -> list[Tensor]:
            self.sides.append(_Side(blocks[1], variables, site))
            if not any(side.error for side in self.sides):
                outputs[:] = self._meet()
            return outputs[1]

        def if_true() -> list[Tensor]:
            self.sides.append(_Side(blocks[0], variables, site))
            # What this side has to give depends on what the other one changes.
            with outside:
                # If it always raises, `run_branch` runs the other side outside any branch.
                always_raises = self.sides[0].error is not None
                self.false = Body(
                    list if always_raises else if_false, (), NestedContext("if_false")
                )
            return outputs[0]

        self.true = Body(if_true, (), NestedContext("if_true"))

    def _meet(self) -> list[list[Tensor]]:
        true, false = self.sides
        self.slots = [slot for slot, *_ in (true.changes | false.changes).values()]
        for slot in self.slots:
            with (true if slot.key in true.changes else false).resumed():
                form = join(true.state(slot)[1], false.state(slot)[1])
            self.forms.append(
                check_form(slot, form, "after a traced branch", may_be_undefined=True)
            )
        packs = [side.pack(self.slots, self.forms) for side in self.sides]
        self.pairs = pairs_in(*(sharing for _, sharing in packs))
        return [[*tensors, *flags_of(sharing, self.pairs)] for tensors, sharing in packs]

    def _is_cheap(self) -> bool:
        graphs = [body.trace.graph for body in (self.true, self.false)]
        nodes = [node for graph in graphs for node in graph.nodes]
        are_cheap = (x.op_type in _CHEAP_OPS or x.outputs[0].spec.dtype == bool for x in nodes)
        values = (x for graph in graphs for x in (*graph.parameters, *graph.outputs))
        return (
            len(nodes) <= _MOST_CHEAP_OPS
            and not (self.true.written or self.false.written)
            and not any(node.has_effect or node.op.unroll or not node.outputs for node in nodes)
            and all(are_cheap)
            and not any(value.spec.shape for value in values)
        )

    def record(self, condition: Tensor) -> None:
        """Run the op, and give each place its value."""
        if self._is_cheap():
            sides = (body.trace.call([]) for body in (self.true, self.false))
            outputs = [_either(condition, *pair) for pair in zip(*sides, strict=True)]
        else:
            outputs = record_cond(condition, self.true, self.false)
        remaining, arrays = iter(outputs), list[Tensor]()
        for slot, form in zip(self.slots, self.forms, strict=True):
            slot.set(form.unpack(remaining, arrays))
        link_all(arrays, self.pairs, remaining)


def _either(condition: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    chosen = apply("Where", condition, if_true, if_false)
    return apply("Cast", chosen, dtype=if_true.dtype, weak=True) if if_true._handle.weak else chosen


def run_branch(condition: Truth, if_true: Block, if_false: Block, variables: Variables) -> None:
    """Run one of two blocks."""
    if not isinstance(condition, Tensor):
        if (block := if_true if condition else if_false) is not None:
            block()
        return
    site = getattr(if_true or if_false, "__code__", None)
    depth = sum(region.site is site for region in current_session().regions)
    if depth >= _DEEPEST_RECURSION:
        raise ConversionError(
            "this function calls itself until a traced condition holds, so its trace would never "
            "end. Write it with a loop"
        )
    traced = _Branch([if_true, if_false], variables, site)
    if not any(side.error for side in traced.sides):
        traced.record(condition)
        return
    # One side always raises. So the other is all that can follow, and needs no op.
    raises_if_true = traced.sides[0].error is not None
    raising = traced.true if raises_if_true else traced.false
    failing = condition if raises_if_true else negation(condition)
    assert isinstance(failing, Tensor)
    only, *others = raising.trace.graph.nodes
    if others or len(only.inputs) > 1:
        record_cond(failing, raising, Body(list, (), NestedContext("if_false")))
    else:
        with attributed_to(only.origin):
            apply_many("Require", negation(failing), **only.attrs)
    run_branch(not raises_if_true, if_true, if_false, variables)


def choose(
    condition: Truth,
    if_true: Callable[[], Value],
    if_false: Callable[[], Value],
    variables: Variables = NO_VARIABLES,
) -> Value:
    """`if_true() if condition else if_false()`."""
    if not isinstance(condition, Tensor):
        return if_true() if condition else if_false()
    cell = CellType(UNBOUND)
    blocks = [_Storing(cell, function) for function in (if_true, if_false)]
    run_branch(condition, *blocks, variables.adding("this expression", cell))  # type: ignore[call-arg,arg-type]
    if isinstance(value := cell.cell_contents, Undefined):
        raise ConversionError(value.reason)
    return value


class _Storing:
    """A block that puts the result of a function in a cell."""

    def __init__(self, cell: CellType, function: Callable[[], Value]) -> None:
        self._cell, self._function = cell, function
        self.__code__ = getattr(function, "__code__", None)

    def __call__(self) -> None:
        self._cell.cell_contents = self._function()
