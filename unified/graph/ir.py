"""The graph: an ordered list of nodes, each computing new values from earlier ones."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from attrs import evolve, field, frozen, mutable

from unified.core.dims import Dim
from unified.core.failures import is_undecided
from unified.core.handles import ArrayHandle
from unified.core.opdef import Attrs, OpDef
from unified.core.origin import Origin
from unified.core.process.caches import cached_property
from unified.core.spec import TensorSpec, spec_of

T = TypeVar("T")


def split(items: Sequence[T], *sizes: int) -> list[list[T]]:
    """A node's operands or outputs as lists of these sizes, and a last one of the rest."""
    ends = [0, *itertools.accumulate(sizes), len(items)]
    return [list(items[start:stop]) for start, stop in itertools.pairwise(ends)]


def _as_tuple(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(items)


def _symbols_of(attribute: object) -> frozenset[str]:
    if isinstance(attribute, tuple | list):
        return frozenset().union(*map(_symbols_of, attribute))
    return attribute.symbols if isinstance(attribute, Dim | Graph) else frozenset()


@mutable(eq=False)
class Value:
    """A parameter, a constant or a node's output. Values are compared by identity."""

    spec: TensorSpec
    #: For a constant: its NumPy array, or its Python scalar if it is weak.
    constant: Any = None

    @classmethod
    def of(cls, constant: object) -> "Value":
        """A constant."""
        return cls(spec_of(ArrayHandle(constant)), constant)

    @property
    def nbytes(self) -> int:
        """How much memory it takes. Raises if a size is unknown."""
        return int(self.spec.size) * self.spec.dtype.itemsize


@frozen(eq=False)
class Node:
    """One use of an op. An attribute may be a `Graph`, which reads nothing but its parameters."""

    op: OpDef
    attrs: Attrs
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    origin: Origin | None = None

    @classmethod
    def of(
        cls, op: OpDef, attrs: Attrs, inputs: Sequence[Value], origin: Origin | None = None
    ) -> "Node":
        """A use of an op, with new outputs of the specs that its shape rule gives."""
        specs = op.output_specs([x.spec for x in inputs], attrs)
        return cls(op, attrs, tuple(inputs), tuple(map(Value, specs)), origin)

    @property
    def op_type(self) -> str:
        """The op's name."""
        return self.op.name

    @property
    def line(self) -> tuple[str, int, bool] | None:
        """The user's file and line, and whether it is of that line's gradient."""
        origin = self.origin
        return origin and (origin.filename, origin.line, origin.gradient_of is not None)

    @property
    def gradient_of(self) -> str | None:
        """For a node of a backward pass, the op whose gradient it helps to compute."""
        return self.origin.gradient_of if self.origin else None

    @property
    def symbols(self) -> frozenset[str]:
        """The names of the unknown sizes in its outputs and attributes."""
        return _symbols_of([*(y.spec.shape for y in self.outputs), *self.attrs.values()])

    def named_subgraphs(self) -> dict[str, "Graph"]:
        """The graphs that running this node runs, by attribute."""
        return {name: value for name, value in self.attrs.items() if isinstance(value, Graph)}

    def subgraphs(self) -> Iterable["Graph"]:
        """The graphs that running this node runs."""
        return self.named_subgraphs().values() if self.op.unroll else ()

    def map_subgraphs(self, change: Callable[["Graph"], "Graph"]) -> "Node":
        """The node with each graph that it runs changed."""
        if not self.subgraphs():
            return self
        changed = {name: change(graph) for name, graph in self.named_subgraphs().items()}
        return evolve(self, attrs={**self.attrs, **changed})

    @property
    def stateful(self) -> bool:
        """Whether running it twice differs from running it once."""
        op = self.op
        return op.stateful or (bool(op.unroll) and any(x.stateful for x in self.subgraphs()))

    @property
    def has_effect(self) -> bool:
        """Whether it must run even if nothing uses its outputs. Raising is an effect."""
        if self.op.stateful or (self.op.unroll and any(x.has_effect for x in self.subgraphs())):
            return True
        can_raise = self.op.can_raise
        return can_raise is not None and can_raise(*[x.spec for x in self.inputs], **self.attrs)


def free_values(nodes: Sequence[Node]) -> list[Value]:
    """What these nodes read and do not compute, other than constants, in order of first use."""
    made = {value for node in nodes for value in node.outputs}
    used = dict.fromkeys(value for node in nodes for value in node.inputs)
    return [value for value in used if value not in made and value.constant is None]


@frozen(eq=False, repr=False, slots=False)
class Graph:
    """A function from `parameters` to `outputs`. Nodes are in the order that they ran."""

    name: str
    parameters: Sequence[Value] = field(converter=_as_tuple)
    nodes: Sequence[Node] = field(converter=_as_tuple)
    outputs: Sequence[Value] = field(converter=_as_tuple)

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
    def follows_errstate(self) -> bool:
        """Whether any op in it, at any depth, leaves it to the caller what a failure does."""
        return any(
            (is_undecided(node.op, node.attrs) and node.has_effect)
            or (node.op.unroll and any(inner.follows_errstate for inner in node.subgraphs()))
            for node in self.nodes
        )

    @cached_property
    def has_complex_values(self) -> bool:
        """Whether any value in it is complex, at any depth."""
        values = [*self.parameters, *self.constants, *(y for x in self.nodes for y in x.outputs)]
        return any(value.spec.dtype.kind == "c" for value in values) or any(
            inner.has_complex_values for node in self.nodes for inner in node.subgraphs()
        )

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

    @cached_property
    def pruned_for(self) -> set[Hashable]:
        """The uses of it, as a branch or a body, for which it has nothing left to prune."""
        return set()

    def walk(self) -> Iterator[Node]:
        """Its nodes at any depth, each before those of its subgraphs."""
        for node in self.nodes:
            yield node
            if node.op.unroll:
                for inner in node.subgraphs():
                    yield from inner.walk()

    def __repr__(self) -> str:
        return f"<graph {self.name!r} of {len(self.nodes)} nodes>"

    def __str__(self) -> str:
        """One line for each node, with subgraphs indented under it."""
        return "\n".join(_lines(self, f"graph {self.name!r}", itertools.count()))


# A graph as text

_LONGEST_CONSTANT_SHOWN = 4


def describe_constant(value: Value) -> str:
    """The constant's elements if they are few, else its spec."""
    if value.spec.size > _LONGEST_CONSTANT_SHOWN:
        return f"<constant {value.spec}>"
    return str(np.asarray(value.constant).tolist())


def _index_entry(entry: object) -> str:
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


def _lines(graph: Graph, title: str, numbers: Iterator[int]) -> Iterator[str]:
    names = {value: describe_constant(value) for value in graph.constants}

    def declare(values: Sequence[Value]) -> str:
        names.update({value: f"v{next(numbers)}" for value in values})
        return ", ".join(f"{names[value]}: {value.spec}" for value in values)

    yield f"{title}({declare(graph.parameters)}):"
    for node in graph.nodes:
        arguments = ", ".join([*(names[x] for x in node.inputs), *describe_attributes(node)])
        assignment = f"{declare(node.outputs)} = " if node.outputs else ""
        remark = f"  # gradient of {node.gradient_of}" if node.gradient_of else ""
        yield f"  {assignment}{node.op_type}({arguments}){remark}"
        for role, inner in node.named_subgraphs().items():
            yield from (f"    {line}" for line in _lines(inner, role, numbers))
    yield f"  return {', '.join(names[x] for x in graph.outputs)}"
