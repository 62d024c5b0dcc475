"""Writing StableHLO: a function's text, and the values in it.

Ops are written in MLIR's generic form, which is the same for all. Nothing here corrects for
differences from NumPy: `x / y` is StableHLO's own division.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
from attrs import field, frozen

from unified.core.dtypes import DType, bool_, int64, uint8
from unified.core.handles import AbstractTensorHandle, Array
from unified.core.spec import HasSpec
from unified.formulas.sizes import FixedShape, fixed_shape

Scalar: TypeAlias = complex | np.generic | Array


@frozen
class TensorType:
    """A spec whose sizes are all fixed, as they are once a graph reaches this back end."""

    shape: FixedShape = field(converter=fixed_shape)
    dtype: DType
    weak: bool = False

    @classmethod
    def of(cls, spec: HasSpec) -> "TensorType":
        """The type of a value with this spec."""
        return cls(spec.shape, spec.dtype, spec.weak)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)


def _element_type(dtype: DType) -> str:
    bits = 8 * dtype.itemsize
    names = {"b": "i1", "i": f"i{bits}", "u": f"ui{bits}", "f": f"f{bits}"}
    return names.get(dtype.kind, f"complex<f{bits // 2}>")


def _types(values: Iterable[HasSpec]) -> str:
    return ", ".join(
        f"tensor<{''.join(f'{n}x' for n in x.shape)}{_element_type(x.dtype)}>" for x in values
    )


def _names(values: Iterable["Ssa"]) -> str:
    return ", ".join(x.name for x in values)


def _declared(values: Iterable["Ssa"]) -> str:
    return ", ".join(f"{x.name}: {_types([x])}" for x in values)


def _literal(array: Array) -> str:
    if array.size == 1 and array.dtype.kind in "biu":
        return str(array.item()).lower()
    if array.size == 1 and array.dtype.kind == "f":
        if np.isfinite(array):
            return np.format_float_scientific(array.item(), trim="0")
        return hex(array.view(f"u{array.itemsize}").item())
    return f'"0x{array.tobytes().hex()}"'


def integers(values: Iterable[int]) -> str:
    """The text of an attribute that lists integers."""
    listed = ", ".join(str(int(value)) for value in values)
    return f"array<i64: {listed}>" if listed else "array<i64>"


class Code:
    """One function that is being written."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def value(self, like: HasSpec) -> "Ssa":
        """A value with a new name, which the caller has to define."""
        return Ssa(self, f"%v{next(self._numbers)}", like)

    def write_op(
        self,
        op: str,
        operands: Sequence["Ssa"],
        results: Sequence[HasSpec],
        regions: Sequence[str] = (),
        **attributes: str,
    ) -> list["Ssa"]:
        """Write an op, of StableHLO unless its name has a dialect. Attributes are text."""
        values = [self.value(result) for result in results]
        text = f'"{op if "." in op else f"stablehlo.{op}"}"({_names(operands)})'
        if regions:
            text += f" ({', '.join(regions)})"
        if attributes:
            text += f" {{{', '.join(f'{name} = {x}' for name, x in attributes.items())}}}"
        text += f" : ({_types(operands)}) -> ({_types(results)})"
        self._lines += (f"{_names(values)} = {text}" if values else text).split("\n")
        return values

    def region(self, parameters: Sequence[HasSpec], body: Callable[..., Sequence["Ssa"]]) -> str:
        """The text of a region that gives `body(*parameters)`."""
        outer, self._lines = self._lines, []
        values = [self.value(parameter) for parameter in parameters]
        self.write_op("return", body(*values), [])
        inner, self._lines = self._lines, outer
        label = [f"^bb0({_declared(values)}):"] if values else []
        return "\n".join(["{", *label, *(f"  {line}" for line in inner), "}"])

    def full(self, shape: FixedShape, value: Scalar, dtype: DType) -> "Ssa":
        """A constant with one value throughout."""
        spec = TensorType(shape, dtype)
        text = f"dense<{_literal(np.asarray(value, dtype)) if spec.size else ''}>"
        return self.write_op("constant", [], [spec], value=f"{text} : {_types([spec])}")[0]

    def constant(self, array: Array) -> "Ssa":
        """A constant with these elements."""
        if not array.size or array.tobytes() == array.flat[0].tobytes() * array.size:
            element = array.flat[0] if array.size else 0
            if element == 0 and array.dtype.kind == "f":
                # If XLA sees the zero, it makes x of x + 0, which is wrong for -0.0.
                bits = np.asarray(element, array.dtype).view(f"i{array.itemsize}")
                hidden = self.full((), bits, bits.dtype).op("optimization_barrier")
                return hidden.bitcast(array.dtype).broadcast(array.shape)
            return self.full(array.shape, element, array.dtype)
        if array.dtype == bool_:  # How booleans are packed depends on the version of MLIR.
            return self.constant(array.astype(uint8)).to(bool_)
        spec = TensorType(array.shape, array.dtype)
        text = f"dense<{_literal(array)}> : {_types([spec])}"
        return self.write_op("constant", [], [spec], value=text)[0]

    def iota(self, shape: FixedShape, axis: int) -> "Ssa":
        """Each element's position along an axis."""
        return self.write_op("iota", [], [TensorType(shape, int64)], iota_dimension=str(axis))[0]

    def loop(
        self,
        condition: Callable[..., "Ssa"],
        step: Callable[..., Sequence["Ssa"]],
        state: Sequence["Ssa"],
    ) -> list["Ssa"]:
        """The state after `while condition(*state): state = step(*state)`."""
        regions = [self.region(state, lambda *xs: [condition(*xs)]), self.region(state, step)]
        return self.write_op("while", state, state, regions)

    def module(self, parameters: Sequence["Ssa"], results: Sequence["Ssa"]) -> str:
        """End the function, and give the text of a module that holds it."""
        self.write_op("func.return", results, [])
        head = f"  func.func @main({_declared(parameters)}) -> ({_types(results)}) {{"
        return "\n".join(["module {", head, *(f"    {x}" for x in self._lines), "  }", "}"])


