"""Two versions of a kernel whose positions may wrap around an axis, and as a rule do not."""

from collections.abc import Iterator

from attrs import evolve

from unified.core.dtypes import bool_
from unified.native.ir.expr import Expr, Var, Wrap, const
from unified.native.ir.indexing import terms
from unified.native.ir.ramps import Ramp, as_ramp
from unified.native.ir.steps import Kernel, formulas_of, with_formulas
from unified.native.ir.traversal import transform


def _stays_inside(ramp: Ramp, size: int, kernel: Kernel) -> Expr:
    """Whether the ramp is in `range(size)` at every point that the kernel runs."""
    weights, constant = terms(ramp.offset)
    lowest: Expr = const(constant)
    highest: Expr = const(constant)
    for index, weight in weights.items():
        assert isinstance(index, Var)
        last = kernel.limits[index] - 1 if index in kernel.limits else const(index.extent - 1)
        if weight > 0:
            highest += last * weight
        else:
            lowest += last * weight
    start = ramp.start or const(0)
    return (start >= -lowest) & (start < size - highest)


def versions(kernel: Kernel) -> Iterator[Kernel]:
    """Kernels of which one runs. In the first, each position that could wrap has a stride."""
    ramps: list[tuple[Ramp, int]] = []

    def straighten(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if not isinstance(node, Wrap) or not (ramp := as_ramp(node.args[0])):
            return None
        ramps.append((ramp, node.extent))
        return ramp.unchecked()

    straight = transform(formulas_of(kernel.stores), straighten) if kernel.domain else []
    if not ramps or kernel.condition is not None:
        yield kernel
        return
    fits: Expr = const(True, bool_)
    for ramp, size in ramps:
        fits &= _stays_inside(ramp, size, kernel)
    yield evolve(kernel, stores=with_formulas(kernel.stores, straight), condition=fits)
    yield evolve(kernel, condition=~fits)
