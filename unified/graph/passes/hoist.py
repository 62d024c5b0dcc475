"""Doing ahead of a loop the work that each of its steps would do alike.

Work that is cheap stays inside, where a compiler can fuse it. What may raise moves only if the loop
is sure to begin with it. Nothing leaves a branch.
"""

from collections.abc import Mapping, Sequence

from attrs import evolve

from unified.core.opdef import Kind
from unified.graph.ir import Graph, Node, Value
from unified.graph.passes.simplify import Replacement, rewrite, simplify, splice

_LOOPS = ("Scan", "While")
# These trust that their indices have been checked, which a loop of no steps has not done.
_TRUSTING = ("Gather", "Scatter")
_FREE = ("Cast", "Where", "Range", "ZerosLike")
_ARITHMETIC = ("Add", "Sub", "Mul", "Neg", "Abs", "Square", "Maximum", "Minimum")
# Loading a result costs about as much as one op of arithmetic does.
_LEAST_COST = 2


def _own_cost(node: Node) -> int:
    """Roughly, in additions for each element, up to `_LEAST_COST`."""
    if node.op.kind is Kind.MOVEMENT or node.op_type in _FREE:
        return 0
    if node.op.kind is not Kind.ELEMENTWISE:
        return _LEAST_COST if node.outputs else 0
    (result,) = node.outputs
    if result.spec.dtype.kind not in "fc":  # Positions and masks tell a compiler of its loops.
        return 0
    if node.op_type not in _ARITHMETIC:
        return _LEAST_COST
    return int(any(x.spec.shape == result.spec.shape for x in node.inputs))


def _may_raise(node: Node) -> bool:
    return node.has_effect or node.op.is_users or node.op_type in _TRUSTING


def _costly_invariants(body: Graph, invariant: Sequence[Value], *, runs: bool) -> list[Node]:
    """The nodes to take out of a body, by its invariant parameters and whether it surely runs."""
    costs, may_go_first = dict.fromkeys(invariant, 0), runs
    taken: list[Node] = []
    checks: list[Node] = []
    for node in body.nodes:
        is_plain = node.op.repeatable and not (node.stateful or node.subgraphs())
        if (
            (is_plain and node.op_type != "Barrier")
            and all(x in costs or x.constant is not None for x in node.inputs)
            and (may_go_first or not _may_raise(node))
        ):
            own = _own_cost(node)
            cost = min(own + sum(costs.get(x, 0) for x in node.inputs), _LEAST_COST)
            costs |= dict.fromkeys(node.outputs, cost)
            if own and cost == _LEAST_COST:
                taken += [*checks, node]  # Errors keep their order.
                checks.clear()
            elif node.has_effect:
                checks.append(node)
        elif node.has_effect:
            may_go_first = False
    return taken


def _with_ancestors(body: Graph, taken: Sequence[Node]) -> list[Node]:
    chosen, needed, nodes = set(taken), set[Value](), []
    for node in reversed(body.nodes):
        if node in chosen or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    return nodes[::-1]


def _invariant_operands(loop: Node, body: Graph) -> Mapping[Value, Value]:
    """The operand of each parameter that is the same in every step."""
    carried = loop.attrs.get("carried", len(loop.outputs))
    first_fixed = carried + loop.attrs.get("scanned", 0)
    return {
        parameter: operand
        for i, (parameter, operand) in enumerate(zip(body.parameters, loop.inputs, strict=True))
        if i >= first_fixed or (i < carried and body.outputs[i] is parameter)
    }


def _surely_runs(loop: Node) -> bool:
    if loop.op_type == "Scan":
        return isinstance(length := loop.attrs["length"], int) and length > 0
    return loop.op_type == "While" and bool(loop.inputs[0].constant)


def _hoist_from(loop: Node) -> tuple[Sequence[Node], Node]:
    """The nodes to run first, and the loop, whose body now takes their results."""
    body: Graph = loop.attrs["body"]
    operands = _invariant_operands(loop, body)
    if not (taken := _costly_invariants(body, [*operands], runs=_surely_runs(loop))):
        return (), loop
    results = [value for node in taken for value in node.outputs]
    ahead = Graph(body.name, operands, _with_ancestors(body, taken), results)
    nodes, given = splice(ahead, tuple(operands.values()))
    gone = set(taken)
    staying = [node for node in body.nodes if node not in gone]
    body = evolve(body, parameters=[*body.parameters, *results], nodes=staying)
    return nodes, evolve(loop, inputs=(*loop.inputs, *given), attrs={**loop.attrs, "body": body})


def _hoisted(graph: Graph) -> Graph:
    """The graph itself, if nothing moves."""
    has_changed = False

    def offer(node: Node) -> Replacement | None:
        nonlocal has_changed
        if node.op_type not in (*_LOOPS, "Cond"):
            return None
        inner = {name: _hoisted(each) for name, each in node.named_subgraphs().items()}
        has_changed |= inner != node.named_subgraphs()
        node = evolve(node, attrs={**node.attrs, **inner})
        ahead, node = _hoist_from(node) if node.op_type in _LOOPS else ((), node)
        has_changed |= bool(ahead)
        return [*ahead, node], node.outputs

    rewritten = rewrite(graph, offer)
    return rewritten if has_changed else graph


def hoist_invariants(graph: Graph) -> Graph:
    """A simplified graph, with costly work moved out of as many loops as it can leave."""
    return graph if (hoisted := _hoisted(graph)) is graph else simplify(hoisted)
