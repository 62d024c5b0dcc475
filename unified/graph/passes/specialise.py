"""Putting sizes in the place of a graph's symbols.

Shape rules let pass what they cannot decide for unknown sizes. Here each runs again, so sizes that
must agree are checked, and back ends see only graphs that are as sound as any other.
"""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from attrs import evolve

from unified.core import dims
from unified.core.dims import Bindings, Dim
from unified.core.errors import ShapeError, UnifiedError
from unified.core.spec import TensorSpec
from unified.graph.ir import Graph, Node, Value


@runtime_checkable
class HoldsSizes(Protocol):
    """An attribute with unknown sizes out of sight: a function, or Python that closes over them."""

    def _with_sizes(self, operands: Sequence[TensorSpec], bindings: Bindings) -> "HoldsSizes":
        """The same for these values of the symbols. `operands` are its node's, as recorded."""


def specialise(graph: Graph, bindings: Bindings) -> Graph:
    """The graph for these values of its symbols, which may be other unknown sizes."""
    if all(type(size) is Dim and size.name == name for name, size in bindings.items()):
        return graph
    try:
        return _graph(graph, bindings)
    except UnifiedError as error:
        sizes = ", ".join(f"{name} = {size}" for name, size in bindings.items())
        places = ", ".join(str(x.spec) for x in graph.parameters if dims.symbols_in(x.spec.shape))
        error.args = (f"{error.args[0]} (in {graph.name}, traced for {places}, with {sizes})",)
        raise


def _graph(graph: Graph, bindings: Bindings) -> Graph:
    renamed = {value: Value(_spec(value.spec, bindings)) for value in graph.parameters}
    nodes = []
    for node in graph.nodes:
        inputs = tuple([renamed.get(value, value) for value in node.inputs])
        try:
            sized = _node(node, inputs, bindings)
        except UnifiedError as error:
            if not node.op.unroll:
                error.origin = node.origin or error.origin
            raise
        if sized.op_type == "Size" and type(sized.attrs["size"]) is int:
            renamed[node.outputs[0]] = Value.of(sized.attrs["size"])
        else:
            nodes.append(sized)
            renamed.update(zip(node.outputs, sized.outputs, strict=True))
    parameters, outputs = (
        [renamed.get(value, value) for value in values]
        for values in (graph.parameters, graph.outputs)
    )
    return evolve(graph, parameters=parameters, nodes=nodes, outputs=outputs)


def _node(node: Node, inputs: tuple[Value, ...], bindings: Bindings) -> Node:
    operands = [value.spec for value in node.inputs]
    attrs = {name: _attribute(value, operands, bindings) for name, value in node.attrs.items()}
    inferred = node.op.output_specs([value.spec for value in inputs], attrs)
    specs = [_spec(value.spec, bindings) for value in node.outputs]
    # Later nodes have the recorded sizes in their attributes, so those had better be right.
    if dims.differ([x.shape for x in inferred], [x.shape for x in specs]):
        raise ShapeError(
            f"{node.op_type} gives {', '.join(map(str, inferred))}, but for unknown sizes its "
            f"shape rule gave {', '.join(str(value.spec) for value in node.outputs)}"
        )
    return evolve(node, attrs=attrs, inputs=inputs, outputs=tuple(map(Value, specs)))


def _spec(spec: TensorSpec, bindings: Bindings) -> TensorSpec:
    return TensorSpec(dims.evaluate(spec.shape, bindings), spec.dtype, weak=spec.weak)


def _attribute(value: object, operands: Sequence[TensorSpec], bindings: Bindings) -> object:
    """An attribute, for these values of the symbols."""
    if type(value) is Dim:
        return value.evaluate(bindings)
    if isinstance(value, Graph):
        return _graph(value, bindings)
    if type(value) is tuple or type(value) is list:
        return type(value)([_attribute(item, operands, bindings) for item in value])
    return value._with_sizes(operands, bindings) if isinstance(value, HoldsSizes) else value
