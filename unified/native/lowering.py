"""From a graph to steps: the formula of each value, and the choice of which values to store."""

import collections
import math
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from unified.core.dtypes import DType
from unified.core.errors import ShapeError
from unified.core.kernels import quiet
from unified.core.process import lazy
from unified.graph.decompose import decompose
from unified.graph.executor import raise_blamed
from unified.graph.ir import Graph, Node, Value
from unified.graph.passes.simplify import simplify
from unified.native.elementwise import NoFormulaError, cast, is_native
from unified.native.expr import Expr, const, indices, substitute
from unified.native.host import HostCall
from unified.native.schedule import MOST_SOURCES, Schedule, whole_buffer
from unified.native.steps import Block, Buffer

#: Gives the formula of a node's output, or of each, and may add steps. Raises `NoFormulaError` to
#: decline.
Rule: TypeAlias = Callable[["Lowering", Node], Expr | Sequence[Expr]]

RULES: dict[str, Rule] = {}
# A graph of elementwise ops, views and reductions gets its first result without waiting for these.
_LATER_RULES = (
    "control",
    "factorisations",
    "failure_rules",
    "matmul",
    "ordering_rules",
    "random_rules",
    "solves",
    "special_rules",
)

# The costs above which a formula is stored rather than evaluated again: for each element that it
# is broadcast to, for each of its several users, and in any case.
_REPEATED_ABOVE, _SHARED_ABOVE, _ALWAYS_ABOVE = 2, 9, 150
_LARGEST_UNIFORM_CONSTANT = 64


