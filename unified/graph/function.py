"""`GraphFunction`: a recorded graph that can be called."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO

from unified.core import opdef, tree
from unified.core.attributes import Attribute
from unified.core.context import Failure, Frame, current_frame
from unified.core.devices import Device, ImmediateContext
from unified.core.dims import Bindings, symbols_in
from unified.core.errors import ArgumentError, TracingError
from unified.core.failures import failing
from unified.core.handles import Handle
from unified.core.implementations import FACTORIES
from unified.core.process.caches import Cache, cached_property
from unified.core.process.collector import collector_paused
from unified.core.process.metrics import compile_seconds, counters
from unified.core.process.progress import showing_progress
from unified.core.spec import Shape, TensorSpec
from unified.core.tensor.dispatch import TensorLike, boxes, execute
from unified.core.tensor.tensor import Tensor, library
from unified.core.wrapping import inspector, note_results
from unified.graph.conforming import conform
from unified.graph.executable import Executable
from unified.graph.fetching import cut, value_named
from unified.graph.ir import Graph
from unified.graph.passes.specialise import specialise
from unified.graph.replay import inline, replay
from unified.graph.sized import MOST_SPECIALISATIONS, SizedPrograms
from unified.graph.sizes import match_sizes

_MOST_DERIVED_FUNCTIONS = 16


class GraphFunction:
    """A recorded graph, and what an implementation makes of it.

    One from `un.function(f).trace(...)` takes and gives the containers that `f` does. One from
    `finalize` takes a value for each parameter, and gives a tuple of tensors. It is compiled when
    it first has to run; if it has unknown sizes, one program may serve many.
    """

    def __init__(self, graph: Graph, implementation: str, compile: Callable[[Graph], Executable]):
        #: The graph as it was recorded, before any pass.
        self.graph = graph
        #: The name under which `register_function` offers it.
        self.name = self.__name__ = graph.name
        #: The name of the tracing implementation that runs it, such as "native".
        self.implementation = implementation
        self._compile = compile
        #: What transforms have made of this function, such as its backward pass.
        self._derived: Cache[Any] = Cache(_MOST_DERIVED_FUNCTIONS)
        self._specialisations: Cache[GraphFunction] = Cache(MOST_SPECIALISATIONS)

    @cached_property
    def _executable(self) -> Executable:
        if self.graph.symbols:
            raise TracingError(
                f"{self.name} has the unknown size {min(self.graph.symbols)}, so there is no one "
                "program for it. A call gives a value to each size that is an axis of an argument; "
                "to see a program, trace with fixed sizes"
            )
        return self._compiled(self.graph)

    @cached_property
    def _sized(self) -> SizedPrograms:
        """What runs it, if it has unknown sizes."""
        return SizedPrograms(
            self.graph, lambda shapes: self._specialised(shapes)._executable, self._compiled
        )

    def _compiled(self, graph: Graph) -> Executable:
        start = time.perf_counter()
        with showing_progress(f"compiling {self.name}"), collector_paused():
            executable = self._compile(graph)
        counters.compilations += 1
        compile_seconds.add(time.perf_counter() - start)
        return executable

    @cached_property
    def _has_unknown_sizes(self) -> bool:
        return any(symbols_in(value.spec.shape) for value in self.graph.parameters)

    def _with_graph(self, graph: Graph) -> "GraphFunction":
        """The flat function of another graph, which is compiled as this one is."""
        return GraphFunction(graph, self.implementation, self._compile)

    def _with_sizes(self, operands: Sequence[TensorSpec], bindings: Bindings) -> "GraphFunction":
        """See `HoldsSizes`: a function is the attribute of a `Call`."""
        return self._with_graph(specialise(self.graph, bindings))

    def _specialised(self, shapes: Sequence[Shape]) -> "GraphFunction":
        """The flat function for arguments of these shapes, whose fixed sizes are known to fit."""
        key = tuple(shapes)
        if (function := self._specialisations.get(key)) is not None:
            return function
        names = [f"argument {i} of {self.name}" for i in range(len(key))]
        specs = self._specs()
        bindings = match_sizes(zip(names, key, [spec.shape for spec in specs], strict=True))
        function = self._with_sizes(specs, bindings)
        # Matching unknown sizes records checks in the trace around, so it has to happen each time.
        return function if symbols_in(key) else self._specialisations.put(key, function)

    @property
    def host_ops(self) -> frozenset[str]:
        """The op types that this function leaves to their NumPy kernels."""
        return self._executable.host_ops

    def source(self) -> str:
        """The program that runs: LLVM IR, StableHLO, or under "graph" a listing."""
        return self._executable.source()

    def _parameter_names(self) -> list[str]:
        """Those of its first parameters, as far as they are known."""
        return []

    def to_dot(self, *, fold: bool = True) -> str:
        """A drawing of the recorded graph, in Graphviz's DOT language.

        With `fold`, a large graph has one box for all the ops from one line of the program.
        """
        from unified.graph.display.drawing import to_dot

        return to_dot(self.graph, self._parameter_names(), fold=fold)

    def render(self, path: str | os.PathLike[str], *, fold: bool = True) -> None:
        """Write the drawing to a file, in the format that its suffix names, such as .svg."""
        from unified.graph.display.rendering import write_picture

        write_picture(self.to_dot(fold=fold), path)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from unified.graph.display.rendering import notebook_bundle

        return notebook_bundle(self.graph, self._parameter_names())

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write this function, with its constants and variables, to a file for `un.load`."""
        library.namespace.save(path, self)

    def run(
        self,
        *args: tree.Tree,
        fetches: tree.Tree = None,
        feeds: Mapping[str, TensorLike] | None = None,
        **kwargs: tree.Tree,
    ) -> tree.Tree:
        """The values that `un.named` gave the names in `fetches`, from only the nodes needed.

        `fetches` is a name or a container of names; None is the usual result. `feeds` gives values
        to use in the place of named ones. An argument that is not needed may be None, and all may
        be left out. With `fetches`, nothing is written back or printed.
        """
        feeds = feeds or {}
        if not isinstance(feeds, Mapping):
            raise ArgumentError(
                f"feeds is a dict from names to values, not a {type(feeds).__name__}"
            )
        graph, inputs = self.graph, self._inputs(args, kwargs, optional=True)
        names, structure = tree.flatten(fetches)
        fed = [value_named(name, graph) for name in feeds]
        if len(set(fed)) < len(fed):
            raise ArgumentError(
                f"two of {', '.join(map(repr, feeds))} name one value; feed it once"
            )
        pairs = zip(graph.parameters, inputs, strict=True)
        given = {value: x for value, x in pairs if x is not None and value not in fed}
        key = ("part", None if fetches is None else (*names,), (*feeds,), (*given,))
        cached = self._derived.get(key) if all(isinstance(x, str) for x in names) else None
        if cached is None:
            wanted = None if fetches is None else [value_named(name, graph) for name in names]
            part = cut(graph, [*given, *fed], wanted)
            if unbound := part.symbols - {str(n) for x in part.parameters for n in x.spec.shape}:
                raise ArgumentError(
                    f"the unknown size {min(unbound)} of {graph.name} cannot be told from what is "
                    "fed; pass the argument that has it too"
                )
            cached = self._with_graph(part)
            self._derived.put(key, cached)
        specs = [value.spec for value in cached.graph.parameters[len(given) :]]
        rows = zip(feeds.items(), specs, strict=True)
        values = [
            conform(value, spec, f"the value fed to {name!r}") for (name, value), spec in rows
        ]
        outputs = boxes(cached._run([x.handle for x in (*given.values(), *values)]))
        if fetches is None:
            return note_results(self._deliver(inputs, outputs))
        return note_results(tree.unflatten(structure, outputs))

    def __repr__(self) -> str:
        parameters = ", ".join(str(value.spec) for value in self.graph.parameters)
        return f"<{self.implementation} function {self.name}({parameters})>"

    def __call__(self, *args: tree.Tree) -> tree.Tree:
        """Run on tensors, arrays or scalars."""
        handles = [x.handle for x in self._conformed(args, self._specs())]
        return note_results(tuple(boxes(self._run(handles))))

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        """Run on handles, as an operation does."""
        return tuple(tensor.handle for tensor in self(*handles))

    def _inputs(self, args: Sequence[Any], kwargs: dict[str, Any], *, optional: bool) -> list[Any]:
        """A tensor for each parameter. If they are `optional`, None where it was left out."""
        if kwargs:
            raise ArgumentError(f"{self.name} takes its tensors by position")
        specs = self._specs()
        return self._conformed(args or [None] * len(specs), specs, optional=optional)

    def _deliver(self, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> Any:
        """What a call gives for these outputs of the graph."""
        return tuple(outputs)

    def _specs(self) -> list[TensorSpec]:
        return [value.spec for value in self.graph.parameters]

    def _conformed(
        self, args: Sequence[Any], specs: Sequence[TensorSpec], *, optional: bool = False
    ) -> list[Any]:
        if len(args) != len(specs):
            raise ArgumentError(f"{self.name} takes {len(specs)} tensor(s), but got {len(args)}")
        pairs = enumerate(zip(args, specs, strict=True))
        return [
            None if optional and arg is None else conform(arg, spec, f"argument {i} of {self.name}")
            for i, (arg, spec) in pairs
        ]

    def _run(self, handles: Sequence[Handle]) -> tuple[Handle, ...]:
        """Run under the current context, on handles that are known to fit."""
        frame, function = current_frame(), self
        if self._has_unknown_sizes and _only_runs_ops(frame):
            self._sized.prepare_for(handles)  # Sizes that do not fit raise before anything runs.
        elif self._has_unknown_sizes:
            function = self._specialised([x.shape for x in handles])
        if listener := inspector(frame):
            listener.ran_op_by_op()
        # The backward pass of a call runs it again, which must not take more items from a queue.
        if frame.tracing or listener or (frame.watchers and not self.graph.repeatable):
            return inline(function.graph, handles)
        if frame.failure and function.graph.follows_errstate:
            function = function._failing(frame.failure)
        return execute("Call", *handles, function=function)

    def _failing(self, failure: Failure) -> "GraphFunction":
        """The flat function whose failures do this, where they were left to the caller."""
        function: GraphFunction | None = self._derived.get(("failure", failure))
        if function is None:
            context: Any = FACTORIES["graph"](self.name)  # Its module imports this one.
            with context, failing(failure):
                given = [
                    context.add_parameter(x.dtype, x.shape, weak=x.weak) for x in self._specs()
                ]
                graph = context.finalize(replay(self.graph, given)).graph
            function = self._with_graph(graph)
            self._derived.put(("failure", failure), function)
        return function


def _only_runs_ops(frame: Frame) -> bool:
    """Whether ops just run in this process, so that nothing asks what a call is made of."""
    is_here = isinstance(frame.context, ImmediateContext) and not isinstance(frame.context, Device)
    return is_here and not (frame.watchers or frame.failure)


def _call(*values: Any, function: GraphFunction) -> Sequence[Any]:
    if function._has_unknown_sizes:
        return function._sized.prepare_for(values)(*values)
    return function._executable.run(*values)


def _infer_call(*specs: TensorSpec, function: GraphFunction) -> list[TensorSpec]:
    if function._has_unknown_sizes:
        function = function._specialised([spec.shape for spec in specs])
    return [value.spec for value in function.graph.outputs]


opdef.define(
    "Call",
    _call,
    _infer_call,
    arity=None,
    attributes={"function": Attribute()},
    several_outputs=True,
    unroll=lambda *operands, function: boxes(replay(function.graph, [x.handle for x in operands])),
    reusable=False,
)
