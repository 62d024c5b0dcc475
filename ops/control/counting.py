"""The reverse pass of a `While` in plain loops, for back ends that cannot grow a stack."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from unified.core.dtypes import int64
from unified.core.tensor import Tensor
from unified.graph.ir import Graph, split
from unified.graph.recompute import run_again
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.identity import astype
from unified.ops.control.loops import while_loop
from unified.ops.math.arithmetic import minimum, sqrt

_Carry: TypeAlias = Sequence[Tensor]
#: A number of steps, and the carry after them.
_Counted: TypeAlias = tuple[Tensor, _Carry]


def unwind_by_counting(*operands: Tensor, body: Graph, step_back: Graph) -> Sequence[Tensor]:
    """`Unwind` in plain loops, which store nothing: `n` steps take about `n ** 1.5`."""
    init, start, fixed = split(operands, len(body.outputs), len(step_back.outputs))
    zero = to_tensor(0)

    def counted_step(state: _Counted) -> _Counted:
        return state[0] + 1, run_again(body, *state[1], *fixed)

    def advance(carry: _Carry, steps: Tensor) -> _Carry:
        last: _Counted = while_loop(lambda state: state[0] < steps, counted_step, (zero, carry))
        return last[1]

    def count_down(
        count: Tensor, visit: Callable[[Tensor, _Carry], _Carry], totals: _Carry
    ) -> _Carry:
        def step(state: _Counted) -> _Counted:
            return state[0] - 1, visit(state[0] - 1, state[1])

        last: _Counted = while_loop(lambda state: state[0] > 0, step, (count, totals))
        return last[1]

    def unwind_segment(number: Tensor, totals: _Carry) -> _Carry:
        first = advance(init, number * stride)
        return count_down(
            minimum(stride, steps - number * stride),
            lambda i, so_far: run_again(step_back, *advance(first, i), *so_far, *fixed),
            totals,
        )

    steps = while_loop(lambda state: state[1][0], counted_step, (zero, init))[0]
    stride = astype(sqrt(steps), int64) + 1
    return count_down((steps + stride - 1) // stride, unwind_segment, start)
