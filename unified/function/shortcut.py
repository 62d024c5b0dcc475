"""The quick way through a call that is like an earlier one, under the plain eager context.

Taking containers apart in general costs several times what a small compiled function does. So for
each trace we write one straight-line Python function that checks the arguments, runs the
executable and boxes its results. Nothing of the user's goes into its text.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from unified.core import tree
from unified.core.dims import is_unknown
from unified.core.handles import ArrayHandle
from unified.core.marks import MARKED
from unified.core.scope import OUTERMOST
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.function.call import Call, Parameter, Static
from unified.graph.capture import Trace
from unified.state.places import Binding, Place, all_hold

#: What a shortcut gives for a call that it does not fit.
MISS = object()
#: From `args` and `kwargs` to the result, or `MISS`.
Shortcut: TypeAlias = Callable[[tuple[object, ...], dict[str, Any]], tree.Tree]
# For more leaves than this, writing the function is a noticeable pause.
_FEW_LEAVES = 2000
# It is then put off until calls without it have taken about as long.
_RUNS_FOR_MANY_LEAVES = 30
# For so few tensors, that is quicker than making a set of their ids.
_MOST_COMPARED_IN_PAIRS = 12


def _keys(extra: Hashable) -> tuple[object, ...]:
    """The keys of a dict, from its structure."""
    return cast(tuple[tuple[object, ...], ...], extra)[0]


class _Writer:
    """The lines of the function, and the objects that they name."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.objects: dict[str, object] = {"MISS": MISS}
        self.open_shapes: list[str] = []
        self._names: dict[int, str] = {}
        self._locals = 0

    def name(self, value: object) -> str:
        if id(value) not in self._names:
            self.objects[self._names.setdefault(id(value), f"k{len(self.objects)}")] = value
        return self._names[id(value)]

    def local(self) -> str:
        self._locals += 1
        return f"v{self._locals}"

    def let(self, expression: str) -> str:
        self.lines.append(f"{(name := self.local())} = {expression}")
        return name

    def unpack(self, expression: str, count: int) -> list[str]:
        names = [self.local() for _ in range(count)]
        self.lines.append(f"[{', '.join(names)}] = {expression}")
        return names

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return MISS")

    def leaves(self, value: str, structure: tree.Structure) -> list[str]:
        """Check that a value has this structure, and name its leaves."""
        if structure is None:
            return [value]
        kind, extra, children = structure
        self.require(f"type({value}) is {self.name(kind)}")
        if kind is dict and all(type(key) is str for key in _keys(extra)):
            self.require(f"(*{value},) == {self.name(_keys(extra))}")
            self.require(f"{{*map(type, {value})}} <= {self.name({str})}")
            value = self.let(f"{value}.values()")
        elif kind not in (tuple, list):
            value, found = self.unpack(f"{self.name(tree.container_of(kind).split)}({value})", 2)
            self.require(f"{found} == {self.name(extra)}")
            value = self.let(f"[*{value}]")
        self.require(f"len({value}) == {len(children)}")
        pairs = zip(self.unpack(value, len(children)), children, strict=True)
        return [leaf for name, child in pairs for leaf in self.leaves(name, child)]

    def argument(self, name: str, like: Any, *, is_open: bool) -> str:
        """Check that a leaf is of the same kind as `like`, and give the executable's operand.

        If its shape `is_open`, that is noted instead of checked.
        """
        self.require(f"type({name}) is {self.name(type(like))}")
        if isinstance(like, float | complex):
            return name
        if isinstance(like, Tensor):
            view = self.let(f"{name}._view")
            is_current = f"{view}.log.latest < {view}.time and {view}.missed is None"
            self.require(f"{view} is None or ({is_current})")
            if not like.shape:
                self.require(f"{name}._is_array is {like._is_array}")
            like, name = like._handle, self.let(f"{name}._handle")
            at_hand = self.name(ArrayHandle)
            self.require(f"type({name}) is {at_hand} or isinstance({name}, {at_hand})")
            self.require(f"{name}.weak is {like.weak}")
        self.require(f"{name}.dtype is {self.name(like.dtype)}")
        if is_open:
            self.open_shapes.append(f"{name}.shape")
        else:
            self.require(f"{name}.shape == {self.name(like.shape)}")
        return name if isinstance(like, np.ndarray) else f"{name}.value"

    def boxed(self, value: str, spec: TensorSpec) -> str:
        new = self.name(object.__new__)
        handle, tensor = (self.let(f"{new}({self.name(kind)})") for kind in (ArrayHandle, Tensor))
        shape = f"{value}.shape" if is_unknown(*spec.shape) else self.name(spec.shape)
        self.lines += [
            f"{handle}.value = {value}; {handle}.token = None; {handle}.weak = {spec.weak}",
            f"{handle}.shape = {shape}; {handle}.dtype = {self.name(spec.dtype)}",
            f"{tensor}._handle = {handle}; {tensor}._scope = {self.name(OUTERMOST)}",
            f"{tensor}._log = None; {tensor}._view = None; {tensor}._is_array = True",
        ]
        return tensor

    def built(self, structure: tree.Structure, leaves: Iterator[str]) -> str:
        if structure is None:
            return next(leaves)
        kind, extra, children = structure
        items = "".join(f"{self.built(child, leaves)}, " for child in children)
        if kind in (tuple, list):
            return self.let(f"({items})" if kind is tuple else f"[{items}]")
        if kind is dict:
            return self.let(f"dict(zip({self.name(_keys(extra))}, [{items}]))")
        return self.let(f"{self.name(tree.container_of(kind).join)}({self.name(extra)}, [{items}])")


