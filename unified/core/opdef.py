"""What an op is, and the registry of ops."""

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import field, frozen
from numpy.typing import ArrayLike

from unified.core.attributes import REQUIRED, Attribute
from unified.core.dtypes import DType
from unified.core.errors import (
    ArgumentError,
    FileFormatError,
    RegistrationError,
    UnifiedError,
    UnknownNameError,
)
from unified.core.handles import Array
from unified.core.process.lazy import load_everything
from unified.core.spec import TensorSpec

Attrs: TypeAlias = Mapping[str, Any]


class Kind(enum.Enum):
    """How an op's output elements depend on its input elements."""

    #: Each on the elements at the same place, after broadcasting.
    ELEMENTWISE = enum.auto()
    #: Each on one slice along the attribute `axis`; there is also an attribute `keepdims`.
    REDUCTION = enum.auto()
    #: Each is a sum of floating input elements, or zero: reshapes, slices, joins, scatters.
    MOVEMENT = enum.auto()
    OTHER = enum.auto()


#: Some elements: an array, which may be a view, and a NumPy index into that.
Elements: TypeAlias = tuple[Array, tuple[Any, ...]]


@frozen
class Update:
    """How to run in place an op `(x, values, *indices)` that changes only part of `x`."""

    #: From `(x, *indices)`, the elements that may change.
    locate: Callable[..., Elements]
    #: Takes what the kernel does, and changes `x` into its result.
    write: Callable[..., None]

    def on_copy(self, x: ArrayLike, *operands: object, **attrs: object) -> Array:
        """The op's kernel."""
        self.write(result := np.array(x), *operands, **attrs)
        return result


@frozen(eq=False, repr=False)
class OpDef:
    """Everything about one op but its derivative.

    Each callable takes the operands (as arrays, specs or tensors), then the attributes by name.
    """

    name: str
    #: Computes the op in NumPy. This defines its meaning.
    kernel: Callable[..., Any]
    #: Gives the output's spec, or raises if the operands do not fit.
    infer: Callable[..., Any]
    #: The number of operands; None for any number.
    arity: int | None = 1
    #: Each attribute's check and default. None for a user's op, which takes any.
    attributes: Mapping[str, Attribute] | None = field(factory=dict)
    #: Whether it can take operands of these specs, where `infer` trusts its callers about that.
    #: Like an attribute's check, this is asked only on saving and loading.
    accepts: Callable[..., bool] | None = None
    kind: Kind = Kind.OTHER
    #: Whether it is linear in its floating operands, taken together.
    linear: bool = False
    #: Whether some elements of a floating operand may not reach the output at all.
    selects: bool = False
    #: Whether it exists for derivatives' sake alone: its kernel returns operands untouched.
    transparent: bool = False
    #: Whether its kernel gives a view of its one operand where it can, with no element twice.
    gives_view: bool = False
    #: For an op that gives its first operand with some elements changed.
    update: Update | None = None
    #: For an op with subgraphs: its kernel, but for a list of the operands, which it empties. Then
    #: an array that the caller needs no more can be changed in place.
    consume: Callable[..., Any] | None = None
    #: Whether `kernel` and `infer` give a sequence.
    several_outputs: bool = False
    #: Whether running it matters beyond its outputs. It is never folded, merged or dropped.
    stateful: bool = False
    #: Whether running it again gives the same outputs, as a backward pass may need.
    repeatable: bool = True
    #: Whether it is left out where code runs again for its derivative, as a print is.
    runs_once: bool = False
    #: Whether some values of these specs make it raise. If so it is never dropped.
    can_raise: Callable[..., bool] | None = None
    #: For elementwise ops: the dtype to which each operand is converted first.
    operand_dtypes: Callable[..., Sequence[DType]] | None = None
    #: The ufunc of `scipy.special` that it is, and which of its results. Native code calls its C.
    scipy_function: tuple[str, int] | None = None
    #: The same computation in simpler ops, for back ends that do not know this one.
    decompose: Callable[..., Any] | None = None
    #: Whether such a back end is to put its subgraph `body` in its place, as that stands.
    is_inlined: bool = False
    #: What replaying it calls in its place: for an op with subgraphs, Python that runs them.
    unroll: Callable[..., Any] | None = None
    #: For an op with subgraphs: from a node and the values that are needed, a leaner node.
    prune: Callable[..., Any] | None = None
    #: Whether operations may be kept for reuse, looked up by their attributes' equality.
    reusable: bool = True

    def __repr__(self) -> str:
        return f"OpDef({self.name!r})"

    @property
    def is_users(self) -> bool:
        """Whether it comes from `define_op`."""
        return self.attributes is None

    @property
    def defaults(self) -> Attrs | None:
        """Each attribute's default, or `REQUIRED`. None for a user's op."""
        if self.attributes is None:
            return None
        return {name: attribute.default for name, attribute in self.attributes.items()}

    def bind(self, given: Attrs) -> Attrs:
        """The given attributes, completed with the defaults. Raises for a wrong or missing name."""
        if self.attributes is None:
            return given
        if unknown := given.keys() - self.attributes.keys():
            known = ", ".join(self.attributes) or "none"
            raise ArgumentError(f"{self.name} has no attribute {min(unknown)!r}; it has: {known}")
        bound = {}
        for name, attribute in self.attributes.items():
            value = given.get(name, attribute.default)
            if value is REQUIRED:
                raise ArgumentError(f"{self.name} needs the attribute {name!r}")
            bound[name] = tuple(value) if type(value) is list else value
        return bound

    def check_for_file(self, specs: Sequence[TensorSpec], given: Attrs) -> Attrs:
        """A built-in op's attributes in their plain form, if a file may hold this use of it."""
        assert self.attributes is not None
        plain = {}
        for name, value in self.bind(given).items():
            if (check := self.attributes[name].check) is None:
                raise FileFormatError(f"its attribute {name!r} has no form in a file")
            try:
                plain[name] = check(value)
            except UnifiedError as error:
                raise FileFormatError(f"its attribute {name!r}: {error.args[0]}") from None
        if self.accepts is not None and not self.accepts(*specs, **plain):
            raise FileFormatError(f"it cannot take the operands {', '.join(map(str, specs))}")
        return plain

    def output_specs(self, specs: Sequence[TensorSpec], attrs: Attrs) -> tuple[TensorSpec, ...]:
        """The spec of each output, or an error if the operands do not fit."""
        if self.arity is not None and len(specs) != self.arity:
            raise ArgumentError(f"{self.name} takes {self.arity} operand(s), but got {len(specs)}")
        inferred = self.infer(*specs, **attrs)
        return tuple(inferred) if self.several_outputs else (inferred,)


