"""Running a graph's loops in chunks of a few steps, so that each chunk can be checkpointed."""

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import TypeAlias

from attrs import evolve, frozen

from unified.core.dims import Size, same
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.graph.ir import Graph, Node, Value, split
from unified.graph.replay import call_graph
from unified.ops.array.indexing import along
from unified.ops.basic.creation import to_tensor
from unified.ops.control.definitions import AS_RECORDED, unroll_scan
from unified.ops.control.loops import run_scan, run_while

Tensors: TypeAlias = Sequence[Tensor]
# The ops that run their graphs at most once, so that the loops in those are outermost too.
_RUN_ONCE = ("Cond", "Checkpoint")


def has_loop(graph: Graph) -> bool:
    """Whether there is any loop for `Chunking` to cut."""
    return any(
        node.op_type in ("Scan", "While")
        or (node.op_type in _RUN_ONCE and any(map(has_loop, node.subgraphs())))
        for node in graph.nodes
    )


def _without_unused_rows(scan: Node, used: Container[Value]) -> Node:
    """A scan also stacks its carry from every step, which would defeat the purpose."""
    body, carried = scan.attrs["body"], scan.attrs["carried"]
    kept = [i for i, y in enumerate(scan.outputs) if i < carried or y in used]
    body = evolve(body, outputs=[body.outputs[i] for i in kept])
    outputs = tuple([scan.outputs[i] for i in kept])
    return evolve(scan, outputs=outputs, attrs={**scan.attrs, "body": body})


@frozen
class Chunking:
    """A way to run each outermost loop as a loop over chunks."""

    #: The most steps in a chunk.
    steps: int
    #: Runs a chunk.
    call: Callable[[Callable[[], Tensors]], Tensors]

    def apply_to(self, graph: Graph) -> Graph:
        """A graph that takes this way when it is replayed. It is good for nothing else."""
        used = {*graph.outputs, *(x for node in graph.nodes for x in node.inputs)}

        def chunked(node: Node) -> Node:
            if node.op_type == "Scan":
                node = _without_unused_rows(node, used)
                return evolve(node, op=evolve(node.op, unroll=self._scan))
            if node.op_type == "While":
                return evolve(node, op=evolve(node.op, unroll=self._while))
            if node.op_type in _RUN_ONCE:
                graphs = {name: self.apply_to(x) for name, x in node.named_subgraphs().items()}
                return evolve(node, attrs={**node.attrs, **graphs})
            return node

        return evolve(graph, nodes=map(chunked, graph.nodes))

    def _while(self, *operands: Tensor, body: Graph) -> Tensors:
        init, fixed = split(operands, len(body.outputs))

        def step(state: Tensors) -> Tensors:
            _, count, *carry = state
            carry = call_graph(body, *carry, *fixed)
            return [carry[0] & (count + 1 < self.steps), count + 1, *carry]

        def chunk(carry: Tensors) -> Tensors:
            start: Tensors = [carry[0], to_tensor(0), *carry]
            return run_while(step, start, AS_RECORDED)[2:]

        return run_while(lambda carry: self.call(partial(chunk, carry)), init, AS_RECORDED)

    def _scan(
        self,
        *operands: Tensor,
        body: Graph,
        carried: int,
        scanned: int,
        length: Size,
        reverse: bool,
    ) -> Tensors:
        init, xs, fixed = split(operands, carried, scanned)
        scan = partial(unroll_scan, body=body, carried=carried, scanned=scanned, reverse=reverse)

        def chunk(steps: Size, carry: Tensors, rows: Tensors) -> tuple[Tensors, Tensors]:
            last, ys = split(self.call(lambda: scan(*carry, *rows, *fixed, length=steps)), carried)
            return last, ys

        def part(start: Size, steps: Size) -> Tensors:
            return [along(x, 0, start, start + steps) for x in xs]

        def reshaped(x: Tensor, leading: int, *sizes: Size) -> Tensor:
            return apply("Reshape", x, shape=(*sizes, *x.shape[leading:]))

        count, left_over = length // self.steps, length % self.steps
        if same(count, 0):
            carry, ys = chunk(length, init, xs)
            return [*carry, *ys]
        # The steps that are left over run last, so in reverse they are the first rows.
        whole = count * self.steps
        rows = [reshaped(x, 1, count, self.steps) for x in part(left_over if reverse else 0, whole)]
        carry, ys = run_scan(partial(chunk, self.steps), init, rows, count, reverse, AS_RECORDED)
        ys = [reshaped(y, 2, whole) for y in ys]
        if not same(left_over, 0):
            carry, later = chunk(left_over, carry, part(0 if reverse else whole, left_over))
            pairs = zip(later, ys, strict=True) if reverse else zip(ys, later, strict=True)
            ys = [apply("Concat", *pair, axis=0) for pair in pairs]
        return [*carry, *ys]
