"""The graph function that `un.function(f).trace(...)` gives."""

from collections.abc import Sequence
from typing import Any

from unified.core import tree
from unified.core.errors import ArgumentError
from unified.core.handles import Handle
from unified.core.tensor import Tensor
from unified.core.tree import exact_key
from unified.core.wrapping import note_results
from unified.function.call import Alias, Call, Captured, Parameter, Static
from unified.function.signature import Parameters
from unified.graph.capture import Trace
from unified.graph.conforming import conform
from unified.graph.executable import Executable
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph
from unified.graph.sizes import match_sizes


def _no_longer_aliased(name: str) -> ArgumentError:
    return ArgumentError(
        f"{name} was traced as the same tensor as another argument or a captured one; "
        "trace with a TensorSpec, or a copy, to keep them apart"
    )


class TracedFunction(GraphFunction):
    """One trace of a Python function. It takes and gives the same containers as the function."""

    def __init__(self, trace: Trace, call: Call, parameters: Parameters) -> None:
        flat = trace.function

        def shared(graph: Graph) -> Executable:
            return flat._executable if graph is flat.graph else flat._compile(graph)

        super().__init__(flat.graph, flat.implementation, shared)
        self._trace, self._specialisations = trace, flat._specialisations
        if flat._has_unknown_sizes:
            vars(self)["_sized"] = flat._sized
        self._structure, self._roles = call.structure, call.roles
        self._paths = parameters.paths(call)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run on arguments like those that it was traced with."""
        inputs = self._inputs(args, kwargs, optional=False)
        return note_results(self._trace.call(inputs[: len(inputs) - len(self._trace.captured)]))

    def _parameter_names(self) -> list[str]:
        pairs = zip(self._paths, self._roles, strict=True)
        arguments = [path for path, role in pairs if isinstance(role, Parameter)]
        return [*arguments, *(f"captured {i}" for i in range(len(self._trace.captured)))]

    def _deliver(self, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> Any:
        return self._trace.deliver(inputs, outputs)

    def _inputs(self, args: Sequence[Any], kwargs: dict[str, Any], *, optional: bool) -> list[Any]:
        given = (args, kwargs) if kwargs else (args,) if args or not optional else None
        try:
            leaves = tree.flatten_prefix(
                self._structure, given, "", lambda x: optional and x is None
            )
        except ArgumentError:
            raise ArgumentError(
                f"{self.name} was traced with the arguments ({', '.join(self._paths)}); "
                "call it with the same containers, by position or keyword as then"
            ) from None
        inputs: list[Any] = []
        shapes = []
        for leaf, role, path in zip(leaves, self._roles, self._paths, strict=True):
            name = f"argument {path} of {self.name}"
            is_left_out = optional and leaf is None
            match role:
                case Parameter() if is_left_out:
                    inputs.append(None)
                case _ if is_left_out:
                    pass
                case Parameter():
                    inputs.append(conform(leaf, role.spec, name))
                    shapes.append((name, inputs[-1].shape, role.shape))
                case Static(value) if exact_key(leaf) != exact_key(value):
                    raise ArgumentError(f"{name} was fixed at {role!r} by tracing, but is {leaf!r}")
                case Alias(position) if leaf is not inputs[position]:
                    raise _no_longer_aliased(name)
                case Captured(value) if leaf is not value:
                    raise _no_longer_aliased(name)
        if self._has_unknown_sizes:
            match_sizes(shapes)  # Here its errors can call the arguments by their names.
        self._refuse_new_aliases(inputs)
        return [*inputs, *self._trace.captured]

    def _refuse_new_aliases(self, inputs: list[Tensor]) -> None:
        identities = [object() if x is None else id(x) for x in (*inputs, *self._trace.captured)]
        if any(identities.count(identities[position]) > 1 for position in self._trace.written):
            raise ArgumentError(
                f"{self.name} writes to a tensor that this call passes twice, or that it also "
                "captures; trace it with these very arguments"
            )

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        """Run on one handle for each traced leaf, and give one for each leaf of the result."""
        specs = self._specs()[: len(self.graph.parameters) - len(self._trace.captured)]
        result = self._trace.call(self._conformed(handles, specs))
        return tuple(tensor.handle for tensor in tree.leaves(result))
