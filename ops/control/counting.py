"""The reverse pass of a `While` in plain loops, for back ends that cannot grow a stack."""

from collections.abc import Callable, Sequence
from typing import Any

from unified.core.dtypes import int64
from unified.core.tensor import Tensor
from unified.graph.ir import Graph, split
from unified.graph.recompute import run_again
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.identity import astype
from unified.ops.control.loops import while_loop
from unified.ops.math.arithmetic import minimum, sqrt


def unwind_by_counting(*operands: Tensor, body: Graph, step_back: Graph) -> Sequence[Tensor]:
    """`Unwind` in plain loops, which store nothing: `n` steps take about `n ** 1.5`."""
    init, start, fixed = split(operands, len(body.outputs), len(step_back.outputs))
    zero = to_tensor(0)

    def counted_step(state: Any) -> Any:
        return state[0] + 1, run_again(body, *state[1], *fixed)

    def advanced(carry: Any, steps: Tensor) -> Any:
        return while_loop(lambda state: state[0] < steps, counted_step, (zero, carry))[1]

    def downwards(count: Tensor, visit: Callable[[Tensor, Any], Any], totals: Any) -> Any:
        def step(state: Any) -> Any:
            return state[0] - 1, visit(state[0] - 1, state[1])

        return while_loop(lambda state: state[0] > 0, step, (count, totals))[1]

    def segment(number: Tensor, totals: Any) -> Any:
        first = advanced(init, number * stride)
        return downwards(
            minimum(stride, steps - number * stride),
            lambda i, so_far: run_again(step_back, *advanced(first, i), *so_far, *fixed),
            totals,
        )

    steps = while_loop(lambda state: state[1][0], counted_step, (zero, init))[0]
    stride = astype(sqrt(steps), int64) + 1
    result: Sequence[Tensor] = downwards((steps + stride - 1) // stride, segment, start)
    return result
