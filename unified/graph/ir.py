"""The graph: an ordered list of nodes, each computing new values from earlier ones."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from unified.core.caches import cached_property
from unified.core.dims import Dim
from unified.core.handles import ArrayHandle
from unified.core.opdef import Attrs, OpDef
from unified.core.origin import Origin
from unified.core.spec import TensorSpec, spec_of

T = TypeVar("T")


def split(items: Sequence[T], *sizes: int) -> list[list[T]]:
    """A node's operands or outputs as lists of these sizes, and a last one of the rest."""
    ends = [0, *itertools.accumulate(sizes), len(items)]
    return [list(items[start:stop]) for start, stop in itertools.pairwise(ends)]


def _symbols_of(attribute: Any) -> frozenset[str]:
    if isinstance(attribute, tuple | list):
        return frozenset().union(*map(_symbols_of, attribute))
    return attribute.symbols if isinstance(attribute, Dim | Graph) else frozenset()


@dataclass(eq=False)
class Value:
    """A parameter, a constant or a node's output. Values are compared by identity."""

    spec: TensorSpec
    #: For a constant: its NumPy array, or its Python scalar if it is weak.
    constant: Any = None

    @classmethod
    def of(cls, constant: Any) -> "Value":
        """A constant."""
        return cls(spec_of(ArrayHandle(constant)), constant)


@dataclass(frozen=True, eq=False)
class Node:
    """One use of an op. An attribute may be a `Graph`, which reads nothing but its parameters."""

    op: OpDef
    attrs: Attrs
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    origin: Origin | None = None

    @property
    def op_type(self) -> str:
        """The op's name."""
        return self.op.name

    def named_subgraphs(self) -> dict[str, "Graph"]:
        """The graphs that running this node runs, by attribute."""
        return {name: value for name, value in self.attrs.items() if isinstance(value, Graph)}

    def subgraphs(self) -> Iterable["Graph"]:
        """The graphs that running this node runs."""
        return self.named_subgraphs().values() if self.op.unroll else ()

    @property
    def stateful(self) -> bool:
        """Whether running it twice differs from running it once."""
        return self.op.stateful or any(graph.stateful for graph in self.subgraphs())

    @property
    def has_effect(self) -> bool:
        """Whether it must run even if nothing uses its outputs. Raising is an effect."""
        if self.op.stateful or any(graph.has_effect for graph in self.subgraphs()):
            return True
        can_raise = self.op.can_raise
        return can_raise is not None and can_raise(*[x.spec for x in self.inputs], **self.attrs)


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A function from `parameters` to `outputs`. Nodes are in the order that they ran."""

    name: str
    parameters: Sequence[Value]
    nodes: Sequence[Node]
    outputs: Sequence[Value]

    def __post_init__(self) -> None:
        for part in ("parameters", "nodes", "outputs"):
            vars(self)[part] = tuple(vars(self)[part])

    @cached_property
    def stateful(self) -> bool:
        """Whether any node is."""
        return any(node.stateful for node in self.nodes)

    @cached_property
    def repeatable(self) -> bool:
        """Whether every op in it is, at any depth."""
        return all(
            node.op.repeatable and all(inner.repeatable for inner in node.subgraphs())
            for node in self.nodes
        )

    @cached_property
    def has_effect(self) -> bool:
        """Whether any node has."""
        return any(node.has_effect for node in self.nodes)

    @cached_property
    def symbols(self) -> frozenset[str]:
        """The names of the unknown sizes that it depends on."""
        values = [*self.parameters, *(value for node in self.nodes for value in node.outputs)]
        sizes = {size for value in values for size in value.spec.shape}
        settings = [x for node in self.nodes for x in node.attrs.values() if type(x) is not int]
        return _symbols_of([*sizes, *settings])

    @cached_property
    def constants(self) -> Sequence[Value]:
        """The constants that nodes or outputs use, in order of first use."""
        used = [*(value for node in self.nodes for value in node.inputs), *self.outputs]
        return [value for value in dict.fromkeys(used) if value.constant is not None]

    @cached_property
    def last_uses(self) -> Sequence[Sequence[Value]]:
        """For each node, the values that are needed no more once it has run."""
        needed = set(self.outputs)
        dying = []
        for node in reversed(self.nodes):
            dying.append([x for x in dict.fromkeys(node.inputs + node.outputs) if x not in needed])
            needed.update(node.inputs)
        return dying[::-1]

    def __repr__(self) -> str:
        return f"<graph {self.name!r} of {len(self.nodes)} nodes>"

    def __str__(self) -> str:
        from unified.graph.listing import listing

        return listing(self)
