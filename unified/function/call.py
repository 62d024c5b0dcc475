"""Splitting a call's arguments into tensors to trace, and the rest, which key the cache."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from unified.core import dims, tree
from unified.core.dtypes import SCALAR_DTYPES, SUPPORTED, DType
from unified.core.errors import ArgumentError
from unified.core.handles import ArrayHandle, Handle
from unified.core.marks import MARKED, put_mark
from unified.core.spec import Shape, TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import boxes, mark_scalars
from unified.core.tensor.inputs import literal, to_array
from unified.core.tensor.labels import Labelled, labels_of
from unified.core.tensor.tables import is_table
from unified.core.tensor.variable import Variable
from unified.core.tree import Exact, Identity
from unified.core.warnings import LostWriteWarning, warn
from unified.function.labels import TracedLabels
from unified.function.tables import Layout, TableTensor
from unified.graph.sizes import name_unknowns, symbols_in_use
from unified.state.places import Contents, all_hold


class Parameter(NamedTuple):
    """A leaf that becomes the graph's next parameter. A tuple, as every call hashes it."""

    shape: Shape
    dtype: DType
    weak: bool = False
    is_variable: bool = False
    #: Whether it is a number of NumPy's, which `+=` rebinds, and no array without axes.
    is_scalar: bool = False
    #: For a series or a data frame, its columns.
    layout: Layout | None = None
    #: If it comes from pandas: for each axis, whether that has labels.
    labelled: tuple[bool, ...] = ()

    @property
    def spec(self) -> TensorSpec:
        """The spec of that parameter."""
        return TensorSpec(self.shape, self.dtype, weak=self.weak)

    def __str__(self) -> str:
        kind = "variable " if self.is_variable else "scalar " if self.is_scalar else ""
        kind = f"{self.layout} " if self.layout else "labelled " if self.labelled else kind
        return f"{kind}{self.spec}"


class Alias(NamedTuple):
    """A leaf that is the same tensor as an earlier one."""

    position: int

    def __str__(self) -> str:
        return "a tensor that is also reached another way"


class Captured(Identity):
    """A leaf that the function also closes over, and that is therefore passed on as it is."""

    __slots__ = ()
    __match_args__ = ("value",)

    def __str__(self) -> str:
        return "a tensor that is also reached another way"


class Static(Exact):
    """A leaf whose value is fixed in the trace."""

    __slots__ = ()
    __match_args__ = ("value",)


#: What a trace makes of one leaf of the arguments.
Role: TypeAlias = Parameter | Alias | Captured | Static


