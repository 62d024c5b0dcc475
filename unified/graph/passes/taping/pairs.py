"""Finding each loop that has a backward loop, and taping the pair."""

from unified.graph.ir import Graph
from unified.graph.passes.simplify import simplify
from unified.graph.passes.taping.blocks import Block, Loop, Plain, Step
from unified.graph.passes.taping.conversion import close_block, open_graph
from unified.graph.passes.taping.merging import Merger, can_move
from unified.graph.passes.taping.recovery import Taping, rewrite_loop
from unified.graph.passes.taping.residuals import choose
from unified.graph.passes.taping.splitting import Splitter, forward_loop_of


def tape_loops(graph: Graph) -> Graph:
    """The same function, whose loops store only what their backward loops need."""
    graph = simplify(graph)
    block = Block(None)
    outputs = open_graph(graph, graph.parameters, block)
    _tape_block(block, set())
    return simplify(close_block(graph.name, graph.parameters, block, outputs))


def _tape_block(block: Block, done: set[Step]) -> None:
    """Outer pairs come first, as they take with them the inner ones that are worth storing."""
    # In a second derivative, a backward loop has one of its own, which has to find it as it was.
    for step in reversed(block.in_order()):
        if isinstance(step, Loop) and step not in done:
            forward = forward_loop_of(step)
            if forward is not None and forward.block is block:
                done.update(_tape_pair(forward, step))
    for step in block.steps:
        if isinstance(step, Plain) and step.op.unroll:
            graphs = {k: tape_loops(x) for k, x in step.attrs.items() if isinstance(x, Graph)}
            step.attrs = {**step.attrs, **graphs}
        for inner in step.blocks():
            _tape_block(inner, done)


def _tape_pair(forward: Loop, backward: Loop) -> list[Step]:
    """Gives the backward loops and branches that it has rewritten."""
    merger, block = Merger(), forward.block
    # An `Unwind` would run its loop a second time.
    if backward.unwinds and can_move(forward) and (twin := merger.find_loop(forward, block)):
        merger.merge_loop(forward, twin)
        block.steps.remove(forward)
        forward = twin
    splitter = Splitter(merger, forward)
    splitter.split_loop(backward, forward)
    needed = [merger.name(value) for step in backward.walk() for value in step.operands()]
    taping = Taping(merger, splitter.partners, choose(forward, needed))
    rewrite_loop(taping, forward, backward)
    return list(splitter.partners)