def _all_distinct(names: Sequence[str]) -> str:
    if len(names) > _MOST_COMPARED_IN_PAIRS:
        return f"len({{*map(id, [{', '.join(names)}])}}) == {len(names)}"
    return " and ".join(f"{one} is not {other}" for one, other in itertools.combinations(names, 2))


def runs_before_shortcut(traced: Trace, call: Call) -> int:
    """After how many runs writing a shortcut is likely to pay."""
    if len(call.leaves) + len(traced.graph.outputs) + len(traced.captured) > _FEW_LEAVES:
        return _RUNS_FOR_MANY_LEAVES
    # Most traces that run once never run again. One for unknown sizes is meant to.
    return 1 if traced.function._has_unknown_sizes else 2


def shortcut(traced: Trace, call: Call, guards: Sequence[Place]) -> Shortcut | None:
    """The quick way through calls like this one, if they can have one."""
    function, writer = traced.function, _Writer()
    sized = function._sized if function._has_unknown_sizes else None
    borrows = (sized or function._executable).borrows_arguments
    plain = (float, complex, np.ndarray) if borrows else (float, complex)
    open_parameters = set(sized.open_parameters if sized else ())
    if call.marks:
        return None
    inputs: list[str] = []
    operands: list[str] = []
    tensors = []
    assert call.structure is not None
    positional, *named = call.structure[2]
    names = writer.leaves("args", positional)
    if named:
        names += writer.leaves("kwargs", named[0])
    else:
        writer.require("not kwargs")
    for name, leaf, role in zip(names, call.leaves, call.roles, strict=True):
        if isinstance(role, Parameter) and (type(leaf) in plain or isinstance(leaf, Tensor)):
            if leaf is not call.inputs[len(inputs)]:
                return None
            inputs.append(name)
            operands.append(writer.argument(name, leaf, is_open=len(operands) in open_parameters))
            if isinstance(leaf, Tensor):
                tensors.append(name)
        elif isinstance(role, Static):
            exact = name if type(leaf) is Static else f"{writer.name(Static)}({name})"
            writer.require(f"type({name}) is {writer.name(type(leaf))}")
            writer.require(f"{exact} == {writer.name(role)}")
        else:
            return None
    if tensors:  # One that has labels from pandas has a trace of its own.
        marked, handles = writer.name(MARKED), ", ".join(f"id({x}._handle)" for x in tensors)
        writer.require(f"not {marked} or {marked}.keys().isdisjoint([{handles}])")
    for box in traced.captured:
        inputs.append(name := writer.name(box))
        operands.append(writer.argument(name, box, is_open=False))
        tensors.append(name)
    if len(tensors) > 1:  # A tensor that comes twice has a trace of its own.
        writer.require(_all_distinct(tensors))
    if bindings := [x for x in guards if isinstance(x, Binding)]:
        same = (f"{x.as_source(writer.name)} is {writer.name(x.expected)}" for x in bindings)
        writer.lines += [
            f"try: same = {' and '.join(same)}",
            "except (LookupError, ValueError): return MISS",
        ]
        writer.require(f"same or {writer.name(all_hold)}({writer.name(bindings)})")
    for guard in guards:
        if not isinstance(guard, Binding):
            writer.require(guard.holds_as_source(writer.name))

    if sized:
        shapes = writer.let(f"({', '.join(writer.open_shapes)},)")
        program = writer.let(f"{writer.name(sized.exact)}({shapes})")
        writer.require(f"{program} or ({program} := {writer.name(sized.ready)}({shapes}))")
    else:
        program = writer.name(function._executable.run)
    specs = [value.spec for value in traced.graph.outputs]
    values = writer.unpack(f"{program}({', '.join(operands)})", len(specs))
    outputs = list(map(writer.boxed, values, specs))
    if traced.written:
        result = f"{writer.name(traced.deliver)}([{', '.join(inputs)}], [{', '.join(outputs)}])"
    else:
        result = writer.built(traced.structure, iter(outputs))
    lines = "".join(f"    {line}\n" for line in [*writer.lines, f"return {result}"])
    namespace: dict[str, Any] = {**writer.objects, "__name__": __name__}
    exec(f"def run(args, kwargs):\n{lines}", namespace)
    run: Shortcut = namespace.pop("run")
    return run
