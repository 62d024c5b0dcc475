"""Jumps that no one op makes, such as those of `x / abs(x)` and `arctan(1 / x)`.

The solvers look for switches op by op. So each of these gets a `Sign` of what passes zero there.
"""

from collections.abc import Iterator, Mapping

from attrs import evolve

from unified.core.dims import guess
from unified.core.opdef import OPS
from unified.graph.ir import Graph, Node, Value

#: Each of these is zero just where an operand is.
_KEEP_ZEROS = {
    "Identity",
    "Cast",
    "Reshape",
    "BroadcastTo",
    "Neg",
    "Mul",
    "Square",
    "Pow",
    "WithSquare",
}
#: So are these, but they may turn a zero that is passed into one that is only touched.
_MAGNITUDES = {"Abs", "Sqrt", "RootOfSquares", "Norm"}
_SUMS = {"Sum", "MatMul", "Norm"}


def _is_sum_of_squares(node: Node, makers: Mapping[Value, Node]) -> bool:
    """Such a sum, as under the root of a distance, does not pass zero."""

    def is_square(term: Node | None) -> bool:
        return term is not None and (
            term.op_type in ("Square", "Pow", "Sum")
            or (term.op_type == "Mul" and term.inputs[0] is term.inputs[1])
        )

    return node.op_type == "Add" and any(is_square(makers.get(x)) for x in node.inputs)


def _factors(value: Value, makers: Mapping[Value, Node], is_within: bool) -> Iterator[Value]:
    """What a value is a product of the magnitudes of. `is_within` says that it is one already."""
    node = makers.get(value)
    if (
        node is not None
        and node.op_type in _SUMS
        and guess(node.inputs[0].spec.size) != guess(value.spec.size)
    ):
        return  # A sum of several squares passes zero only by chance.
    if node is not None and node.op_type in _KEEP_ZEROS | _MAGNITUDES | _SUMS:
        for operand in dict.fromkeys(node.inputs[: 2 if node.op_type in ("Mul", "MatMul") else 1]):
            yield from _factors(operand, makers, is_within or node.op_type in _MAGNITUDES)
    elif is_within and not (node and _is_sum_of_squares(node, makers)):
        yield value


def _components(value: Value, makers: Mapping[Value, Node], is_squared: bool) -> list[Value]:
    """What a value is the length of, or its square if `is_squared`. Empty if it is neither."""
    if (node := makers.get(value)) is None:
        return []
    name, operands = node.op_type, node.inputs
    if name in ("Identity", "Reshape") or (is_squared and name == "Sum"):
        return _components(operands[0], makers, is_squared)
    if not is_squared:
        if name in ("Sqrt", "RootOfSquares"):
            return _components(operands[0], makers, is_squared=True)
        return list(operands) if name in ("Norm", "Hypot") else []
    if name == "Add":
        parts = [_components(x, makers, is_squared) for x in operands]
        return [x for part in parts for x in part] if all(parts) else []
    is_product = name == "MatMul" or (name == "Mul" and operands[0] is operands[1])
    return [operands[0]] if is_product or name in ("Square", "Pow") else []


def _levels(node: Node, makers: Mapping[Value, Node]) -> Iterator[Value]:
    """The values at whose zeros the node's result may jump."""
    if node.op_type == "Div":
        yield from _factors(node.inputs[1], makers, is_within=False)
        # A direction jumps where its vector passes zero, as a velocity does under friction. For
        # many vectors, a stop at each zero of each component would cost too much.
        if guess(node.inputs[1].spec.size) == 1:
            yield from _components(node.inputs[1], makers, is_squared=False)
    elif node.op_type == "Atan2":
        yield node.inputs[0]
    elif node.op_type in ("Atan", "Tanh"):
        inner = makers.get(node.inputs[0])
        if inner is not None and inner.op_type == "Div":
            yield inner.inputs[1]


def with_jumps_shown(graph: Graph) -> Graph:
    """The graph, with a `Sign` that nothing uses before each op that may hide a jump."""
    makers, nodes, shown = dict[Value, Node](), [], set[Value]()
    for node in graph.nodes:
        for level in _levels(node, makers):
            if level not in shown and level.constant is None and level.spec.dtype.kind == "f":
                shown.add(level)
                nodes.append(Node.of(OPS["Sign"], {}, [level], node.origin))
        nodes.append(node)
        makers.update(dict.fromkeys(node.outputs, node))
    return evolve(graph, nodes=nodes) if shown else graph
