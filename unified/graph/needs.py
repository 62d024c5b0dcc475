"""What a graph's outputs and effects depend on: which values, and which of their elements."""

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np

from unified.core.handles import Array
from unified.core.shapes import indexed_axes, sliced_shape
from unified.graph.ir import Graph, Node, Value

# These only pick elements of their first operand, as indexing does.
_PICKS = frozenset({"Identity", "Slice", "Gather", "Reshape", "Transpose", "Real", "Imag"})


def needed_values(graph: Graph) -> set[Value]:
    """The values that an output or an effect depends on."""
    needed = set(graph.outputs)
    for node in reversed(graph.nodes):
        if _is_needed(node, needed):
            needed.update(_operands_read(node))
    return needed


def _operands_read(node: Node) -> Iterator[Value]:
    """All its operands, but for those that it only hands to subgraphs that do not need them."""
    yield from node.inputs[: _first_read_only(node)]
    for inner, pairs in _handed_on(node):
        needed = needed_values(inner)
        yield from (operand for parameter, operand in pairs if parameter in needed)


def _is_needed(node: Node, needed: set[Value]) -> bool:
    return node.has_effect or not needed.isdisjoint(node.outputs)


def _has_fixed_shape(value: Value) -> bool:
    return all(isinstance(size, int) for size in value.spec.shape)


def needed_elements(graph: Graph, parameter: Value) -> Array | None:
    """A mask that has at least the elements of a parameter that matter. None stands for all.

    For a complex parameter it has one more axis in front, for the real and the imaginary parts.
    """
    if not all(map(_has_fixed_shape, graph.parameters)):
        return None
    shape, is_complex = tuple(map(int, parameter.spec.shape)), parameter.spec.dtype.kind == "c"
    mask = np.zeros((2, *shape) if is_complex else shape, bool)
    numbers = np.arange(mask.size).reshape(mask.shape)
    start = np.asarray(numbers[0] + 1j * numbers[1]) if is_complex else numbers
    for used in _used_positions(graph, {parameter: start}):
        for part in (used.real, used.imag) if used.dtype.kind == "c" else (used,):
            mask.reshape(-1)[part.astype(np.intp)] = True
    return mask


def _first_read_only(node: Node) -> int:
    """Where the operands begin that a branch or a loop only hands to its subgraphs."""
    match node.op_type:
        case "Cond":
            return 1
        case "While":
            return len(node.outputs)
        case "Scan":
            return int(node.attrs["carried"] + node.attrs["scanned"])
    return len(node.inputs)


def _handed_on(node: Node) -> Iterator[tuple[Graph, Iterator[tuple[Value, Value]]]]:
    """Each subgraph, with the parameter that it has for each of those operands."""
    if operands := node.inputs[_first_read_only(node) :]:
        for inner in node.subgraphs():
            yield inner, zip(inner.parameters[::-1], operands[::-1], strict=False)


def _within_reach(gather: Node, x: Array, known: Mapping[Value, Array]) -> Array:
    """The elements that a Gather may pick, if an index that is not known may be any."""
    indices, key = gather.inputs[1:], gather.attrs["key"]
    shape = x.shape if key is None else sliced_shape(key, x.shape)
    choices = [
        np.unique(known[index]) if index in known else np.arange(int(shape[axis]))
        for index, axis in zip(
            indices, indexed_axes(gather.attrs["axes"], len(indices)), strict=True
        )
    ]
    return np.asarray(gather.op.kernel(x, *np.ix_(*choices), **gather.attrs))


def _used_positions(graph: Graph, positions: dict[Value, Array]) -> Iterator[Array]:
    """Of the values that are only picked from those in `positions`, the ones that matter.

    Each is given by where its elements lie in the parameter, as are those in `positions`.
    """
    needed, used = needed_values(graph), list(graph.outputs)
    indices = {value: value.constant for value in graph.constants}
    for node in graph.nodes:
        if not (node.inputs and _is_needed(node, needed)):
            continue
        first, *others = node.inputs
        if node.op_type == "CheckIndex" and first in indices and not others:
            with contextlib.suppress(IndexError):  # The call will raise it.
                indices[node.outputs[0]] = node.op.kernel(indices[first], **node.attrs)
        elif node.op_type in _PICKS and first in positions and indices.keys() >= set(others):
            operands = [positions[first], *(indices[x] for x in others)]
            positions[node.outputs[0]] = np.asarray(node.op.kernel(*operands, **node.attrs))
        elif node.op_type == "Gather" and first in positions:
            used += others
            yield _within_reach(node, positions[first], indices)
        else:
            used += node.inputs[: _first_read_only(node)]
            for inner, pairs in _handed_on(node):
                if given := {x: positions[y] for x, y in pairs if y in positions}:
                    yield from _used_positions(inner, given)
    yield from (positions[value] for value in positions.keys() & used)