#: The op types that docs/guide/extending.md promises, whose names no user's op can take.
_STABLE = frozenset(
    {"Add", "Sub", "Mul", "Div", "DivNoNan", "Neg", "Exp", "Sqrt", "Log1p", "AddN", "Relu"}
    | {"Identity", "IdentityN", "ZerosLike", "SparseSoftmaxCrossEntropyWithLogits"}
    | {"MatMul", "Sum", "BiasAdd", "CheckNumerics"}
)
_USERS = "user:"

OPS: dict[str, OpDef] = {}
#: Tables by op type, such as those of rules, whose entries mean nothing once an op is redefined.
TABLES: list[dict[str, Any]] = [OPS]


def define(name: str, kernel: Callable[..., Any], infer: Callable[..., Any], **traits: Any) -> None:
    """Register an op. `traits` are the other fields of `OpDef`."""
    if name in OPS:
        raise RegistrationError(f"an op named {name!r} already exists; choose another name")
    OPS[name] = OpDef(name, kernel, infer, **traits)


def forget(op_type: str) -> None:
    """Remove a user's op, with its rules."""
    for table in TABLES:
        table.pop(op_type, None)


def adopt(op: OpDef) -> OpDef:
    """Register a user's op that was defined in another process, in place of any earlier one."""
    OPS[op.name] = op
    return op


def users_key(name: str) -> str:
    """The op type under which a user's op of this name is kept.

    It may share its name with an internal op, so that adding one of those breaks no program.
    """
    load_everything()
    if name in _STABLE:
        raise RegistrationError(f"an op named {name!r} already exists; choose another name")
    return _USERS + name if name in OPS and not OPS[name].is_users else name


def resolved(name: str) -> str:
    """The op type that a user means by this name: their own op, if they have one."""
    return _USERS + name if _USERS + name in OPS else name


def shown_name(op_type: str) -> str:
    """The name by which the user knows an op type."""
    return op_type.removeprefix(_USERS)


def find_op(name: str) -> OpDef:
    """The op of this name."""
    if name not in OPS:
        load_everything()
    if name in OPS:
        return OPS[name]
    import difflib

    close = difflib.get_close_matches(str(name), OPS, n=1)
    hint = f"did you mean {close[0]!r}?" if close else "no op or registered function has that name"
    raise UnknownNameError(f"unknown op {name!r}: {hint}")
