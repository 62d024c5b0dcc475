"""The pattern of a linear map, from its graph. It holds whatever the graph's other parameters are.

This runs the graph on facts in place of arrays. What is constant is computed, as indices and counts
are among that. A branch that is not known gives what both sides do. A loop that is known runs step
by step; any other runs once, and links the carry that it began with to the one that it gives.
"""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from unified.core.dtypes import is_inexact
from unified.core.kernels import run_kernel
from unified.core.opdef import OPS
from unified.core.process.cancellation import check_cancelled
from unified.formulas.sizes import fixed_shape
from unified.gradients.sparsity.links import Links
from unified.gradients.sparsity.rules import RULES, Fact, everything, vertices_of
from unified.graph.decompose import decompose
from unified.graph.ir import Graph, Node, Value, split
from unified.graph.passes.simplify import simplify
from unified.ops.sparse.pattern import Pattern

_UNKNOWN = Fact()
#: These have no rule, but their parts do.
_DECOMPOSED = {"BiasAdd", "Fold", "PaddedConvolve", "Size", "ZerosLike"}


def _shared(fact: Fact) -> Fact:
    """The same fact, marked so that nothing writes to it."""
    if fact.vertices is not None:
        fact.vertices.flags.writeable = False
    return fact


def _row(fact: Fact, i: int) -> Fact:
    return Fact(*(None if x is None else x[i, ...] for x in fact))


def _stacked(rows: list[Fact], value: Value) -> Fact:
    if any(x.vertices is not None for x in rows):
        return Fact(vertices=np.stack([vertices_of(x, value) for x in rows]))
    is_constant = rows and all(x.constant is not None for x in rows)
    return Fact(np.array([x.constant for x in rows], value.spec.dtype)) if is_constant else _UNKNOWN


