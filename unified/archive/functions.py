"""Tensors and graph functions as JSON, and the function that loading gives.

Tensors are listed once and referred to by number, so that those that were one box are one again.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from unified.archive import records
from unified.archive.document import Json, JsonObject, item_at
from unified.archive.graphs import read_graph, within, write_graph
from unified.archive.values import Reader, Writer, refuse
from unified.core import tree
from unified.core.attributes import expect, expect_type
from unified.core.errors import FileFormatError
from unified.core.handles import ArrayHandle
from unified.core.origin import Origin, user_line
from unified.core.process.lazy import load_everything
from unified.core.scope import OUTERMOST
from unified.core.spec import TensorSpec, spec_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import box
from unified.core.tensor.variable import Variable
from unified.function.call import Alias, Call, Captured, Parameter, Role, Static
from unified.function.signature import Parameters
from unified.function.traced import TracedFunction
from unified.graph.capture import Trace
from unified.graph.context import GraphContext, create_tracing_context
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph
from unified.graph.replay import replay
from unified.ops.random.generator import Generator
from unified.ops.streams.state import LANE, State

_CLASSES: dict[str, type[Tensor]] = {"stream": State, "variable": Variable, "tensor": Tensor}
#: Stands in the place of each leaf of some containers.
_LEAF = object()


class _SavedParameters(Parameters):
    def __init__(self, paths: list[str]) -> None:
        super().__init__(lambda *args, **kwargs: None, (), None)
        self._paths = paths

    def paths(self, call: Call) -> list[str]:
        return self._paths


class LoadedFunction(TracedFunction):
    """A traced function from a file. It takes and gives the containers that it did when saved."""

    #: If its arguments hold records: some arguments, whose classes a call's are changed to.
    _like: tree.Tree = None

    @property
    def captured(self) -> tuple[Tensor, ...]:
        """The tensors that it reads on every call, in the order in which it first reads them."""
        return tuple(x for x in self._trace.captured if x is not LANE)

    @property
    def variables(self) -> tuple[Tensor, ...]:
        """Those of `captured` that were made as a `Variable`."""
        return tuple(x for x in self.captured if type(x) is Variable)

    def __call__(self, *args: tree.Tree, **kwargs: tree.Tree) -> tree.Tree:
        """Run on arguments like those that it was traced with."""
        # So that a gradient comes back in the classes of the parameters that were passed.
        examples = {} if self._like is None else records.examples_in((args, kwargs))
        args, kwargs = self._recast(args, kwargs)
        return records.in_classes_of(super().__call__(*args, **kwargs), examples)

    def run(
        self,
        *args: tree.Tree,
        fetches: tree.Tree = None,
        feeds: tree.Tree = None,
        **kwargs: tree.Tree,
    ) -> tree.Tree:
        """See `GraphFunction.run`."""
        args, kwargs = self._recast(args, kwargs)
        return super().run(*args, fetches=fetches, feeds=feeds, **kwargs)

    def _recast(self, *given: tree.Tree) -> tree.Tree:
        return given if self._like is None else records.recast(given, self._like)


class Saver:
    """Writes containers of plain data, tensors, generators and graph functions."""

    def __init__(self) -> None:
        self.writer = Writer()
        self.tensors: list[Json] = []
        self._numbers: dict[int, tuple[int, Tensor]] = {}

    def value(self, value: tree.Tree) -> Json:
        """Anything that `un.save` takes, as JSON."""
        return self.writer.value(value, self._leaf)

    def _leaf(self, value: object) -> Json:
        if isinstance(value, Tensor):
            return ["tensor", self._tensor(value)]
        if isinstance(value, Generator):
            return ["generator", self._tensor(value._state)]
        if isinstance(value, GraphFunction):
            return ["function", self._function(value)]
        if callable(value):
            raise FileFormatError(
                f"a file holds no code, such as {getattr(value, '__name__', 'this function')}; "
                "leave it out, or save un.function(f).trace(*args) in place of f"
            )
        return refuse(value)

    def _tensor(self, tensor: Tensor) -> int:
        if id(tensor) not in self._numbers:
            self._numbers[id(tensor)] = len(self.tensors), tensor
            if tensor is LANE:
                self.tensors.append(["lane"])
            else:
                kind = next(name for name, each in _CLASSES.items() if isinstance(tensor, each))
                value = tensor.item() if tensor._handle.weak else tensor.numpy()
                self.tensors.append([kind, self.writer.constant(value)])
        return self._numbers[id(tensor)][0]

    def _structure(self, structure: tree.Structure) -> Json:
        def leaf(value: object) -> Json:
            if isinstance(value, Generator):
                return ["generator"]
            return ["leaf"] if value is _LEAF else refuse(value)

        return self.writer.value(tree.unflatten(structure, itertools.repeat(_LEAF)), leaf)

    def _function(self, function: GraphFunction) -> Json:
        data: JsonObject = {"graph": write_graph(self.writer, function.graph)}
        if not isinstance(function, TracedFunction):
            return data
        trace, leaves = function._trace, zip(function._paths, function._roles, strict=True)
        _check_state(function.graph, trace.captured, trace.result_count, trace.written)
        return data | {
            "arguments": self._structure(function._structure),
            "leaves": [[path, *self._argument(path, role)] for path, role in leaves],
            "captured": [self._tensor(tensor) for tensor in trace.captured],
            "written": list(trace.written),
            "result": self._structure(trace.structure),
        }

    def _argument(self, path: str, role: Role) -> list[Json]:
        match role:
            case Parameter():
                return ["variable" if role.is_variable else "tensor"]
            case Alias(position):
                return ["repeat", position]
            case Captured(tensor):
                return ["captured", self._tensor(tensor)]
            case Static(value):
                with within(f"the argument {path} (to leave it out, close over it before tracing)"):
                    return ["static", self.writer.value(value)]


class Loader:
    """The inverse of `Saver`."""

    def __init__(self, reader: Reader, tensors: object, implementation: str) -> None:
        self._reader, self._implementation = reader, implementation
        self._tensors = [self._new_tensor(entry) for entry in expect_type(tensors, list)]
        self._origin = user_line() or Origin("<loaded>", 0)

    def value(self, data: object) -> tree.Tree:
        """What was given to `un.save`."""
        others: dict[str, Callable[..., object]] = {
            "tensor": self._tensor,
            "generator": lambda number: _generator(self._tensor(number)),
            "function": self._function,
        }
        return self._reader.value(data, others)

    def _new_tensor(self, entry: object) -> Tensor:
        if entry == ["lane"]:
            return LANE
        kind, value = expect_type(entry, list)
        tensor = box(ArrayHandle(self._reader.constant(value)), OUTERMOST)
        tensor.__class__ = _CLASSES[kind]
        return tensor

    def _tensor(self, number: object) -> Tensor:
        tensor = item_at(self._tensors, number)
        expect(tensor is not LANE, "the lane of a vmap is not a value")
        return tensor

    def _structure(self, data: object) -> tuple[int, tree.Structure]:
        others = {"leaf": lambda: _LEAF, "generator": lambda: _generator(_LEAF)}
        leaves, structure = tree.flatten(self._reader.value(data, others))
        expect(all(leaf is _LEAF for leaf in leaves), "a value stands in the place of a leaf")
        return len(leaves), structure

    def _compiled(self, graph: Graph) -> GraphFunction:
        context = create_tracing_context(graph.name, self._implementation)
        if isinstance(context, GraphContext):
            return GraphFunction(graph, self._implementation, context.compile)
        with context:
            specs = [value.spec for value in graph.parameters]
            handles = [context.add_parameter(x.dtype, x.shape, weak=x.weak) for x in specs]
            outputs = replay(graph, handles)
        return context.finalize(outputs)

    def _function(self, data: object) -> GraphFunction:
        load_everything()  # Its ops, and their rules, may be in parts that nothing has used yet.
        data = expect_type(data, dict)
        graph = read_graph(self._reader, self._origin, data["graph"])
        if data.keys() == {"graph"}:
            return self._compiled(graph)
        captured = [
            item_at(self._tensors, number) for number in expect_type(data["captured"], list)
        ]
        results, structure = self._structure(data["result"])
        written = expect_type(data["written"], list)
        _check_state(graph, captured, results, written)
        call = Call((), {})
        count, call.structure = self._structure(data["arguments"])
        specs = [value.spec for value in graph.parameters[: len(graph.parameters) - len(captured)]]
        call.roles = self._roles(expect_type(data["leaves"], list), specs)
        expect(count == len(call.roles), "its arguments have another number of leaves")
        function = LoadedFunction(
            Trace(self._compiled(graph), captured, written, structure),
            call,
            _SavedParameters([expect_type(leaf[0], str) for leaf in data["leaves"]]),
        )
        if self._reader.has_records:
            static = [x.value if isinstance(x, Static) else None for x in call.roles]
            args, *kwargs = tree.unflatten(call.structure, static)
            function._like = args, (kwargs[0] if kwargs else {})
        return function

    def _roles(self, leaves: list[Any], specs: Sequence[TensorSpec]) -> list[Role]:
        roles: list[Role] = []
        traced = 0
        for leaf in leaves:
            match expect_type(leaf, list)[1:]:
                case ["tensor" | "variable" as kind]:
                    spec, traced = item_at(specs, traced), traced + 1
                    roles.append(Parameter(spec.shape, spec.dtype, spec.weak, kind == "variable"))
                case ["repeat", position]:
                    roles.append(Alias(item_at(range(traced), position)))
                case ["captured", number]:
                    roles.append(Captured(self._tensor(number)))
                case ["static", value]:
                    roles.append(Static(self._reader.value(value)))
                case _:
                    raise FileFormatError(f"{leaf!r:.60} is not an argument")
        expect(traced == len(specs), "it has fewer arguments than its graph has parameters")
        return roles


def _generator(state: object) -> object:
    expect(state is _LEAF or isinstance(state, Tensor), "a generator has no state")
    return tree.container_of(Generator).join(None, [state])


def _check_state(
    graph: Graph, captured: Sequence[Tensor], results: int, written: Sequence[int]
) -> None:
    """Captured tensors go to compiled code unchecked, so they have to fit, now and once written."""
    first = len(graph.parameters) - len(captured)
    expect(first >= 0, "it captures more tensors than its graph has parameters")
    for tensor, parameter in zip(captured, graph.parameters[first:], strict=True):
        expect(spec_of(tensor._handle) == parameter.spec, "a captured tensor does not fit")
    expect(results + len(written) == len(graph.outputs), "its results do not fit its graph")
    for position, output in zip(written, graph.outputs[results:], strict=True):
        spec = item_at(graph.parameters, position).spec
        if position >= first:
            expect(captured[position - first] is not LANE, "it writes to the lane of a vmap")
            expect(spec == output.spec, f"it writes a {output.spec} value to a {spec} tensor")
