"""Reductions and running totals in which the two parts mix. Each becomes a `Scan` over pairs."""

import math
from collections.abc import Callable, Sequence

from unified.core.opdef import find_op
from unified.core.shapes import normalize_axes, normalize_axis
from unified.core.spec import TensorSpec
from unified.graph.complex_pairs import arithmetic
from unified.graph.complex_pairs.parts import Pair, Recorder
from unified.graph.ir import Graph, Node, Value

_FIRST_ROW, _LATER_ROWS = (0, 1, 1), (1, None, 1)


def _scan(step: Callable[..., Pair], start: Pair, rows: Sequence[Pair]) -> tuple[Pair, Pair]:
    """Runs `total = step(total, *row)` down the first axis. Gives the last total, and each."""
    outer, (length, *shape) = start.real.recorder, rows[0].real.value.spec.shape
    inner = Recorder(has_multiply_add=outer.has_multiply_add, origin=outer.origin)
    spec = TensorSpec(tuple(shape), start.real.dtype)
    given = [Pair(inner.part(Value(spec)), inner.part(Value(spec))) for _ in (start, *rows)]
    total = [part.value for part in step(*given)]
    body = Graph("step", [part.value for z in given for part in z], inner.nodes, [*total, *total])
    start = start.map(lambda part: part.broadcast_to(spec.shape))
    outputs = outer.record(
        find_op("Scan"),
        [part.value for z in (start, *rows) for part in z],
        body=body,
        carried=2,
        scanned=2 * len(rows),
        length=length,
        reverse=False,
    )
    return Pair(*map(outer.part, outputs[:2])), Pair(*map(outer.part, outputs[2:]))


def _transposed(z: Pair, axes: Sequence[int]) -> Pair:
    return z.map(lambda part: part.apply("Transpose", axes=tuple(axes)))


def _rows(z: Pair, which: object) -> Pair:
    rest = [(None, None, None)] * (z.real.value.spec.ndim - 1)
    return z.map(lambda part: part.apply("Slice", key=(which, *rest)))


def _reduction(node: Node, z: Pair) -> Pair:
    shape, result = node.inputs[0].spec.shape, node.outputs[0].spec
    axes = sorted(normalize_axes(node.attrs["axis"], len(shape)))
    moved = _transposed(z, [*axes, *(axis for axis in range(len(shape)) if axis not in axes)])
    length = math.prod(shape[axis] for axis in axes)
    rows = moved.map(lambda part: part.apply("Reshape", shape=(length, *result.shape)))
    if node.op_type == "Prod":
        return _scan(arithmetic.multiply_unfused, z.like(1), [rows])[0]
    extreme = arithmetic.maximum if node.op_type == "Max" else arithmetic.minimum
    return _scan(extreme, _rows(rows, 0), [rows])[0]


def _next_term(total: Pair, factor: Pair, term: Pair) -> Pair:
    return arithmetic.add(term, arithmetic.multiply(factor, total))


def _running_total(node: Node, *operands: Pair) -> Pair:
    ndim = node.outputs[0].spec.ndim
    axis = normalize_axis(node.attrs["axis"], ndim)
    order = [*range(ndim)]
    order[0], order[axis] = axis, 0
    *factors, terms = [_transposed(z, order) for z in operands]
    step = _next_term if factors else arithmetic.multiply_unfused
    _, later = _scan(step, _rows(terms, 0), [*factors, _rows(terms, _LATER_ROWS)])
    pairs = zip(_rows(terms, _FIRST_ROW), later, strict=True)
    return _transposed(Pair(*[first.apply("Concat", rest, axis=0) for first, rest in pairs]), order)


#: By op type. Each takes the node, and its operands with all of their shapes.
FOLDS: dict[str, Callable[..., Pair]] = {
    **dict.fromkeys(["Prod", "Max", "Min"], _reduction),
    **dict.fromkeys(["CumProd", "Recurrence"], _running_total),
}
