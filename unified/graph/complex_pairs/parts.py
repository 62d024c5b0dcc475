"""The two parts of a complex value, with operators that record nodes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from unified.core.dtypes import DType
from unified.core.opdef import Kind, OpDef, find_op
from unified.core.origin import Origin
from unified.core.shapes import broadcast_shapes
from unified.core.spec import Shape, TensorSpec
from unified.graph.ir import Node, Value
from unified.graph.passes.simplify import folded


def _infer_multiply_add(*specs: TensorSpec) -> TensorSpec:
    return TensorSpec(broadcast_shapes("MultiplyAdd", *[x.shape for x in specs]), specs[0].dtype)


#: `a * b + c`, perhaps rounded only once. Only compiled graphs hold it, so it is not registered.
MULTIPLY_ADD = OpDef(
    "MultiplyAdd",
    lambda a, b, c: a * b + c,
    _infer_multiply_add,
    arity=3,
    kind=Kind.ELEMENTWISE,
    operand_dtypes=lambda *specs: [x.dtype for x in specs],
)


class Recorder:
    """The nodes of a graph that is being written. What depends on constants alone is folded."""

    def __init__(self, *, has_multiply_add: bool, origin: Origin | None = None) -> None:
        self.has_multiply_add = has_multiply_add
        #: The line that new nodes are attributed to.
        self.origin = origin
        self.nodes: list[Node] = []

    def record(self, op: OpDef, inputs: Sequence[Value], **given: object) -> Sequence[Value]:
        """The outputs of a new node."""
        node = Node.of(op, op.bind(given), inputs, self.origin)
        if (constants := folded(node)) is not None:
            return constants[1]
        self.nodes.append(node)
        return node.outputs

    def part(self, value: Value) -> "Part":
        """A real value, ready for formulas."""
        constant = value.constant
        is_zero = constant is not None and value.spec.size == 1 and not np.any(constant)
        return Part(self, value, is_zero_or_nan=is_zero)

    def constant(self, number: float, dtype: DType) -> "Part":
        """A number, as a value without axes."""
        return self.part(Value(TensorSpec((), dtype), np.asarray(number, dtype)))


class Part:
    """A real or boolean value. A Python number beside it takes its dtype.

    It may have a smaller shape than the complex value that it is part of, and broadcasts to that.
    """

    __slots__ = ("is_zero_or_nan", "recorder", "value")

    def __init__(self, recorder: Recorder, value: Value, *, is_zero_or_nan: bool) -> None:
        self.recorder, self.value = recorder, value
        #: So is the real part of `1j * x`. It has to be computed, in case `x` is infinite.
        self.is_zero_or_nan = is_zero_or_nan

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return self.value.spec.dtype

    @property
    def info(self) -> "np.finfo[np.floating]":
        """The limits of its dtype."""
        return np.finfo(self.dtype)

    @property
    def known_truth(self) -> bool | None:
        """Of a condition: its value, if that is a constant and the same everywhere."""
        constant = self.value.constant
        if constant is None or np.any(constant) != np.all(constant):
            return None
        return bool(np.all(constant))

    def like(self, other: "Operand") -> "Part":
        """`other`, which may be a Python number, as a part of this dtype."""
        return other if isinstance(other, Part) else self.recorder.constant(other, self.dtype)

    def apply(self, op: str | OpDef, *others: "Operand", **attrs: object) -> "Part":
        """The result of an op whose first operand this is."""
        inputs = [self.value, *[self.like(x).value for x in others]]
        definition = find_op(op) if isinstance(op, str) else op
        return self.recorder.part(self.recorder.record(definition, inputs, **attrs)[0])

    def to(self, dtype: DType) -> "Part":
        """In another dtype, and not weak."""
        is_ready = self.dtype == dtype and not self.value.spec.weak
        return self if is_ready else self.apply("Cast", dtype=dtype)

    def broadcast_to(self, shape: Shape) -> "Part":
        """With all of this shape."""
        return self if self.value.spec.shape == shape else self.apply("BroadcastTo", shape=shape)

    def _marked(self, is_zero_or_nan: bool) -> "Part":
        self.is_zero_or_nan |= is_zero_or_nan
        return self

    def __add__(self, other: "Operand") -> "Part":
        other = self.like(other)
        return self.apply("Add", other)._marked(self.is_zero_or_nan and other.is_zero_or_nan)

    def __sub__(self, other: "Operand") -> "Part":
        other = self.like(other)
        return self.apply("Sub", other)._marked(self.is_zero_or_nan and other.is_zero_or_nan)

    def __mul__(self, other: "Operand") -> "Part":
        other = self.like(other)
        return self.apply("Mul", other)._marked(self.is_zero_or_nan or other.is_zero_or_nan)

    def multiply_add(self, factor: "Part", term: "Part") -> "Part":
        """`self * factor + term`, in one instruction if the back end has that."""
        if not self.recorder.has_multiply_add:
            return self * factor + term
        is_zero_or_nan = term.is_zero_or_nan and (self.is_zero_or_nan or factor.is_zero_or_nan)
        return self.apply(MULTIPLY_ADD, factor, term)._marked(is_zero_or_nan)

    def __neg__(self) -> "Part":
        return self.apply("Neg")._marked(self.is_zero_or_nan)

    def __truediv__(self, other: "Operand") -> "Part":
        return self.apply("Div", other)

    def __rsub__(self, other: float) -> "Part":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Part":
        return self.like(other) / self

    def __abs__(self) -> "Part":
        return self.apply("Abs")

    def copysign(self, other: "Part") -> "Part":
        """This size, with the sign of another."""
        return self.apply("CopySign", other)

    def __lt__(self, other: "Operand") -> "Part":
        return self.apply("Less", other)

    def __le__(self, other: "Operand") -> "Part":
        return self.apply("LessEqual", other)

    def __gt__(self, other: "Operand") -> "Part":
        return self.like(other) < self

    def __ge__(self, other: "Operand") -> "Part":
        return self.like(other) <= self

    def equals(self, other: "Operand") -> "Part":
        """`self == other`."""
        return self.apply("Equal", other)

    def is_nan(self) -> "Part":
        """Where it is NaN."""
        return self.apply("NotEqual", self)

    def is_infinite(self) -> "Part":
        """Where it is infinite."""
        return abs(self).equals(math.inf)

    def is_finite(self) -> "Part":
        """Where it is neither NaN nor infinite."""
        return self.apply("IsFinite")

    def __invert__(self) -> "Part":
        return self.apply("Not")

    def __and__(self, other: "Part") -> "Part":
        return self._logical("And", other, absorbing=False)

    def __or__(self, other: "Part") -> "Part":
        return self._logical("Or", other, absorbing=True)

    def _logical(self, op_type: str, other: "Part", *, absorbing: bool) -> "Part":
        for one, rest in ((self, other), (other, self)):
            if (truth := one.known_truth) is not None:
                return one if truth == absorbing else rest
        return self.apply(op_type, other)


Operand: TypeAlias = Part | float


class Pair(NamedTuple):
    """A complex value."""

    real: Part
    imag: Part

    def map(self, function: Callable[[Part], Part]) -> "Pair":
        """The pair of a function's results for each part."""
        return Pair(function(self.real), function(self.imag))

    def like(self, number: complex) -> "Pair":
        """A constant of this dtype."""
        return Pair(self.real.like(number.real), self.real.like(number.imag))

    def is_zero(self) -> Part:
        """Where both parts are zero."""
        return self.real.equals(0) & self.imag.equals(0)

    def is_nan(self) -> Part:
        """Where either part is NaN."""
        return self.real.is_nan() | self.imag.is_nan()

    def is_infinite(self) -> Part:
        """Where either part is infinite, whatever the other is."""
        return self.real.is_infinite() | self.imag.is_infinite()

    def is_finite(self) -> Part:
        """Where both parts are finite."""
        return self.real.is_finite() & self.imag.is_finite()


def where(condition: Part, if_true: Operand, if_false: Operand) -> Part:
    """One of two values, of which at most one is a Python number."""
    typed = if_true if isinstance(if_true, Part) else if_false
    assert isinstance(typed, Part)
    options = typed.like(if_true), typed.like(if_false)
    if (truth := condition.known_truth) is not None:
        return options[0] if truth else options[1]
    return condition.apply("Where", *options)


def choose(condition: Part, if_true: Pair, if_false: Pair) -> Pair:
    """`where`, for complex values."""
    return Pair(*[where(condition, x, y) for x, y in zip(if_true, if_false, strict=True)])