def _binary(op: str, reflected: bool = False) -> Callable[["Ssa", "Ssa | Scalar"], "Ssa"]:
    return lambda x, y: x.like(y).op(op, x) if reflected else x.op(op, x.like(y))


def _comparison(direction: str) -> Callable[["Ssa", "Ssa | Scalar"], "Ssa"]:
    text = f"#stablehlo<comparison_direction {direction}>"
    return lambda x, y: x.op("compare", x.like(y), dtype=bool_, comparison_direction=text)


class Ssa(AbstractTensorHandle):
    """A value in the text, with the operations of `formulas.values.Value`."""

    __slots__ = ("code", "dtype", "name", "shape", "weak")

    shape: FixedShape

    def __init__(self, code: Code, name: str, like: HasSpec) -> None:
        self.code, self.name = code, name
        self.shape, self.dtype, self.weak = fixed_shape(like.shape), like.dtype, like.weak

    def op(
        self,
        op: str,
        *others: "Ssa",
        shape: Sequence[int] | None = None,
        dtype: DType | None = None,
        regions: Sequence[str] = (),
        **attributes: str,
    ) -> "Ssa":
        """Write an op on this value and others. Its result has this one's type, unless told."""
        result = TensorType(
            self.shape if shape is None else shape, self.dtype if dtype is None else dtype
        )
        return self.code.write_op(op, [self, *others], [result], regions, **attributes)[0]

    def like(self, value: "Ssa | Scalar") -> "Ssa":
        """A number as a constant of this value's type. Another value stays as it is."""
        return value if isinstance(value, Ssa) else self.code.full(self.shape, value, self.dtype)

    def to(self, dtype: DType) -> "Ssa":
        """Converted to a dtype that can hold it, or to a narrower integer."""
        if dtype == self.dtype:
            return self
        if dtype.kind == "c" and self.dtype.kind != "c":
            real = self.to(np.finfo(dtype).dtype)
            return real.op("complex", real.like(0), dtype=dtype)
        return self.differs(0) if dtype == bool_ else self.op("convert", dtype=dtype)

    def bitcast(self, dtype: DType) -> "Ssa":
        """The same bits in another dtype."""
        return self.op("bitcast_convert", dtype=dtype)

    def reshape(self, shape: Sequence[int]) -> "Ssa":
        """The same elements in another shape."""
        return self if tuple(shape) == self.shape else self.op("reshape", shape=shape)

    def broadcast(self, shape: FixedShape) -> "Ssa":
        """Repeated to fill a shape, by NumPy's rules."""
        if shape == self.shape:
            return self
        axes = integers(range(len(shape) - len(self.shape), len(shape)))
        return self.op("broadcast_in_dim", shape=shape, broadcast_dimensions=axes)

    def transpose(self, axes: Sequence[int]) -> "Ssa":
        """With its axes in this order."""
        if list(axes) == sorted(axes):
            return self
        return self.op("transpose", shape=[self.shape[i] for i in axes], permutation=integers(axes))

    def swap(self, axis: int, other: int) -> "Ssa":
        """With two axes exchanged."""
        order = list(range(len(self.shape)))
        order[axis], order[other] = order[other], order[axis]
        return self.transpose(order)

    def row(self, i: "Ssa") -> "Ssa":
        """`self[i]`, for a scalar `i`."""
        size = (1, *self.shape[1:])
        if 0 in size:
            return self.code.full(size[1:], 0, self.dtype)
        start = [i, *(i.like(0) for _ in size[1:])]
        return self.op("dynamic_slice", *start, shape=size, slice_sizes=integers(size)).reshape(
            size[1:]
        )

    def with_row(self, i: "Ssa", row: "Ssa") -> "Ssa":
        """A copy with `copy[i] = row`."""
        start = [i, *(i.like(0) for _ in row.shape)]
        return self.op("dynamic_update_slice", row.reshape((1, *row.shape)), *start)

    def combiner(self, combine: Callable[["Ssa", "Ssa"], "Ssa"]) -> str:
        """The text of a region that combines two of its elements."""
        return self.code.region([TensorType((), self.dtype)] * 2, lambda x, y: [combine(x, y)])

    def reduce(self, op: str, initial: Scalar, axes: Sequence[int]) -> "Ssa":
        """Reduced along these axes by a binary op."""
        if not axes:
            return self
        return self.op(
            "reduce",
            self.code.full((), initial, self.dtype),
            shape=[size for axis, size in enumerate(self.shape) if axis not in axes],
            regions=[self.combiner(lambda x, y: x.op(op, y))],
            dimensions=integers(sorted(axes)),
        )

    def any(self) -> "Ssa":
        """Whether any of these booleans is true."""
        return self.reduce("or", False, range(len(self.shape)))

    def select(self, if_true: "Ssa | Scalar", if_false: "Ssa | Scalar") -> "Ssa":
        """One of two values, by these booleans. One of them may be a Python number."""
        model = if_true if isinstance(if_true, Ssa) else if_false
        assert isinstance(model, Ssa)
        return self.op("select", model.like(if_true), model.like(if_false), dtype=model.dtype)

    def floor(self) -> "Ssa":
        """Floats, rounded down."""
        return self.op("floor")

    def fmod(self, other: "Ssa") -> "Ssa":
        """The remainder of floats, with the sign of these."""
        return self.op("remainder", other)

    def signed_bits(self) -> "Ssa":
        """The bits of floats, as signed integers."""
        return self.bitcast(np.dtype(f"i{self.dtype.itemsize}"))

    def copysign(self, other: "Ssa") -> "Ssa":
        """These floats with the signs of others."""
        limits = np.iinfo(f"i{self.dtype.itemsize}")
        bits = (self.signed_bits() & limits.max) | (other.signed_bits() & limits.min)
        return bits.bitcast(self.dtype)

    def __neg__(self) -> "Ssa":
        return self.op("negate")

    def __invert__(self) -> "Ssa":
        return self.op("not")

    def __abs__(self) -> "Ssa":
        return self if self.dtype.kind in "bu" else self.op("abs")

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shift_left"), _binary("shift_right_logical")
    shift_right_arithmetic = _binary("shift_right_arithmetic")
    __lt__, __le__ = _comparison("LT"), _comparison("LE")
    __gt__, __ge__ = _comparison("GT"), _comparison("GE")
    # `==` stays identity, as handles are kept in sets.
    equals, differs = _comparison("EQ"), _comparison("NE")


select = Ssa.select
