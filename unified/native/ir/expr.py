"""Formulas for one element of a tensor, in terms of its indices, and the buffers that they read."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import mutable

from unified.core.dtypes import DType, bool_, float64, int64
from unified.core.handles import Array
from unified.core.kernels import quiet
from unified.formulas.sizes import fixed_shape
from unified.graph.ir import Node, Value
from unified.native.target import tuning
from unified.native.target.ufunc_loops import UfuncLoop

_NO_VARS: frozenset["Var"] = frozenset()
# The instructions and intrinsics that cost more than an addition.
_COSTS = {"fdiv": tuning.DIVISION_COST, "sqrt": tuning.SQUARE_ROOT_COST}
_COSTS |= dict.fromkeys(["frem", "sdiv", "udiv"], tuning.FUNCTION_COST)


class Expr:
    """A node of a formula, with the operations of `formulas.values.Value`.

    Nodes never change, and are compared by identity. They are plain classes with slots, as those
    are the quickest both to define and to build, and the first call waits for both.
    """

    __slots__ = ("args", "cost", "dtype", "has_loads", "own_cost", "vars")

    def __init__(self, dtype: DType, args: Iterable["Expr"], own_cost: int = 1) -> None:
        self.dtype, self.args = dtype, tuple(args)
        #: What evaluating it costs once its arguments are known, in units of an addition.
        self.own_cost = own_cost
        #: What evaluating it costs, if nothing in it is shared.
        self.cost: int = own_cost
        #: The loop indices that it depends on.
        self.vars: frozenset[Var] = _NO_VARS
        #: Whether it is a load, or depends on one.
        self.has_loads = False
        for arg in self.args:
            self.cost += arg.cost
            self.has_loads |= arg.has_loads
            if not arg.vars <= self.vars:
                self.vars = self.vars | arg.vars if self.vars else arg.vars

    def like(self, other: "Operand") -> "Expr":
        """`other`, which may be a Python number, as a formula of this dtype."""
        return other if isinstance(other, Expr) else const(other, self.dtype)

    def _arithmetic(self, other: "Operand", for_floats: str, for_integers: str) -> "Expr":
        op = for_floats if self.dtype.kind == "f" else for_integers
        return Instruction(op, self.dtype, (self, self.like(other)))

    def __add__(self, other: "Operand") -> "Expr":
        return self._arithmetic(other, "fadd", "or" if self.dtype == bool_ else "add")

    def __sub__(self, other: "Operand") -> "Expr":
        return self._arithmetic(other, "fsub", "sub")

    def __mul__(self, other: "Operand") -> "Expr":
        other = self.like(other)
        if self.is_const(1) or other.is_const(1):
            return other if self.is_const(1) else self
        return self._arithmetic(other, "fmul", "mul")

    def __truediv__(self, other: "Operand") -> "Expr":
        return self._arithmetic(other, "fdiv", "udiv" if self.dtype.kind == "u" else "sdiv")

    def __radd__(self, other: float) -> "Expr":
        return self.like(other) + self

    def __rsub__(self, other: float) -> "Expr":
        return self.like(other) - self

    def __rmul__(self, other: float) -> "Expr":
        return self.like(other) * self

    def __rtruediv__(self, other: float) -> "Expr":
        return self.like(other) / self

    def __neg__(self) -> "Expr":
        if self.dtype.kind != "f":
            return self.like(0) - self
        return Instruction("fneg", self.dtype, (self,))

    def __and__(self, other: "Operand") -> "Expr":
        return self._logical(self.like(other), "and", absorbing=False)

    def __or__(self, other: "Operand") -> "Expr":
        return self._logical(self.like(other), "or", absorbing=True)

    def _logical(self, other: "Expr", op: str, *, absorbing: bool) -> "Expr":
        for known, rest in ((self, other), (other, self)):
            if isinstance(known, Const) and known.dtype == bool_:
                return known if known.value == absorbing else rest
        return Instruction(op, self.dtype, (self, other))

    def __xor__(self, other: "Operand") -> "Expr":
        return self._arithmetic(other, "xor", "xor")

    def __invert__(self) -> "Expr":
        return self ^ const(~self.dtype.type(0), self.dtype)

    def __lt__(self, other: "Operand") -> "Expr":
        return self._compare(other, "olt", "slt" if self.dtype.kind == "i" else "ult")

    def __le__(self, other: "Operand") -> "Expr":
        return self._compare(other, "ole", "sle" if self.dtype.kind == "i" else "ule")

    def __gt__(self, other: "Operand") -> "Expr":
        return self.like(other) < self

    def __ge__(self, other: "Operand") -> "Expr":
        return self.like(other) <= self

    def equals(self, other: "Operand") -> "Expr":
        """The formula for `self == other`."""
        return self._compare(other, "oeq", "eq")

    def differs(self, other: "Operand") -> "Expr":
        """The formula for `self != other`, which NaN satisfies."""
        return self._compare(other, "une", "ne")

    def _compare(self, other: "Operand", for_floats: str, for_integers: str) -> "Expr":
        op = f"fcmp {for_floats}" if self.dtype.kind == "f" else f"icmp {for_integers}"
        return Instruction(op, bool_, (self, self.like(other)))

    def __lshift__(self, count: "Expr | int") -> "Expr":
        return Instruction("shl", self.dtype, (self, self.like(count)))

    def __rshift__(self, count: "Expr | int") -> "Expr":
        return Instruction("lshr", self.dtype, (self, self.like(count)))

    def shift_right_arithmetic(self, count: "Expr | int") -> "Expr":
        """`>>` that brings in copies of the highest bit, where `>>` brings in zeros."""
        return Instruction("ashr", self.dtype, (self, self.like(count)))

    def __abs__(self) -> "Expr":
        return intrinsic("fabs", self) if self.dtype.kind == "f" else select(self < 0, -self, self)

    def floor(self) -> "Expr":
        """A float, rounded down."""
        return intrinsic("floor", self)

    def copysign(self, other: "Expr") -> "Expr":
        """This float with the sign of another."""
        return intrinsic("copysign", self, other)

    def fmod(self, other: "Expr") -> "Expr":
        """The remainder of two floats, with the sign of this one."""
        return Instruction("frem", self.dtype, (self, other))

    def select(self, if_true: "Operand", if_false: "Operand") -> "Expr":
        """One of two values, by this condition."""
        return select(self, if_true, if_false)

    def bitcast(self, dtype: DType) -> "Expr":
        """The same bits in another dtype."""
        if isinstance(self, Const):
            return const(self.value.view(dtype), dtype)
        return Conversion("bitcast", dtype, (self,))

    def to(self, dtype: DType) -> "Expr":
        """Converted to another dtype. A float must fit an integer dtype: see `math.exact.cast`."""
        source = self.dtype
        if source == dtype:
            return self
        if source.kind == "f" and dtype.kind in "iu":
            return Conversion("fptosi" if dtype.kind == "i" else "fptoui", dtype, (self,))
        if isinstance(self, Const):
            return const(quiet().run(self.value.astype, dtype), dtype)
        if dtype == bool_:
            return self.differs(0)
        if source.kind == "f":
            name = "fpext" if dtype.itemsize > source.itemsize else "fptrunc"
        elif dtype.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        elif source == bool_ or dtype.itemsize > source.itemsize:
            name = "sext" if source.kind == "i" else "zext"
        else:
            name = "trunc" if dtype.itemsize < source.itemsize else "bitcast"
        return Conversion(name, dtype, (self,))

    def is_const(self, value: float) -> bool:
        """Whether this is that constant."""
        return isinstance(self, Const) and bool(self.value == value)


Operand: TypeAlias = Expr | float
#: Builds a formula from those of its operands.
Builder: TypeAlias = Callable[..., Expr]


class Const(Expr):
    """A number."""

    __slots__ = ("value",)

    def __init__(self, value: "np.number[Any] | np.bool_", dtype: DType) -> None:
        Expr.__init__(self, dtype, (), 0)
        self.value = value


class Var(Expr):
    """The index along an axis. Axes count from the last, so broadcasting changes no formula."""

    __slots__ = ("_hash", "axis", "extent")

    def __init__(self, axis: int, extent: int) -> None:
        Expr.__init__(self, int64, (), 0)
        self.axis, self.extent = axis, extent
        self._hash = hash((axis, extent))
        self.vars = frozenset([self])

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Var) and (self.axis, self.extent) == (other.axis, other.extent)


class Affine(Expr):
    """A weighted sum of indices, plus a constant. `indexing.affine` builds one."""

    __slots__ = ("constant", "weights")

    def __init__(self, weights: Mapping[Expr, int], constant: int) -> None:
        Expr.__init__(self, int64, weights, 0)
        self.weights, self.constant = tuple(weights.values()), constant


class Clamp(Expr):
    """An index, moved into `range(extent)`. `indexing.clamp` builds one."""

    __slots__ = ("extent",)

    def __init__(self, index: Expr, extent: int) -> None:
        Expr.__init__(self, int64, (index,))
        self.extent = extent


class Within(Expr):
    """Whether an index is in `range(extent)`. `indexing.within` builds one."""

    __slots__ = ("extent",)

    def __init__(self, index: Expr, extent: int) -> None:
        Expr.__init__(self, bool_, (index,))
        self.extent = extent


class Wrap(Expr):
    """An integer modulo `extent`, which as a rule is in `range(extent)` already."""

    __slots__ = ("extent",)

    def __init__(self, index: Expr, extent: int) -> None:
        Expr.__init__(self, int64, (index,))
        self.extent = extent


class Load(Expr):
    """The element of a buffer at an offset."""

    __slots__ = ("buffer", "offset")

    def __init__(self, buffer: "Buffer", offset: Expr) -> None:
        Expr.__init__(self, buffer.dtype, (offset,))
        self.buffer, self.offset, self.has_loads = buffer, offset, True


class Select(Expr):
    """Its second argument where its first holds, and otherwise its third."""

    __slots__ = ()


class Operation(Expr):
    """Something that LLVM knows by name."""

    __slots__ = ("name",)

    def __init__(self, name: str, dtype: DType, args: Iterable[Expr]) -> None:
        Expr.__init__(self, dtype, args, _COSTS.get(name, 1))
        self.name = name


class Instruction(Operation):
    """An instruction whose operands have one dtype, such as `fadd` or `icmp eq`."""

    __slots__ = ()


class Conversion(Operation):
    """An instruction that gives its operand another dtype, such as `sitofp`."""

    __slots__ = ()


class Intrinsic(Operation):
    """An intrinsic whose operands and result have one dtype, such as `sqrt`."""

    __slots__ = ()


class Call(Operation):
    """A C function, which takes one lane at a time."""

    __slots__ = ()

    def __init__(self, name: str, dtype: DType, args: Iterable[Expr]) -> None:
        Expr.__init__(self, dtype, args, tuning.FUNCTION_COST)
        self.name = name


class UfuncCall(Expr):
    """One of the doubles that a ufunc's C loop gives. A complex number counts as two."""

    __slots__ = ("loop", "part")

    def __init__(self, loop: UfuncLoop, part: int, args: Iterable[Expr]) -> None:
        Expr.__init__(self, float64, args, tuning.FUNCTION_COST)
        self.loop, self.part = loop, part