def lowers(*op_types: str) -> Callable[[Rule], Rule]:
    """A decorator that registers the rule for these ops."""

    def decorate(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return decorate


def _check_size(node: Node, value: Value) -> None:
    """Refuse what NumPy does. Even if it were never stored, its indices would wrap around."""
    spec = value.spec
    if math.prod(filter(None, spec.shape)) * spec.dtype.itemsize > sys.maxsize:
        error = ShapeError(f"a {spec} tensor is too big: none can have over {sys.maxsize} bytes")
        raise_blamed(node, error)


def lower(graph: Graph) -> Block:
    """The steps that compute a graph."""
    for node in graph.nodes:
        for value in node.outputs:
            _check_size(node, value)
    graph = simplify(graph)
    with lazy.lock:  # A rule may be listed before another thread has loaded all that it calls.
        if any(node.op_type not in RULES for node in graph.nodes):
            for module in _LATER_RULES:
                lazy.load(f"{__package__}.{module}")
    return Lowering(simplify(decompose(graph, RULES))).block


class Lowering:
    """Walks a graph, giving each value a formula, and scheduling stores where they are needed."""

    def __init__(self, graph: Graph) -> None:
        self.schedule = Schedule()
        parameters = [Buffer.to_hold(value) for value in graph.parameters]
        self._formulas = {
            x: b.viewed_as(x.spec.shape) for x, b in zip(graph.parameters, parameters, strict=True)
        }
        #: The nodes that take each value.
        self.users: dict[Value, list[Node]] = collections.defaultdict(list)
        for node in graph.nodes:
            for value in set(node.inputs):
                self.users[value].append(node)
        #: Work that the rules of several nodes share, under keys of their choosing.
        self.shared: dict[Hashable, Any] = {}
        self._outputs = set(graph.outputs)
        #: The values that some node gives again with a part changed, in place if it can.
        self.updated = {n.inputs[0] for n in graph.nodes if n.op_type in ("SetSlice", "Scatter")}
        #: For a profile: the nodes whose work is in each value's formula.
        self._fused: dict[Value, Sequence[Node]] = {}
        for node in graph.nodes:
            self.schedule.sources = self._sources(node)
            for value, formula in zip(node.outputs, self._lower(node), strict=True):
                self._fused[value] = self.schedule.sources
                self._define(value, formula)
        taken, outputs = set(parameters), []
        for value in graph.outputs:
            buffer = self.buffer(value)
            if buffer in taken or buffer.constant is not None:
                buffer = self.schedule.writable(buffer.viewed_as((buffer.size,)), (buffer.size,))
            taken.add(buffer)
            outputs.append(buffer)
        self.block = Block(parameters, self.schedule.finish(outputs), outputs)

    def _sources(self, node: Node) -> Sequence[Node]:
        unstored = [x for x in node.inputs if x in self._fused and self._formulas[x].op != "load"]
        sources = dict.fromkeys([*(each for x in unstored for each in self._fused[x]), node])
        return [*sources][-MOST_SOURCES:]

    def _lower(self, node: Node) -> Sequence[Expr]:
        computable = all(is_native(value.spec.dtype) for value in (*node.inputs, *node.outputs))
        if node.op_type in RULES and (computable or node.op.several_outputs):
            if not node.has_effect and not any(value.spec.size for value in node.outputs):
                return [Buffer.to_hold(value).at(const(0)) for value in node.outputs]
            try:
                formulas = RULES[node.op_type](self, node)
            except NoFormulaError:
                pass
            else:
                return [formulas] if isinstance(formulas, Expr) else formulas
        results = [Buffer.to_hold(value) for value in node.outputs]
        self.schedule.append(HostCall(node, self.host_operands(node), results))
        return [
            buffer.viewed_as(x.spec.shape) for buffer, x in zip(results, node.outputs, strict=True)
        ]

    def _define(self, value: Value, formula: Expr) -> None:
        self._formulas[value] = formula
        if value in self._outputs:
            self.buffer(value)
        else:
            self.cheap(value, _SHARED_ABOVE if len(self.users[value]) > 1 else _ALWAYS_ABOVE)

    def formula(self, value: Value) -> Expr:
        """The value's element at `indices(value.spec.shape)`."""
        if value not in self._formulas:
            try:
                array = np.array(value.constant, value.spec.dtype, order="C")
            except OverflowError:
                raise NoFormulaError from None
            short = 0 < array.size <= _LARGEST_UNIFORM_CONSTANT and is_native(array.dtype)
            if short and array.tobytes() == array.flat[0].tobytes() * array.size:
                self._formulas[value] = const(array.flat[0], array.dtype)
            else:
                self._formulas[value] = Buffer(array.dtype, array.size, array).viewed_as(
                    array.shape
                )
        return self._formulas[value]

    def cheap(self, value: Value, limit: int = _REPEATED_ABOVE) -> Expr:
        """A formula for the value that may be evaluated many times for each element."""
        if self.formula(value).cost > limit and value.spec.size:
            self._formulas[value] = self.schedule.settle(self._formulas[value])
        return self._formulas[value]

    def spread(self, value: Value, count: int) -> Expr:
        """A formula for the value that will be evaluated `count` times in all."""
        formula = self.formula(value)
        # A formula with no indices is evaluated outside all loops anyway.
        return self.cheap(value) if formula.vars and count >= 2 * value.spec.size else formula

    def converted(self, value: Value, dtype: DType, count: int) -> Expr:
        """`spread`, in the dtype that an op works in."""
        if value.spec.weak and value.constant is not None:
            try:
                return const(quiet().run(np.asarray, value.constant, dtype), dtype)
            except OverflowError:
                raise NoFormulaError from None
        if (
            value.spec.weak
            and value.spec.dtype.kind == "i"
            and dtype.kind in "iu"
            and dtype != value.spec.dtype
        ):
            raise NoFormulaError  # NumPy checks that a Python integer fits.
        return cast(self.spread(value, count), dtype)

    def buffer(self, value: Value) -> Buffer:
        """A buffer that holds exactly this value."""
        formula, shape = self.formula(value), value.spec.shape
        if (buffer := whole_buffer(formula, shape)) is None:
            buffer = self.schedule.fill(formula, shape)
            buffer.sources = self._fused.get(value, buffer.sources)
            self._formulas[value] = buffer.viewed_as(shape)
        return buffer

    def host_operands(self, node: Node) -> list[Buffer | None]:
        """The buffer of each input. Python keeps the constants itself."""
        return [self.buffer(value) if value.constant is None else None for value in node.inputs]


def at(formula: Expr, value: Value, index: Sequence[Expr]) -> Expr:
    """A value's formula at another index."""
    return substitute([formula], dict(zip(indices(value.spec.shape), index, strict=True)))[0]
