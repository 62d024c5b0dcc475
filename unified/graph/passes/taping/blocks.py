"""A graph in a form that is easy to change: mutable, and with outer values in scope inside."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeAlias, TypeVar

from attrs import field, mutable

from unified.core.opdef import Attrs, OpDef, find_op
from unified.core.origin import Origin
from unified.core.spec import TensorSpec
from unified.graph.ir import Value

#: Orders the steps of a block. Those that were put between others share the first number.
Rank: TypeAlias = tuple[int, int]
#: The rank of what a block has from its start.
START: Rank = (0, 0)

_later = itertools.count(1)


@mutable(eq=False, repr=False)
class Step:
    """An op, a loop or a branch."""

    origin: Origin | None
    block: "Block" = field(init=False)
    rank: Rank = field(init=False)

    def blocks(self) -> Sequence["Block"]:
        """The blocks that it runs."""
        return ()

    def replace_operands(self, replace: Callable[[Value], Value]) -> None:
        """Change each value that it reads, or takes from its blocks."""
        raise NotImplementedError

    def operands(self) -> list[Value]:
        """Each value that it reads, or takes from its blocks."""
        found: list[Value] = []

        def note(value: Value) -> Value:
            found.append(value)
            return value

        self.replace_operands(note)
        return found

    def walk(self) -> Iterator["Step"]:
        """Itself, and the steps in it at any depth."""
        yield self
        for block in self.blocks():
            for step in block.steps:
                yield from step.walk()

    def holds(self, value: Value) -> bool:
        """Whether the value exists only inside it."""
        owner = value.block.owner if isinstance(value, Local) else None
        while owner is not None and owner is not self:
            owner = owner.block.owner
        return owner is self

    def free_values(self) -> list[Value]:
        """The values from outside it that it reads at any depth, but for constants."""
        read = dict.fromkeys(value for step in self.walk() for value in step.operands())
        return [x for x in read if x.constant is None and not self.holds(x)]


S = TypeVar("S", bound=Step)


@mutable(eq=False, repr=False)
class Block:
    """The steps of a graph, of a loop's body or of one side of a branch."""

    owner: Step | None
    #: In any order: their ranks give the right one.
    steps: list[Step] = field(factory=list)
    #: For each of its values that `recast` has been asked for, the cast.
    casts: dict[Value, Value] = field(factory=dict)
    #: The ops that its graph had, by their signatures. Those that were alike are now one.
    opened: dict[Hashable, "Plain"] = field(factory=dict)

    @property
    def depth(self) -> int:
        """How many loops and branches it is in."""
        return 0 if self.owner is None else self.owner.block.depth + 1

    def in_order(self) -> list[Step]:
        """The steps, as they run."""
        return sorted(self.steps, key=lambda step: step.rank)

    def take_steps(self) -> list[Step]:
        """Empty it, and give its steps in order."""
        steps, self.steps = self.in_order(), []
        return steps

    def append(self, step: S) -> S:
        """Add a step that runs after all the others."""
        return self.place(step, (next(_later), 0))

    def insert(self, step: S, after: Rank) -> S:
        """Add a step that runs soon after this rank."""
        return self.place(step, (after[0], next(_later)))

    def prepend(self, step: S) -> S:
        """Add a step that runs before all the others."""
        return self.place(step, START)

    def place(self, step: S, rank: Rank) -> S:
        """Add a step that runs right after those of this rank."""
        step.block, step.rank = self, rank
        self.steps.append(step)
        return step

    def rank_of(self, value: Value) -> Rank:
        """From when a value that is in scope can be read here."""
        return value.step.rank if isinstance(value, Local) and value.step.block is self else START

    def varies(self, value: Value) -> bool:
        """Whether a value changes from step to step of the innermost loop around it."""
        owner = self.owner
        while isinstance(owner, Branch):
            owner = owner.block.owner
        if not isinstance(owner, Loop):
            return False
        return owner.holds(value) or (owner.unwinds is not None and owner.unwinds.holds(value))

    def sees(self, value: Value) -> bool:
        """Whether a step at its end could read the value."""
        if not isinstance(value, Local) or value.block is self:
            return True
        owner = self.owner
        while owner is not None and owner.block is not value.block:
            owner = owner.block.owner
        return owner is not None and value.block.rank_of(value) < owner.rank


@mutable(eq=False, repr=False)
class Local(Value):
    """Any value but a constant or a parameter of the whole graph."""

    step: Step = field(kw_only=True)

    @property
    def block(self) -> Block:
        """Where it is in scope."""
        return self.step.block


@mutable(eq=False, repr=False)
class Plain(Step):
    """One use of an op that is no loop and no branch."""

    op: OpDef
    attrs: Attrs
    inputs: Sequence[Value]
    outputs: list[Local] = field(factory=list)

    @classmethod
    def of(cls, op_type: str, *inputs: Value, origin: Origin | None, **given: object) -> "Plain":
        """A new use of a registered op."""
        op = find_op(op_type)
        attrs = op.bind(given)
        specs = op.output_specs([x.spec for x in inputs], attrs)
        return cls(origin, op, attrs, inputs).giving(specs)

    def giving(self, specs: Sequence[TensorSpec]) -> "Plain":
        """Itself, with more outputs."""
        self.outputs += [Local(spec, step=self) for spec in specs]
        return self

    def on(self, inputs: Sequence[Value]) -> "Plain":
        """The same op on other values of the same specs."""
        return Plain(self.origin, self.op, self.attrs, inputs).giving(
            [y.spec for y in self.outputs]
        )

    def replace_operands(self, replace: Callable[[Value], Value]) -> None:
        """Change each input."""
        self.inputs = list(map(replace, self.inputs))


