"""From a graph to blocks, and back."""

from collections.abc import Callable, Sequence

from unified.core.kernels import run_kernel
from unified.core.opdef import find_op
from unified.graph.ir import Graph, Node, Value, split
from unified.graph.passes.taping.blocks import (
    Block,
    Branch,
    Loop,
    Plain,
    Step,
    changes_only_weakness,
    producer,
    recast,
)
from unified.graph.passes.taping.equality import signature


def open_graph(graph: Graph, operands: Sequence[Value], block: Block) -> list[Value]:
    """Append a graph's steps to a block, and give its outputs there."""
    values = dict(zip(graph.parameters, operands, strict=True))
    for node in graph.nodes:
        opened = _OPENERS.get(node.op_type, _open_plain)
        outputs = opened(node, [values.get(x, x) for x in node.inputs], block)
        values.update(zip(node.outputs, outputs, strict=True))
    return [values.get(x, x) for x in graph.outputs]


def _before_round_trip(step: Plain) -> Value | None:
    """The array that a transpose restores, if it undoes another.

    `vmap` turns each history around and back, which would hide the loop that it comes from.
    """
    if step.op.name != "Transpose" or not (earlier := producer(step.inputs[0], "Transpose")):
        return None
    axes = [earlier.attrs["axes"][axis] for axis in step.attrs["axes"]]
    return earlier.inputs[0] if axes == sorted(axes) else None


def _open_plain(node: Node, inputs: Sequence[Value], block: Block) -> Sequence[Value]:
    if node.op.transparent:
        return run_kernel(node.op, node.attrs, inputs)
    if node.op.is_inlined:  # As one step, it would keep its loop from merging with a twin.
        return open_graph(node.attrs["body"], inputs, block)
    step = Plain(node.origin, node.op, node.attrs, inputs).giving([y.spec for y in node.outputs])
    if (array := _before_round_trip(step)) is not None:
        return [array]
    if changes_only_weakness(step):
        return [recast(inputs[0], node.outputs[0].spec, block)]
    if (first := block.opened.setdefault(signature(step), step)) is step:
        block.append(step)
    return first.outputs


def _entering(value: Value, side: Block) -> Value:
    """An array gets a name of its own in a branch, so that it can be stored only if that runs.

    These are the only `Identity` steps in blocks. Twin branches merge only if both have them alike.
    """
    if value.spec.shape and side.varies(value):
        return side.append(Plain.of("Identity", value, origin=None)).outputs[0]
    return value


def _open_cond(node: Node, inputs: Sequence[Value], block: Block) -> Sequence[Value]:
    branch = block.append(Branch(node.origin, inputs[0]))
    true, false = (
        open_graph(node.attrs[name], [_entering(x, side) for x in inputs[1:]], side)
        for name, side in zip(("if_true", "if_false"), branch.sides, strict=True)
    )
    rows = zip(true, false, node.outputs, strict=True)
    return [branch.result([one, other], y.spec) for one, other, y in rows]


def _open_loop(
    loop: Loop, body: Graph, init: Sequence[Value], before: Sequence[Value], after: Sequence[Value]
) -> Sequence[Value]:
    """The body takes `before`, then the carries, and then `after`."""
    specs = [parameter.spec for parameter in body.parameters[len(before) :]]
    carries = list(map(loop.carry, init, specs))
    following, ys = split(open_graph(body, [*before, *carries, *after], loop.body), len(carries))
    for carry, value in zip(carries, following, strict=True):
        carry.following = value
    return [*(carry.last for carry in carries), *map(loop.stack, ys)]


def _open_while(node: Node, inputs: Sequence[Value], block: Block) -> Sequence[Value]:
    init, fixed = split(inputs, len(node.outputs))
    return _open_loop(block.append(Loop(node.origin, None)), node.attrs["body"], init, (), fixed)


def _open_scan(node: Node, inputs: Sequence[Value], block: Block) -> Sequence[Value]:
    loop = block.append(Loop(node.origin, node.attrs["length"], node.attrs["reverse"]))
    init, xs, fixed = split(inputs, node.attrs["carried"], node.attrs["scanned"])
    return _open_loop(loop, node.attrs["body"], init, (), [*map(loop.row_of, xs), *fixed])


def _open_unwind(node: Node, inputs: Sequence[Value], block: Block) -> Sequence[Value]:
    init, totals, fixed = split(inputs, len(node.attrs["body"].outputs), len(node.outputs))
    forward = block.append(Loop(node.origin, None))
    _open_loop(forward, node.attrs["body"], init, (), fixed)
    backward = block.append(Loop(node.origin, None, unwinds=forward))
    return _open_loop(backward, node.attrs["step_back"], totals, forward.carries, fixed)


_OPENERS: dict[str, Callable[[Node, Sequence[Value], Block], Sequence[Value]]] = {
    "Cond": _open_cond,
    "While": _open_while,
    "Scan": _open_scan,
    "Unwind": _open_unwind,
}


def close_block(
    name: str, parameters: Sequence[Value], block: Block, outputs: Sequence[Value]
) -> Graph:
    """A block as a graph. `parameters` has all that it reads from outside."""
    values = {x: Value(x.spec) for x in parameters}
    nodes = []
    for step in block.in_order():
        node = _as_node(step)
        inputs = tuple(x if x.constant is not None else values[x] for x in node.inputs)
        values.update({y: Value(y.spec) for y in node.outputs})
        results = tuple(values[y] for y in node.outputs)
        nodes.append(Node(node.op, node.attrs, inputs, results, node.origin))
    results = tuple(x if x.constant is not None else values[x] for x in outputs)
    return Graph(name, [values[x] for x in parameters], nodes, results)


def _read_from_outside(owner: Step, outputs: Sequence[Value]) -> list[Value]:
    steps = [inner for block in owner.blocks() for step in block.steps for inner in step.walk()]
    read = dict.fromkeys([*(x for step in steps for x in step.operands()), *outputs])
    return [x for x in read if x.constant is None and not owner.holds(x)]


def _as_node(step: Step) -> Node:
    if isinstance(step, Plain):
        return Node(step.op, step.attrs, tuple(step.inputs), tuple(step.outputs), step.origin)
    if isinstance(step, Branch):
        return _branch_as_node(step)
    assert isinstance(step, Loop)
    return _loop_as_node(step)


def _branch_as_node(branch: Branch) -> Node:
    outputs = [[result.sides[i] for result in branch.results] for i in (0, 1)]
    fixed = _read_from_outside(branch, [*outputs[0], *outputs[1]])
    attrs = {
        name: close_block(name, fixed, side, values)
        for name, side, values in zip(("if_true", "if_false"), branch.sides, outputs, strict=True)
    }
    inputs = (branch.predicate, *fixed)
    return Node(find_op("Cond"), attrs, inputs, tuple(branch.results), branch.origin)


def _loop_as_node(loop: Loop) -> Node:
    outputs = [*(x.following for x in loop.carries), *(x.value for x in loop.stacked)]
    fixed = _read_from_outside(loop, outputs)
    body = close_block("body", [*loop.carries, *loop.rows, *fixed], loop.body, outputs)
    inputs = (*(x.first for x in loop.carries), *(x.array for x in loop.rows), *fixed)
    results = (*(x.last for x in loop.carries), *loop.stacked)
    if loop.length is None:
        return Node(find_op("While"), {"body": body}, inputs, results, loop.origin)
    attrs = {
        "body": body,
        "carried": len(loop.carries),
        "scanned": len(loop.rows),
        "length": loop.length,
        "reverse": loop.reverse,
    }
    return Node(find_op("Scan"), attrs, inputs, results, loop.origin)