class _Analysis:
    def __init__(self, links: Links) -> None:
        self._links, self._prepared = links, dict[Graph, Graph]()
        self._nested: dict[str, Callable[..., list[Fact]]] = {
            "Cond": self._cond,
            "Scan": self._scan,
            "While": lambda operands, body: self._while(operands, body)[-1],
            "Unwind": self._unwind,
            "Call": lambda operands, function: self.run(function.graph, operands),
        }

    def run(self, graph: Graph, operands: Sequence[Fact]) -> list[Fact]:
        """The facts of the outputs. It may write to those of the operands that are not shared."""
        if graph not in self._prepared:
            self._prepared[graph] = simplify(decompose(graph, OPS.keys() - _DECOMPOSED))
        graph = self._prepared[graph]
        facts = {value: Fact(value.constant) for value in graph.constants}
        facts.update(zip(graph.parameters, operands, strict=True))
        for node, dying in zip(graph.nodes, graph.last_uses, strict=True):
            given = [facts[x] for x in node.inputs]
            results = self._apply(node, given, dying) if node.outputs else ()
            facts.update(zip(node.outputs, results, strict=True))
            for value in dying:
                del facts[value]
        return [
            facts[y] if graph.outputs.count(y) == 1 else _shared(facts[y]) for y in graph.outputs
        ]

    def _apply(self, node: Node, operands: list[Fact], dying: Sequence[Value]) -> Sequence[Fact]:
        depends = any(x.vertices is not None for x in operands)
        if not depends and all(x.constant is not None for x in operands) and not node.stateful:
            # One that raises does so when the function runs, if control gets there.
            with contextlib.suppress(Exception):
                return [*map(Fact, run_kernel(node.op, node.attrs, [x.constant for x in operands]))]
        if node.op.unroll:
            for fact, value in zip(operands, node.inputs, strict=True):
                if value not in dying or node.inputs.count(value) > 1:
                    _shared(fact)
            if node.op_type in self._nested:
                return self._nested[node.op_type](operands, **node.attrs)
            return self.run(node.attrs["body"], operands)
        if not depends:
            return [_UNKNOWN] * len(node.outputs)
        if node.op.update and node.inputs[0] not in dying:
            _shared(operands[0])
        if node.op_type == "Barrier":
            return [*map(_shared, operands)]
        rule = RULES.get(node.op_type) or RULES.get(node.op.kind)
        found = rule(self._links, node, *operands) if rule else everything(self._links, operands)
        if not node.op.update:
            found = self._apart_from(np.asarray(found), operands)
        return [self._result(found, y, len(node.outputs)) for y in node.outputs]

    @staticmethod
    def _apart_from(found: np.ndarray, operands: list[Fact]) -> np.ndarray:
        """A result that a write to an operand cannot change. A small part is copied for that."""
        for fact in operands:
            if fact.vertices is not None and np.may_share_memory(found, fact.vertices):
                if found.size < fact.vertices.size:
                    return found.copy()
                _shared(fact)
                found.flags.writeable = False
        return found

    @staticmethod
    def _result(found: np.ndarray, value: Value, count: int) -> Fact:
        if not is_inexact(value.spec.dtype):  # Nothing linear gets through integers or booleans.
            return _UNKNOWN
        shape = fixed_shape(value.spec.shape)
        if found.shape == shape and count == 1:
            return Fact(vertices=found)
        return Fact(vertices=np.broadcast_to(found, shape))

    def _either(self, one: Fact, other: Fact) -> Fact:
        if one.vertices is not None and other.vertices is not None:
            return Fact(vertices=self._links.union(one.vertices, other.vertices))
        if one.constant is not None and other.constant is not None:
            return one if np.array_equal(one.constant, other.constant) else _UNKNOWN
        return Fact(vertices=other.vertices if one.vertices is None else one.vertices)

    def _cond(self, operands: list[Fact], if_true: Graph, if_false: Graph) -> list[Fact]:
        predicate, *others = operands
        if predicate.constant is not None:
            return self.run(if_true if predicate.constant else if_false, others)
        shared = [*map(_shared, others)]
        return [*map(self._either, self.run(if_true, shared), self.run(if_false, shared))]

    def _scan(
        self,
        operands: list[Fact],
        body: Graph,
        carried: int,
        scanned: int,
        length: int,
        reverse: bool,
    ) -> list[Fact]:
        carry, xs, fixed = split(operands, carried, scanned)
        xs, fixed, order = [*map(_shared, xs)], [*map(_shared, fixed)], -1 if reverse else 1
        rows: list[list[Fact]] = [[] for _ in body.outputs[carried:]]
        for i in range(length)[::order]:
            check_cancelled()
            results = self.run(body, [*carry, *(_row(x, i) for x in xs), *fixed])
            carry = results[:carried]
            for stack, y in zip(rows, results[carried:], strict=True):
                stack.append(y)
        return [*carry, *map(_stacked, [x[::order] for x in rows], body.outputs[carried:])]

    def _after_any_steps(
        self, step: Callable[[list[Fact]], list[Fact]], carry: list[Fact], values: Sequence[Value]
    ) -> list[Fact]:
        """What holds of a carry before and after every step."""
        general = [
            _shared(Fact(vertices=self._links.new(fixed_shape(x.spec.shape))))
            if is_inexact(x.spec.dtype)
            else _UNKNOWN
            for x in values
        ]
        for state in (carry, step(general)):
            for each, fact in zip(general, state, strict=True):
                if each.vertices is not None and fact.vertices is not None:
                    self._links.link(each.vertices, fact.vertices)
        return general

    def _while(
        self, operands: list[Fact], body: Graph, keeps_all: bool = False
    ) -> list[list[Fact]]:
        """The last carry. With `keeps_all`, also those before it, as far as they are known."""
        carry, fixed = split(operands, len(body.outputs))
        fixed, visited = [*map(_shared, fixed)], []
        while carry[0].constant:
            check_cancelled()
            if keeps_all:
                visited.append([*map(_shared, carry)])
            carry = self.run(body, [*carry, *fixed])
        if carry[0].constant is None:
            is_seeded = any(x.vertices is not None for x in (*carry, *fixed))
            step = lambda state: self.run(body, [*state, *fixed])  # noqa: E731
            carry = (
                self._after_any_steps(step, carry, body.outputs)
                if is_seeded
                else [_UNKNOWN] * len(carry)
            )
        return [*visited, carry]

    def _unwind(self, operands: list[Fact], body: Graph, step_back: Graph) -> list[Fact]:
        carry, totals, fixed = split(operands, len(body.outputs), len(step_back.outputs))
        *visited, last = self._while([*carry, *fixed], body, keeps_all=True)
        if last[0].constant is None:
            step = lambda state: self.run(step_back, [*last, *state, *fixed])  # noqa: E731
            totals = self._after_any_steps(step, totals, step_back.outputs)
        for carry in reversed(visited):
            totals = self.run(step_back, [*carry, *totals, *fixed])
        return totals


def pattern_of(graph: Graph, constants: Sequence[np.ndarray | None]) -> Pattern:
    """The pattern of the graph's one vector of results, by its first parameter, another vector.

    `constants` has the value of each other parameter, if it is never to change.
    """
    links = Links(int(graph.parameters[0].spec.size))
    seed = Fact(vertices=np.arange(1, links.inputs + 1))
    (result,) = _Analysis(links).run(graph, [seed, *map(Fact, constants)])
    return links.pattern(vertices_of(result, graph.outputs[0]))
