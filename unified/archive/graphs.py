"""Graphs as JSON. Values are numbered: the parameters, the constants, then each node's outputs.

A file states no spec but those of parameters and arrays. Every other comes from an op's shape rule.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import ModuleType

from unified.archive import customs, limits, solvers
from unified.archive.document import Json, JsonObject, item_at
from unified.archive.values import Reader, Writer, check_spec, read_spec, write_spec
from unified.core.attributes import ERRORS, expect, expect_type
from unified.core.errors import FileFormatError, UnifiedError, UnknownNameError
from unified.core.opdef import OPS, Attrs, OpDef, resolved, shown_name
from unified.core.origin import Origin
from unified.core.spec import TensorSpec
from unified.graph.ir import Graph, Node, Value

#: For the ops whose attributes hold Python functions: a module with `write` and `read`.
_SPECIAL: dict[str, ModuleType] = {"CustomGradient": customs, "Solver": solvers}


class MissingOpError(UnknownNameError):
    """The file is sound, but an op of the user's has not been defined."""


@contextmanager
def within(part: str) -> Iterator[None]:
    """Say in which part an error arose. Rules meet nonsense with errors of any class."""
    try:
        yield
    except (MissingOpError, MemoryError):
        raise
    except UnifiedError as error:
        raise FileFormatError(f"{part}: {error.args[0]}") from error.__cause__
    except Exception as error:
        raise FileFormatError(f"{part} is malformed ({error!r:.200})") from error


def _count_nodes(coder: Reader | Writer, nodes: int, depth: int) -> None:
    coder.nodes += nodes + 1
    expect(coder.nodes <= limits.MOST_NODES, f"it has over {limits.MOST_NODES} nodes")
    expect(depth <= limits.DEEPEST_GRAPHS, f"graphs are nested over {limits.DEEPEST_GRAPHS} deep")


def write_graph(writer: Writer, graph: Graph, depth: int = 0) -> Json:
    """A graph as JSON."""
    _count_nodes(writer, len(graph.nodes), depth)
    numbers = {value: i for i, value in enumerate(graph.parameters)}
    constants = [value for value in graph.constants if value not in numbers]
    values = [*graph.parameters, *constants, *(y for node in graph.nodes for y in node.outputs)]
    numbers = {value: i for i, value in enumerate(values)}
    nodes = []
    for node in graph.nodes:
        with within(f"the op {shown_name(node.op_type)}"):
            nodes.append(_write_node(writer, node, [numbers[x] for x in node.inputs], depth))
    return {
        "name": graph.name,
        "parameters": [write_spec(value.spec) for value in graph.parameters],
        "constants": [writer.constant(value.constant) for value in constants],
        "nodes": nodes,
        "outputs": [numbers[value] for value in graph.outputs],
    }


def _write_node(writer: Writer, node: Node, inputs: list[int], depth: int) -> Json:
    op, specs = node.op, [value.spec for value in node.inputs]
    subgraph = functools.partial(write_graph, writer, depth=depth + 1)

    def attribute(value: object) -> Json:
        if isinstance(value, Graph):
            return ["graph", subgraph(value)]
        if isinstance(value, type) and issubclass(value, Exception):
            return ["error", value.__name__]
        return writer.value(value)

    if op.is_users:
        attrs = {name: writer.value(value) for name, value in node.attrs.items()}
    elif op.name in _SPECIAL:
        attrs = _SPECIAL[op.name].write(node.attrs, specs, subgraph)
    else:
        plain = op.check_for_file(specs, node.attrs)
        attrs = {name: attribute(value) for name, value in plain.items()}
    for value in node.outputs:
        check_spec(value.spec)
    optional: JsonObject = {
        "attrs": attrs,
        "gradient_of": node.origin.gradient_of if node.origin else None,
    }
    kind = "user_op" if op.is_users else "op"
    data: JsonObject = {kind: shown_name(op.name), "in": inputs, "out": len(node.outputs)}
    return data | {key: value for key, value in optional.items() if value}


def read_graph(reader: Reader, origin: Origin, data: object, depth: int = 0) -> Graph:
    """The inverse of `write_graph`. `origin` is the line that its nodes' errors will name."""
    data = expect_type(data, dict)
    name = expect_type(data["name"], str)
    _count_nodes(reader, len(expect_type(data["nodes"], list)), depth)
    parameters = [Value(read_spec(spec)) for spec in expect_type(data["parameters"], list)]
    values = parameters + [
        Value.of(reader.constant(x)) for x in expect_type(data["constants"], list)
    ]
    nodes = []
    for entry in data["nodes"]:
        op = _op_of(expect_type(entry, dict))
        with within(f"the op {shown_name(op.name)}"):
            inputs = tuple([item_at(values, number) for number in expect_type(entry["in"], list)])
            specs = [value.spec for value in inputs]
            given = expect_type(entry.get("attrs", {}), dict)
            attrs = _read_attrs(reader, origin, op, given, specs, depth)
            outputs = tuple([Value(check_spec(spec)) for spec in op.output_specs(specs, attrs)])
            expect(len(outputs) == entry["out"], "it has another number of outputs than was saved")
        backward = expect_type(entry.get("gradient_of", ""), str) or None
        nodes.append(Node(op, attrs, inputs, outputs, origin._replace(gradient_of=backward)))
        values += outputs
    return Graph(
        name, parameters, nodes, [item_at(values, i) for i in expect_type(data["outputs"], list)]
    )


def _op_of(entry: Mapping[str, object]) -> OpDef:
    is_users = "user_op" in entry
    name = expect_type(entry["user_op" if is_users else "op"], str)
    op = OPS.get(resolved(name) if is_users else name)
    if op is not None and op.is_users == is_users:
        return op
    if is_users:
        raise MissingOpError(
            f"it uses the op {name!r}, which was made by un.define_op, and a file holds no code; "
            f"call un.define_op({name!r}, ...) before loading"
        )
    raise FileFormatError(
        f"this release has no op {name!r:.60}; if a newer one wrote the file, upgrade with "
        "`pip install --upgrade unified-autodiff`"
    )


def _read_attrs(
    reader: Reader,
    origin: Origin,
    op: OpDef,
    data: Mapping[str, object],
    specs: Sequence[TensorSpec],
    depth: int,
) -> Attrs:
    subgraph = functools.partial(read_graph, reader, origin, depth=depth + 1)
    if op.is_users:
        return {name: reader.value(value) for name, value in data.items()}
    if op.name in _SPECIAL:
        special: Attrs = _SPECIAL[op.name].read(data, specs, subgraph)
        return special
    others: dict[str, Callable[..., object]] = {"graph": subgraph, "error": ERRORS.__getitem__}
    return op.check_for_file(specs, {name: reader.value(x, others) for name, x in data.items()})
