"""What a graph's outputs and effects depend on: which values, and which of their elements."""

import contextlib
import math

import numpy as np

from unified.core.handles import Array
from unified.graph.ir import Graph, Node, Value

# These only pick elements of their first operand, as indexing does.
_PICKS = frozenset({"Identity", "Slice", "Gather", "Reshape", "Transpose"})


def needed_values(graph: Graph) -> set[Value]:
    """The values that an output or an effect depends on."""
    needed = set(graph.outputs)
    for node in reversed(graph.nodes):
        if _is_needed(node, needed):
            needed.update(node.inputs)
    return needed


def _is_needed(node: Node, needed: set[Value]) -> bool:
    return node.has_effect or not needed.isdisjoint(node.outputs)


def _has_fixed_shape(value: Value) -> bool:
    return all(isinstance(size, int) for size in value.spec.shape)


def needed_elements(graph: Graph, parameter: Value) -> Array | None:
    """A mask that has at least the elements of a parameter that matter. None stands for all."""
    if not all(map(_has_fixed_shape, graph.parameters)):
        return None
    shape = tuple(map(int, parameter.spec.shape))
    needed, mask = needed_values(graph), np.zeros(math.prod(shape), bool)
    #: For each value that is only picked from the parameter, where its elements lie in that.
    positions = {parameter: np.arange(mask.size).reshape(shape)}
    indices = {value: value.constant for value in graph.constants}
    used = list(graph.outputs)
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
        else:
            used += node.inputs
    for value in positions.keys() & used:
        mask[positions[value]] = True
    return mask.reshape(shape)
