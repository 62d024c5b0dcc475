"""A graph as readable text."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from unified.graph.ir import Graph, Node, Value

_LONGEST_CONSTANT_SHOWN = 4


def describe_constant(value: Value) -> str:
    """The constant's elements if they are few, else its spec."""
    if value.spec.size > _LONGEST_CONSTANT_SHOWN:
        return f"<constant {value.spec}>"
    return str(np.asarray(value.constant).tolist())


def _index_entry(entry: Any) -> str:
    if not isinstance(entry, tuple):
        return str(entry)
    bounds = ["" if each is None else str(each) for each in entry]
    return ":".join(bounds[:2] if bounds[2] in ("", "1") else bounds)


def _describe(node: Node, name: str, value: Any) -> str:
    if name == "key" and not node.op.is_users:
        return f"[{', '.join(map(_index_entry, value))}]"
    if isinstance(value, type):
        return value.__name__
    return str(value) if isinstance(value, np.dtype) else repr(value)


def describe_attributes(node: Node) -> list[str]:
    """`name=value` for each attribute that is neither a graph nor at its default."""
    return [
        f"{name}={_describe(node, name, value)}"
        for name, value in node.attrs.items()
        if not isinstance(value, Graph) and value is not (node.op.defaults or {}).get(name)
    ]


def gradient_of(node: Node) -> str | None:
    """For a node of a backward pass, the op whose gradient it helps to compute."""
    return node.origin.gradient_of if node.origin else None


def _lines(graph: Graph, title: str, numbers: Iterator[int]) -> Iterator[str]:
    names = {value: describe_constant(value) for value in graph.constants}

    def declare(values: Sequence[Value]) -> str:
        names.update({value: f"v{next(numbers)}" for value in values})
        return ", ".join(f"{names[value]}: {value.spec}" for value in values)

    yield f"{title}({declare(graph.parameters)}):"
    for node in graph.nodes:
        arguments = ", ".join([*(names[x] for x in node.inputs), *describe_attributes(node)])
        assignment = f"{declare(node.outputs)} = " if node.outputs else ""
        remark = f"  # gradient of {source}" if (source := gradient_of(node)) else ""
        yield f"  {assignment}{node.op_type}({arguments}){remark}"
        for role, inner in node.named_subgraphs().items():
            yield from (f"    {line}" for line in _lines(inner, role, numbers))
    yield f"  return {', '.join(names[x] for x in graph.outputs)}"


def listing(graph: Graph) -> str:
    """One line for each node, with subgraphs indented under it."""
    return "\n".join(_lines(graph, f"graph {graph.name!r}", itertools.count()))
