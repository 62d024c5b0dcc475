"""Arranging a kernel's loops: which works on vectors, their order, and how tasks share them."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unified.native.bands import LONG_COLUMN, SMALLEST_BLOCK
from unified.native.evaluator import stride
from unified.native.expr import (
    Expr,
    Var,
    affine,
    are_adjacent,
    const,
    extent_of,
    flat_offset,
    index_along,
    is_static,
    substitute,
    terms,
    transform,
)
from unified.native.machine import Machine
from unified.native.steps import Buffer, Kernel, Store
from unified.native.threads import task_count

# The vector loop is cut where a padded operand begins or ends, into at most this many parts.
_MOST_SEGMENTS = 7
# Rough costs of moving one element on its own, and of folding a vector's lanes, in vector ops.
_SCATTERED, _FOLD = 1.5, 4
# An operand is copied into a better layout if each element is then used this often.
_LEAST_REUSE = 8
_SMALLEST_REARRANGED = 1024
# Folds run inside the vector loop, in registers, if they are this short or that loop is.
_SHORT_FOLD, _FEW_VECTORS = 64, 4
_ENOUGH_TASKS = 8
# Columns are read up to so many side by side.
_WIDEST_BAND, _LINE_BYTES = 16, 64
# So few elements are quicker one by one than shuffled in and out of a vector.
_MOST_SPELT_OUT = 4


class Nest(NamedTuple):
    """A kernel whose domain is in the order of its loops."""

    kernel: Kernel
    #: The loop that works on vectors of `lanes` elements.
    along: Var | None
    lanes: int
    #: The loop that tasks share out, and the index of the task.
    shared: Var | None = None
    task: Var | None = None


def formulas_of(stores: Sequence[Store]) -> list[Expr]:
    """The offset and the value of each store."""
    return [formula for store in stores for formula in (store.offset, store.value)]


def rewritten(stores: Sequence[Store], formulas: Sequence[Expr]) -> list[Store]:
    """The stores with other `formulas_of`."""
    pairs = zip(stores, formulas[::2], formulas[1::2], strict=True)
    return [store._replace(offset=offset, value=value) for store, offset, value in pairs]


def _merge_loops(kernel: Kernel) -> Kernel:
    """The kernel with one loop for each run of indices that walks through memory evenly."""
    adjacent = are_adjacent([s.value for s in kernel.stores], [s.offset for s in kernel.stores])
    runs: list[list[Var]] = []
    for index in kernel.domain:
        if runs and adjacent(runs[-1][-1], index):
            runs[-1].append(index)
        else:
            runs.append([index])
    domain = tuple(Var(run[-1].axis, math.prod(index.extent for index in run)) for run in runs)
    mapping: dict[Expr, Expr] = dict.fromkeys(kernel.domain, const(0))
    mapping |= {run[-1]: merged for run, merged in zip(runs, domain, strict=True)}
    return Kernel(domain, rewritten(kernel.stores, substitute(formulas_of(kernel.stores), mapping)))


def _cuts(nodes: Sequence[Expr], index: Var) -> list[int]:
    """Positions along `index` between which no padded operand begins or ends."""
    cuts = {0, index.extent}
    for node in nodes:
        if node.op == "clamp" and (form := terms(node.args[0]))[0] in ({index: 1}, {index: -1}):
            constant = form[1]
            first = -constant if form[0][index] == 1 else constant - node.data + 1
            cuts |= {min(max(cut, 0), index.extent) for cut in (first, first + node.data)}
    return sorted(cuts) if len(cuts) <= _MOST_SEGMENTS + 1 else [0, index.extent]


def segments(kernel: Kernel, index: Var) -> list[tuple[Expr, list[Store]]]:
    """For each part of the loop over `index`: its own index, and the stores, simplified."""
    segments = []
    for start, stop in itertools.pairwise(_cuts(kernel.nodes(), index)):
        local = index_along(-1, stop - start)
        formulas = substitute(formulas_of(kernel.stores), {index: affine([(local, 1)], start)})
        segments.append((local, rewritten(kernel.stores, formulas)))
    return segments


def _size(index: Sequence[Var] | frozenset[Var]) -> int:
    return math.prod(each.extent for each in index)


def _is_reused(kernel: Kernel, offset: Expr) -> bool:
    """Whether a copy of what lies at this offset would cost little beside the kernel."""
    worth = max(_SMALLEST_REARRANGED, _LEAST_REUSE * _size(offset.vars))
    return is_static(offset) and kernel.size >= worth


def _cost_along(kernel: Kernel, index: Var, lanes: int) -> float:
    """The rough cost per element of vectorising along `index`; infinite if stores forbid it."""
    for store in kernel.stores:
        step = stride(store.offset, index)
        if step is None or (step == 0 and store.initial is None):
            return math.inf
    local, stores = max(segments(kernel, index), key=lambda part: extent_of(part[0]))
    nodes, along = Kernel((), stores).nodes(), local if isinstance(local, Var) else None
    moves = [(node.args[0], True) for node in nodes if node.op == "load"]
    moves += [(store.offset, store.initial is not None) for store in stores]
    scattered = sum(
        _size(offset.vars) / kernel.size if movable and _is_reused(kernel, offset) else 1
        for offset, movable in moves
        if stride(offset, along) not in (0, 1)
    )
    folds = sum(store.combine is not None and along not in store.offset.vars for store in stores)
    per_vector = 2 + sum(node.own_cost for node in nodes if along in node.vars)
    per_row = math.ceil(index.extent / lanes) * per_vector + _FOLD * folds
    return per_row / index.extent + _SCATTERED * scattered


def _lanes(kernel: Kernel, machine: Machine) -> int:
    data = [x.dtype for x in kernel.nodes() if x.dtype.kind == "f" or x.op == "load"]
    widest = max(4, *(x.itemsize for x in (*data, *(s.buffer.dtype for s in kernel.stores))))
    return max(machine.vector_bytes // widest, 1)


def _ordered(kernel: Kernel, along: Var, lanes: int) -> tuple[Var, ...]:
    others = [index for index in kernel.domain if index != along]
    kept = [s.offset.vars for s in kernel.stores if s.combine]
    is_scatter = any(s.combine and s.initial is None for s in kernel.stores)
    if is_scatter or not any(along in each for each in kept):
        return (*others, along)
    inner: list[Var] = []
    for index in reversed(others):
        short = _size([index, *inner]) <= _SHORT_FOLD or along.extent <= _FEW_VECTORS * lanes
        if short and not any(index in each for each in kept):
            inner.insert(0, index)
    return (*(index for index in others if index not in inner), along, *inner)


def _in_bands(kernel: Kernel, along: Var) -> Kernel:
    """If the vector loop walks down the columns of a matrix, it takes several at a time.

    Each line of the cache is then fetched once, and `bands` can turn whole blocks round.
    """
    stores = kernel.stores
    is_ordered = any(s.initial is None and (s.combine or not is_static(s.offset)) for s in stores)
    if kernel.domain[-1] != along or kernel.size < _SMALLEST_REARRANGED or is_ordered:
        return kernel
    places = [(x.args[0], x.dtype) for x in kernel.nodes() if x.op == "load"]
    places += [(store.offset, store.buffer.dtype) for store in stores]
    far = [
        offset
        for offset, dtype in places
        if abs(stride(offset, along) or 0) * dtype.itemsize >= _LINE_BYTES
        and not _is_reused(kernel, offset)
    ]
    for index in kernel.domain[:-1]:
        width = math.gcd(index.extent, _WIDEST_BAND)
        if width < SMALLEST_BLOCK and along.extent >= LONG_COLUMN:
            width = max(n for n in range(1, _WIDEST_BAND + 1) if index.extent % n == 0)
        # A fold over the vector loop has to finish before its place moves on.
        blocked = any(index in s.offset.vars and along not in s.offset.vars for s in stores)
        if width >= SMALLEST_BLOCK and not blocked and any(stride(x, index) == 1 for x in far):
            band = index_along(index.axis, index.extent // width)
            column = Var(max(each.axis for each in kernel.domain) + 1, width)
            moved: dict[Expr, Expr] = {index: affine([(band, width), (column, 1)])}
            outer = [band if each == index else each for each in kernel.domain]
            return Kernel(
                (*(each for each in outer if isinstance(each, Var)), column),
                rewritten(stores, substitute(formulas_of(stores), moved)),
            )
    return kernel


def _cycles(kernel: Kernel, cost: float) -> float:
    """A rough time: for the arithmetic, and for moving the buffers through the caches."""
    buffers = {*kernel.reads(), *kernel.writes()}
    moved = sum(min(x.size, kernel.size) * x.dtype.itemsize for x in buffers)
    return kernel.size * cost / 2 + moved / 16


def _sharing(nest: Nest, cycles: float) -> tuple[Var | None, int]:
    """The loop to share out, and among how many tasks. Neither depends on the number of threads."""
    best: tuple[Var | None, int] = None, 1
    wanted = task_count(cycles)
    for index in nest.kernel.domain if wanted > 1 else ():
        folding = [s for s in nest.kernel.stores if not stride(s.offset, index)]
        if any(s.initial is None for s in folding):
            continue
        # Each task folds into a copy of its own, and adding those up must stay cheap.
        affordable = int(cycles / (1 + 4 * sum(s.buffer.size for s in folding)))
        pieces = index.extent // (4 * nest.lanes if index == nest.along else 1)
        if (tasks := min(wanted, pieces, affordable)) > best[1]:
            best = index, tasks if tasks > _ENOUGH_TASKS else tasks - tasks % 2
        if best[1] >= min(wanted, _ENOUGH_TASKS):
            break
    return best


def _stand_in(like: Buffer, index: Sequence[Var]) -> tuple[Buffer, Expr]:
    """A new buffer with these axes, and the offset in it."""
    offset = flat_offset(index, tuple(each.extent for each in index))
    return Buffer(like.dtype, _size(index)), offset


def _with_stand_ins(nest: Nest) -> tuple[list[Kernel], Kernel, list[Kernel]]:
    """The kernel on buffers that suit its loops, between the kernels that fill and empty those."""
    kernel, along, before, after = nest.kernel, nest.along, [], []

    def own_axes(offset: Expr) -> tuple[Var, ...]:
        return tuple(sorted(offset.vars, key=lambda x: (x == along, kernel.domain.index(x))))

    def is_awkward(offset: Expr) -> bool:
        return stride(offset, along) not in (0, 1) and _is_reused(kernel, offset)

    def copied(node: Expr, _: object) -> Expr | None:
        if node.op != "load" or not is_awkward(node.args[0]):
            return None
        buffer, offset = _stand_in(node.data, own_axes(node.args[0]))
        before.append(Kernel(own_axes(offset), [Store(buffer, offset, node)]))
        return buffer.at(offset)

    stores = rewritten(kernel.stores, transform(formulas_of(kernel.stores), copied))
    for i, store in enumerate(stores):
        per_task = [nest.task] if nest.task and nest.shared not in store.offset.vars else []
        if store.initial is not None and (per_task or is_awkward(store.offset)):
            index = (*per_task, *own_axes(store.offset))
            buffer, offset = _stand_in(store.buffer, index)
            stores[i] = store._replace(buffer=buffer, offset=offset)
            after.append(Kernel(index, [store._replace(value=buffer.at(offset))]))
    return before, Kernel(kernel.domain, stores), after


def fold_depth(kernel: Kernel, store: Store) -> int:
    """The number of loops outside those in which a store keeps to one place."""
    return max((i + 1 for i, x in enumerate(kernel.domain) if x in store.offset.vars), default=0)


def revisits(kernel: Kernel, store: Store) -> bool:
    """Whether the store folds into memory that holds a value already."""
    outer = kernel.domain[: fold_depth(kernel, store)]
    return store.initial is None or not store.offset.vars.issuperset(outer)


def _start(store: Store, initial: Expr) -> Kernel:
    index = index_along(0, store.buffer.size)
    return Kernel(tuple(index.vars), [Store(store.buffer, index, initial)])


def _point_by_point(kernel: Kernel) -> Kernel:
    stores = []
    for point in itertools.product(*(range(index.extent) for index in kernel.domain)):
        places: dict[Expr, Expr] = dict(zip(kernel.domain, map(const, point), strict=True))
        stores += rewritten(kernel.stores, substitute(formulas_of(kernel.stores), places))
    return Kernel((), rewritten(stores, transform(formulas_of(stores), _with_zeros_last)))


def _with_zeros_last(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
    """Adding 0 only makes 0 of -0, so a sum needs that once. Gradients of slices add many."""

    def is_zero(x: Expr) -> bool:
        return x.is_const(0) and math.copysign(1, x.data) > 0

    if node.op != "fadd":
        return None
    bare = [x.args[0] if x.op == "fadd" and is_zero(x.args[1]) else x for x in args]
    kept = [x for x in bare if not is_zero(x)]
    if kept == [*args] or not kept:
        return None
    return functools.reduce(operator.add, kept) + 0


def arrange(kernel: Kernel, machine: Machine) -> Iterator[Nest]:
    """The nests that do a kernel's work, in order."""
    if kernel.size <= _MOST_SPELT_OUT and not any(store.combine for store in kernel.stores):
        kernel = _point_by_point(kernel)
    if not kernel.domain:
        yield Nest(kernel, None, 1)
        return
    kernel = _merge_loops(kernel)
    lanes = _lanes(kernel, machine)
    costs = {index: _cost_along(kernel, index, lanes) for index in reversed(kernel.domain)}
    along = min(costs, key=costs.__getitem__)
    if (cost := costs[along]) == math.inf:
        along, lanes, cost = kernel.domain[-1], 1, sum(x.own_cost for x in kernel.nodes())
    nest = Nest(
        _in_bands(Kernel(_ordered(kernel, along, lanes), kernel.stores), along), along, lanes
    )
    shared, tasks = _sharing(nest, _cycles(kernel, cost))
    if shared is not None:
        task = Var(max(index.axis for index in nest.kernel.domain) + 1, tasks)
        nest = nest._replace(shared=shared, task=task)
    before, kernel, after = _with_stand_ins(nest)
    before += [_start(s, s.initial) for s in kernel.stores if s.initial and revisits(kernel, s)]
    for other in before:
        yield from arrange(other, machine)
    yield nest._replace(kernel=kernel)
    for other in after:
        yield from arrange(other, machine)