@mutable(eq=False, repr=False)
class _OfOneStep(Local):
    @property
    def block(self) -> Block:
        return self.step.blocks()[0]


@mutable(eq=False, repr=False)
class Carry(_OfOneStep):
    """What a step of a loop gets from the step before it."""

    first: Value = field(kw_only=True)
    #: What the next step gets.
    following: Value = field(init=False)
    last: "Last" = field(init=False)


@mutable(eq=False, repr=False)
class Last(Local):
    """A carry after its loop."""

    carry: Carry = field(kw_only=True)


@mutable(eq=False, repr=False)
class Row(_OfOneStep):
    """The row of an array that a step of a scan reads."""

    array: Value = field(kw_only=True)


@mutable(eq=False, repr=False)
class Stacked(Local):
    """What a value was in each step of a scan."""

    value: Value = field(kw_only=True)


@mutable(eq=False, repr=False)
class Result(Local):
    """An output of a branch."""

    #: What it is if the predicate is true, and if it is false.
    sides: Sequence[Value] = field(kw_only=True)


@mutable(eq=False, repr=False)
class Loop(Step):
    """A scan, or a loop that runs for as long as its first carry is true."""

    #: None if it is no scan.
    length: int | None
    reverse: bool = False
    #: For the second half of an `Unwind`: the first. Until it is taped, it has no condition of its
    #: own, and reads that loop's carries.
    unwinds: "Loop | None" = None
    carries: list[Carry] = field(factory=list)
    rows: list[Row] = field(factory=list)
    stacked: list[Stacked] = field(factory=list)
    body: Block = field(init=False)

    def __attrs_post_init__(self) -> None:
        self.body = Block(self)

    def blocks(self) -> Sequence[Block]:
        """Its body."""
        return (self.body,)

    def carry(self, first: Value, spec: TensorSpec | None = None) -> Carry:
        """A new carry, which stays as it is until it is given another `following`."""
        carry = Carry(spec or first.spec, step=self, first=first)
        carry.following, carry.last = carry, Last(carry.spec, step=self, carry=carry)
        self.carries.append(carry)
        return carry

    def row_of(self, array: Value) -> Row:
        """The current row of an array."""
        for row in self.rows:
            if row.array is array:
                return row
        self.rows.append(
            Row(TensorSpec(array.spec.shape[1:], array.spec.dtype), step=self, array=array)
        )
        return self.rows[-1]

    def stack(self, value: Value) -> Stacked:
        """A value of every step, as one array."""
        for stacked in self.stacked:
            if stacked.value is value:
                return stacked
        spec = TensorSpec((self.length, *value.spec.shape), value.spec.dtype)
        self.stacked.append(Stacked(spec, step=self, value=value))
        return self.stacked[-1]

    def replace_operands(self, replace: Callable[[Value], Value]) -> None:
        """Change what its carries, rows and stacked outputs come from."""
        for carry in self.carries:
            carry.first, carry.following = replace(carry.first), replace(carry.following)
        for row in self.rows:
            row.array = replace(row.array)
        for stacked in self.stacked:
            stacked.value = replace(stacked.value)


@mutable(eq=False, repr=False)
class Branch(Step):
    """Runs the first of its sides if the predicate is true, and otherwise the second."""

    predicate: Value
    results: list[Result] = field(factory=list)
    sides: Sequence[Block] = field(init=False)

    def __attrs_post_init__(self) -> None:
        self.sides = Block(self), Block(self)

    def blocks(self) -> Sequence[Block]:
        """Its sides."""
        return self.sides

    def result(self, sides: Sequence[Value], spec: TensorSpec) -> Result:
        """The output that is one of these two values."""
        for result in self.results:
            if list(result.sides) == list(sides) and result.spec == spec:
                return result
        self.results.append(Result(spec, step=self, sides=sides))
        return self.results[-1]

    def replace_operands(self, replace: Callable[[Value], Value]) -> None:
        """Change its predicate, and what its results come from."""
        self.predicate = replace(self.predicate)
        for result in self.results:
            result.sides = list(map(replace, result.sides))


def producer(value: Value, *op_types: str) -> Plain | None:
    """The step that gives a value, if it is an op of one of these types."""
    step = value.step if isinstance(value, Local) else None
    return step if isinstance(step, Plain) and step.op.name in op_types else None


def uncast(value: Value) -> Value:
    """The value before any casts that only make it weak or strong."""
    while (cast := producer(value, "Cast")) and changes_only_weakness(cast):
        value = cast.inputs[0]
    return value


def changes_only_weakness(step: Plain) -> bool:
    """Whether a step is a cast to the dtype that its operand has."""
    return step.op.name == "Cast" and step.inputs[0].spec.dtype == step.outputs[0].spec.dtype


def recast(value: Value, spec: TensorSpec, block: Block) -> Value:
    """A value that a block sees, as weak or as strong as a spec.

    There is one such cast of a value, right where that is made. A backward loop casts in other
    places than the forward one did, which must not hide that they compute alike.
    """
    value = uncast(value)
    if value.spec == spec:
        return value
    while block.owner:
        block = block.owner.block
    block = value.block if isinstance(value, Local) else block
    if value not in block.casts:
        cast = block.place(cast_like(value, spec, None), block.rank_of(value))
        block.casts[value] = cast.outputs[0]
    return block.casts[value]


def cast_like(value: Value, spec: TensorSpec, origin: Origin | None) -> Plain:
    """A step that makes a value as weak or as strong as a spec."""
    return Plain.of("Cast", value, dtype=spec.dtype, weak=spec.weak, origin=origin)