class Call:
    """The arguments of one call, taken apart."""

    __slots__ = (
        "changed_arguments",
        "declared",
        "inputs",
        "key",
        "labels",
        "leaves",
        "marks",
        "roles",
        "structure",
    )

    def __init__(
        self, args: tuple[object, ...], kwargs: dict[str, object], by_capture: Container[int] = ()
    ):
        """Tensors whose ids are in `by_capture` go in as they are, and the trace captures them."""
        self.leaves, self.structure = tree.flatten((args, kwargs) if kwargs else (args,))
        #: One tensor, array, Python scalar or spec for each parameter.
        self.inputs: list[Any] = []
        self.roles: list[Role] = []
        #: The leaves whose shapes the user wrote, so that any symbols in them are the user's.
        self.declared: Container[int] = ()
        #: Once it has been invoked: the arguments whose containers the function changed.
        self.changed_arguments: Sequence[int | str] = ()
        #: By position, the marks of the inputs that come from pandas.
        self.marks: dict[int, Labelled] = {}
        #: Once it has been traced: what the function does with those.
        self.labels: TracedLabels | None = None
        inputs, roles = self.inputs, self.roles
        positions: dict[int, int] = {}
        for leaf in self.leaves:
            kind = type(leaf)
            if kind is Tensor or isinstance(leaf, Tensor):
                identity = id(leaf)
                if identity in positions:
                    roles.append(Alias(positions[identity]))
                elif identity in by_capture:
                    roles.append(Captured(leaf))
                else:
                    positions[identity] = len(inputs)
                    handle = leaf._handle
                    is_variable = kind is not Tensor and isinstance(leaf, Variable)
                    shape, weak = handle.shape, handle.weak
                    is_scalar = not (shape or weak or leaf._is_array)
                    roles.append(Parameter(shape, handle.dtype, weak, is_variable, is_scalar))
                    if kind is not Tensor and isinstance(leaf, TableTensor):
                        roles[-1] = self._from_pandas(handle, leaf._layout, labels_of(handle))
                    elif MARKED and not is_variable and (mark := labels_of(handle)):
                        roles[-1] = self._from_pandas(handle, None, mark)
                    inputs.append(leaf)
            elif kind is float or kind is complex:
                roles.append(Parameter((), SCALAR_DTYPES[kind], weak=True))
                inputs.append(leaf)
            elif kind is TensorSpec:
                roles.append(Parameter(leaf.shape, leaf.dtype, leaf.weak))
                inputs.append(leaf)
            elif kind is not np.ndarray and is_table(leaf):
                array = to_array(leaf)
                layout, mark = Layout.of(leaf, array), Labelled.of(leaf, array)
                roles.append(self._from_pandas(ArrayHandle(array), layout, mark))
                inputs.append(array)
            elif hasattr(kind, "__array__") and not isinstance(leaf, str):
                plain = kind is np.ndarray and leaf.dtype in SUPPORTED
                array = leaf if plain else to_array(leaf)
                roles.append(
                    Parameter(array.shape, array.dtype, is_scalar=isinstance(leaf, np.generic))
                )
                inputs.append(array)
            else:
                roles.append(leaf if kind is Static else Static(leaf))
        self.key = (self.structure, *roles)

    def _from_pandas(self, value: Handle, layout: Layout | None, mark: Labelled | None) -> Role:
        """The role of the next input. Its labels are no part of that, so new ones need no trace."""
        if mark is not None:
            self.marks[len(self.inputs)] = mark
        labelled = tuple(labels is not None for labels in mark.axes) if mark else ()
        return Parameter(value.shape, value.dtype, layout=layout, labelled=labelled)

    def declare(self, shapes: Iterable[Shape]) -> None:
        """Make this stand for every call of an input signature, which has these shapes."""
        self.declared = [i for i, leaf in enumerate(self.leaves) if type(leaf) is not Static]
        for i, shape in zip(self.declared, shapes, strict=True):
            if isinstance(role := self.roles[i], Parameter):
                self.roles[i] = role._replace(shape=shape)
        self.key = (self.structure, *self.roles)

    def specs(self) -> list[TensorSpec]:
        """The spec of each parameter, with a symbol for each None."""
        # The function may close over a size of a trace around it, so its own need other names.
        taken, specs = symbols_in_use(), []
        primes = "'" * (1 + max((name.count("'") for name in taken), default=0))
        renamed = {name: dims.symbol(name + primes) for name in taken}
        for i, role in enumerate(self.roles):
            if isinstance(role, Parameter):
                shape = role.shape
                if i in self.declared or type(self.leaves[i]) is TensorSpec:
                    shape = name_unknowns(dims.evaluate(shape, renamed), taken)
                specs.append(TensorSpec(shape, role.dtype, weak=role.weak))
        return specs

    def tensors(self) -> list[Tensor]:
        """The inputs as tensors."""
        if any(isinstance(x, TensorSpec) for x in self.inputs):
            raise ArgumentError("a TensorSpec has no value to call with; pass it to .trace(...)")
        tensors = []
        for position, (x, role) in enumerate(zip(self.inputs, self._parameters(), strict=True)):
            if not isinstance(x, Tensor):
                (x,) = mark_scalars([Tensor(literal(x))], [role.is_scalar])
                if role.layout is not None:
                    put_mark(x._handle, self.marks[position])
                    x = role.layout.box(x)
            tensors.append(x)
        return tensors

    def _parameters(self) -> list[Parameter]:
        return [role for role in self.roles if isinstance(role, Parameter)]

    def arguments(self) -> tree.Tree:
        """The arguments, in their containers."""
        return tree.unflatten(self.structure, self.leaves)

    def make_boxes(self, handles: list[Handle]) -> list[Tensor]:
        """A new box for each parameter, which is a variable if the argument was one."""
        parameters = self._parameters()
        made = mark_scalars(boxes(handles), [parameter.is_scalar for parameter in parameters])
        self.labels = TracedLabels()
        for position, (box, parameter) in enumerate(zip(made, parameters, strict=True)):
            if parameter.labelled:
                self.labels.mark_parameter(box._handle, position, parameter.labelled)
            if parameter.layout is not None:
                made[position] = parameter.layout.box(box)
            if parameter.is_variable:
                box.__class__ = Variable
        return made

    def invoke(self, function: Callable[..., object], tensors: Sequence[Tensor]) -> object:
        """Call `function` with these arguments, but with `tensors` for the inputs."""
        remaining = iter(tensors)

        def leaf_for(role: Role) -> object:
            match role:
                case Parameter():
                    return next(remaining)
                case Alias(position):
                    return tensors[position]
                case Captured(value) | Static(value):
                    return value

        args, *kwargs = tree.unflatten(self.structure, map(leaf_for, self.roles))
        keywords = kwargs[0] if kwargs else {}
        given = [(place, x, tree.flatten(x)) for place, x in (*enumerate(args), *keywords.items())]
        arrays = [Contents(x, "an argument") for x in self.inputs if type(x) is np.ndarray]
        result = function(*args, **keywords)
        if not all_hold(arrays):
            warn(
                "this function is passed a NumPy array, and changes it under another name. The "
                "argument is a copy, which misses that write. Use one name for it, or a tensor",
                LostWriteWarning,
            )
        if self.labels is not None:
            self.labels.note_result(result)
        self.changed_arguments = [
            place for place, x, flat in given if not tree.is_unchanged(x, flat)
        ]
        return result