class Function(Expr):
    """`expand(*args)`: a long formula, which stays one node until its IR is written."""

    __slots__ = ("expand",)

    def __init__(self, expand: Builder, args: Sequence[Expr]) -> None:
        Expr.__init__(self, args[0].dtype, args, tuning.FUNCTION_COST)
        self.expand = expand


class Rarely(Expr):
    """`select(condition, slow(*operands), fast)`, skipping `slow` while no lane needs it."""

    __slots__ = ("slow",)

    def __init__(
        self, condition: Expr, slow: Builder, operands: Sequence[Expr], fast: Expr
    ) -> None:
        Expr.__init__(self, fast.dtype, (condition, fast, *operands))
        self.slow = slow


class Iterated(Expr):
    """`state[1]`, after `state = step(*state)` has run for as long as any lane has `state[0]`."""

    __slots__ = ("step",)

    def __init__(self, step: Callable[..., Sequence[Expr]], state: Sequence[Expr]) -> None:
        Expr.__init__(self, state[1].dtype, state, tuning.FUNCTION_COST)
        self.step = step


@mutable(eq=False, repr=False)
class Buffer:
    """Contiguous memory. The plan decides where it lies."""

    dtype: DType
    size: int
    constant: Array | None = None
    #: The last few nodes whose work went into filling it.
    sources: Sequence[Node] = ()
    #: If it holds checked positions: the size of their axis.
    extent: int | None = None

    @classmethod
    def to_hold(cls, value: Value) -> "Buffer":
        """A new buffer of this value's size. A complex element takes two real ones."""
        dtype, size = value.spec.dtype, math.prod(fixed_shape(value.spec.shape))
        return cls(np.finfo(dtype).dtype, 2 * size) if dtype.kind == "c" else cls(dtype, size)

    @property
    def nbytes(self) -> int:
        """Its size in bytes."""
        return self.size * self.dtype.itemsize

    def at(self, offset: Expr) -> Load:
        """The formula for the element at this offset."""
        return Load(self, offset)


def const(value: "float | np.generic | Array", dtype: DType = int64) -> Const:
    """A constant."""
    return Const(dtype.type(value), dtype)


def select(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    """One of two values, of which at least one is a formula."""
    typed = if_true if isinstance(if_true, Expr) else if_false
    assert isinstance(typed, Expr)
    options = typed.like(if_true), typed.like(if_false)
    if isinstance(condition, Const):
        return options[0] if condition.value else options[1]
    return Select(typed.dtype, (condition, *options))


def intrinsic(name: str, first: Expr, *others: Operand) -> Expr:
    """A call of an LLVM intrinsic whose operands and result have one dtype."""
    return Intrinsic(name, first.dtype, (first, *map(first.like, others)))
