"""Writing values into an array, in the loop that computes them, even if they read that array."""

import math
import operator
from collections.abc import Sequence

from unified.graph.ir import Node, Value
from unified.native.ir.expr import Buffer, Expr, Load, Select, select
from unified.native.ir.indexing import affine, bounds, flat_offset, indices, size_of, terms, view
from unified.native.ir.steps import Store
from unified.native.ir.traversal import Numbering, loads, transform
from unified.native.lower.lowering import Lowering, element_count, shape_of
from unified.native.lower.schedule import whole_buffer


def _may_cross(read: Expr, written: Expr) -> bool:
    """Whether one point of a loop may read what another writes. Each writes a place of its own."""
    number, shared = Numbering(), dict[int, Expr]()

    def merged(offset: Expr) -> Expr:
        parts, constant = terms(offset)
        return affine([(shared.setdefault(number(x), x), w) for x, w in parts.items()], constant)

    written = merged(written)
    gap = affine([(merged(read), 1), (written, -1)])
    if gap.vars:
        return True
    moving = {part: weight for part, weight in terms(written)[0].items() if part.vars}
    first, last = bounds(affine(moving.items()))
    weights, constant = terms(gap)
    # As for two columns of a matrix, and as for two rows.
    is_between_steps = max(map(abs, bounds(gap))) < math.gcd(*moving.values())
    is_past_the_end = last - first < math.gcd(*weights.values(), constant)
    return not (is_between_steps or is_past_the_end)


def _without_crossing(lowering: Lowering, values: Value, source: Buffer, offset: Expr) -> Expr:
    """A formula for the values that can be evaluated while they are written into `source`."""
    formula, materialise = lowering.formula(values), lowering.schedule.materialise
    crossing = {x for x in loads([formula]) if x.buffer is source and _may_cross(x.offset, offset)}
    large = {load for load in crossing if size_of(load.vars) == element_count(values)}

    def with_copies(part: Expr) -> Expr:
        return transform([part], lambda x, _: materialise(x) if x in crossing else None)[0]

    if not large:
        return with_copies(formula)
    if isinstance(formula, Select) and large.isdisjoint(loads(formula.args[::2])):
        # It stays plain that a masked write changes nothing outside its mask.
        mask, new, old = formula.args
        return select(with_copies(mask), materialise(new), with_copies(old))
    return lowering.stored(values)


def write_into(
    lowering: Lowering,
    node: Node,
    base: Expr,
    values: Value,
    place: Sequence[Expr],
    *,
    is_unique: bool = True,
) -> Expr:
    """`base`, with `values` written or added at the index `place`.

    It `is_unique` if no two of them have the same place.
    """
    shape, schedule = shape_of(node.outputs[0]), lowering.schedule
    offset, formula, source = flat_offset(place, shape), lowering.formula(values), None
    if isinstance(base, Load) and any(load.buffer is base.buffer for load in loads([formula])):
        if is_unique and formula.vars and offset.vars and whole_buffer(base, shape):
            source = base.buffer
            formula = _without_crossing(lowering, values, source, offset)
        else:
            formula = lowering.stored(values)
    buffer = schedule.writable(base, shape)

    def from_the_target(load: Expr, args: tuple[Expr, ...]) -> Expr | None:
        return buffer.at(args[0]) if isinstance(load, Load) and load.buffer is source else None

    if values.spec.size:
        formula = transform([formula], from_the_target)[0] if source else formula
        combine = operator.add if node.attrs.get("accumulate") else None
        store = Store(buffer, offset, formula, combine)
        schedule.store(indices(shape_of(values)), store, overwrites=True)
    return view(buffer, shape)
