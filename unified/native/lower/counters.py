"""Finding the counters among a loop's carried values, and the `While` that only counts."""

from unified.core.dtypes import int64
from unified.graph.ir import Graph, Node, Value
from unified.native.ir.expr import Expr, intrinsic
from unified.native.lower.lowering import Lowering


class Counters:
    """The carried integers to which each step adds a constant."""

    def __init__(self, body: Graph, carried: int) -> None:
        self._body, self._carried = body, carried
        self._makers = {value: node for node in body.nodes for value in node.outputs}
        #: What a step adds, by the position in the carry.
        self.increments: dict[int, int] = {}
        for i, (before, after) in enumerate(
            zip(body.parameters, body.outputs[:carried], strict=False)
        ):
            if before.spec.dtype == int64 and not before.spec.shape:
                start, added = self._as_sum(after)
                if start is before:
                    self.increments[i] = added

    def _origin(self, value: Value) -> tuple[Value, Node | None]:
        """The first value that equals this one, and the node that makes it."""
        while (node := self._makers.get(value)) and node.op_type in ("Cast", "Identity"):
            if node.inputs[0].spec.dtype != value.spec.dtype:
                break
            value = node.inputs[0]
        return value, node

    def _as_sum(self, value: Value) -> tuple[Value, int]:
        """An int64, as another and a constant."""
        value, node = self._origin(value)
        if node and node.op_type in ("Add", "Sub") and _are_integers(node):
            left, right = node.inputs
            if right.constant is not None:
                sign = 1 if node.op_type == "Add" else -1
                return self._origin(left)[0], sign * int(right.constant)
            if left.constant is not None and node.op_type == "Add":
                return self._origin(right)[0], int(left.constant)
        return value, 0

    def _condition(self) -> tuple[Value, Value, bool] | None:
        """`(a, b, is_inclusive)`, if a `While` goes on for as long as `a < b`, or `a <= b`."""
        node = self._origin(self._body.outputs[0])[1]
        is_negated = False
        if node and node.op_type == "Not":
            node, is_negated = self._origin(node.inputs[0])[1], True
        if not (node and node.op_type in ("Less", "LessEqual") and _are_integers(node)):
            return None
        low, high = node.inputs[::-1] if is_negated else node.inputs
        return low, high, (node.op_type == "LessEqual") != is_negated

    def count(self, lowering: Lowering, loop: Node) -> Expr | None:
        """How many steps a `While` takes if it takes any, where that is known as it starts."""
        if (condition := self._condition()) is None:
            return None
        low, high, is_inclusive = condition
        operands = dict(zip(self._body.parameters, loop.inputs, strict=True))
        fixed = self._body.parameters[self._carried :]
        for i, increment in self.increments.items():
            counter, parameter = low if increment > 0 else high, self._body.parameters[i]
            bound = self._origin(high if increment > 0 else low)[0]
            is_tested = abs(increment) == 1 and self._as_sum(counter) == (parameter, increment)
            if is_tested and (bound in fixed or bound.constant is not None):
                ends = [operands.get(bound, bound), operands[parameter]][::increment]
                count = intrinsic("ssub.sat", *map(lowering.formula, ends))
                count = intrinsic("sadd.sat", count, 1) if is_inclusive else count
                return intrinsic("smax", count, 1)
        return None


def _are_integers(node: Node) -> bool:
    """Whether each operand is one int64. A Python integer may be too large for that."""
    return all(
        x.spec.dtype == int64
        and not x.spec.shape
        and (x.constant is None or abs(int(x.constant)) < 2**63)
        for x in node.inputs
    )
