"""Arranging a kernel's loops: which works on vectors, their order, and how tasks share them."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from unified.native.ir.expr import Clamp, Const, Expr, Instruction, Load, Var, const
from unified.native.ir.indexing import (
    affine,
    element_of_new_buffer,
    extent_of,
    index_along,
    is_static,
    size_of,
    stride,
    terms,
)
from unified.native.ir.steps import Kernel, Store, formulas_of, with_formulas
from unified.native.ir.traversal import adjacency_test, loads, substitute, transform
from unified.native.plan.actions import Nest
from unified.native.plan.versions import versions
from unified.native.target import tuning
from unified.native.target.machine import Machine, task_count


def _merge_loops(kernel: Kernel) -> Kernel:
    """The kernel with one loop for each run of indices that walks through memory evenly."""
    adjacent = adjacency_test([s.value for s in kernel.stores], [s.offset for s in kernel.stores])
    runs: list[list[Var]] = []
    for index in kernel.domain:
        if (
            runs
            and kernel.limits.keys().isdisjoint((runs[-1][-1], index))
            and adjacent(runs[-1][-1], index)
        ):
            runs[-1].append(index)
        else:
            runs.append([index])
    domain = tuple(Var(run[-1].axis, math.prod(index.extent for index in run)) for run in runs)
    mapping: dict[Expr, Expr] = dict.fromkeys(kernel.domain, const(0))
    mapping |= {run[-1]: merged for run, merged in zip(runs, domain, strict=True)}
    stores = with_formulas(kernel.stores, substitute(formulas_of(kernel.stores), mapping))
    return evolve(kernel, domain=domain, stores=stores)


def _cuts(nodes: Sequence[Expr], index: Var) -> list[int]:
    """Positions along `index` between which no padded operand begins or ends."""
    cuts = {0, index.extent}
    for node in nodes:
        if not isinstance(node, Clamp):
            continue
        weights, constant = terms(node.args[0])
        if weights in ({index: 1}, {index: -1}):
            first = -constant if weights[index] == 1 else constant - node.extent + 1
            cuts |= {min(max(cut, 0), index.extent) for cut in (first, first + node.extent)}
    return sorted(cuts) if len(cuts) <= tuning.MOST_SEGMENTS + 1 else [0, index.extent]


def segments(kernel: Kernel, index: Var) -> list[tuple[Expr, list[Store]]]:
    """For each part of the loop over `index`: its own index, and the stores, simplified."""
    segments = []
    cuts = [0, index.extent] if index in kernel.limits else _cuts(kernel.nodes(), index)
    for start, stop in itertools.pairwise(cuts):
        local = index_along(-1, stop - start)
        formulas = substitute(formulas_of(kernel.stores), {index: affine([(local, 1)], start)})
        segments.append((local, with_formulas(kernel.stores, formulas)))
    return segments


def _is_reused(kernel: Kernel, offset: Expr) -> bool:
    """Whether a copy of what lies at this offset would cost little beside the kernel."""
    worth = max(tuning.SMALLEST_REARRANGED_KERNEL, tuning.LEAST_REUSE * size_of(offset.vars))
    return is_static(offset) and kernel.size >= worth and not kernel.limits


def _cost_along(kernel: Kernel, index: Var, lanes: int) -> float:
    """The rough cost per element of vectorising along `index`; infinite if stores forbid it."""
    for store in kernel.stores:
        step = stride(store.offset, index)
        if step is None or (step == 0 and store.initial is None):
            return math.inf
    local, stores = max(segments(kernel, index), key=lambda part: extent_of(part[0]))
    nodes, along = Kernel((), stores).nodes(), local if isinstance(local, Var) else None
    moves = [(node.offset, True) for node in nodes if isinstance(node, Load)]
    moves += [(store.offset, store.initial is not None) for store in stores]
    scattered = sum(
        min(
            size_of(offset.vars) / kernel.size if movable and _is_reused(kernel, offset) else 1,
            # Every other element moves by shuffles of whole vectors.
            1 / lanes if stride(offset, along) == 2 else 1,
        )
        for offset, movable in moves
        if stride(offset, along) not in (0, 1)
    )
    reductions = sum(
        store.combine is not None and along not in store.offset.vars for store in stores
    )
    per_vector = 2 + sum(node.own_cost for node in nodes if along in node.vars)
    per_row = math.ceil(index.extent / lanes) * per_vector + tuning.LANE_REDUCTION_COST * reductions
    return per_row / index.extent + tuning.SCATTERED_MOVE_COST * scattered


def _lanes(kernel: Kernel, along: Var, machine: Machine) -> int:
    """How many of its widest values fit a register. A row's position, say, is in no vector."""
    vectors = [x for x in kernel.nodes() if along in x.vars]
    data = [x.dtype for x in vectors if x.dtype.kind == "f" or isinstance(x, Load)]
    widest = max(4, *(x.itemsize for x in (*data, *(s.buffer.dtype for s in kernel.stores))))
    return max(machine.vector_bytes // widest, 1)


def _loop_order(kernel: Kernel, along: Var, lanes: int) -> tuple[Var, ...]:
    others = [index for index in kernel.domain if index != along]
    kept = [s.offset.vars for s in kernel.stores if s.combine]
    is_scatter = any(s.combine and s.initial is None for s in kernel.stores)
    if is_scatter or not any(along in each for each in kept):
        return (*others, along)
    inner: list[Var] = []
    for index in reversed(others):
        if any(index in each for each in kept):
            continue
        is_long = size_of([index, *inner]) > tuning.SHORT_REDUCTION
        if is_long and along.extent > tuning.FEW_VECTORS * lanes:
            break  # A short loop from further out would jump through memory.
        inner.insert(0, index)
    return (*(index for index in others if index not in inner), along, *inner)


def _split_into_bands(kernel: Kernel, along: Var) -> Kernel:
    """If the vector loop walks down the columns of a matrix, it takes several at a time.

    Each line of the cache is then fetched once, and `emit.bands` can transpose whole blocks.
    """
    stores = kernel.stores
    is_ordered = any(s.initial is None and (s.combine or not is_static(s.offset)) for s in stores)
    is_small = kernel.size < tuning.SMALLEST_REARRANGED_KERNEL
    if kernel.domain[-1] != along or is_small or is_ordered or kernel.limits:
        return kernel
    places = [(x.offset, x.dtype) for x in loads(formulas_of(stores))]
    places += [(store.offset, store.buffer.dtype) for store in stores]
    far = [
        offset
        for offset, dtype in places
        if abs(stride(offset, along) or 0) * dtype.itemsize >= tuning.CACHE_LINE_BYTES
        and not _is_reused(kernel, offset)
    ]
    for index in kernel.domain[:-1]:
        width = math.gcd(index.extent, tuning.WIDEST_BAND)
        if width < tuning.NARROWEST_BAND and along.extent >= tuning.SHORTEST_COLUMN_IN_ODD_BANDS:
            width = max(n for n in range(1, tuning.WIDEST_BAND + 1) if index.extent % n == 0)
        # A reduction over the vector loop has to finish before its place moves on.
        blocked = any(index in s.offset.vars and along not in s.offset.vars for s in stores)
        if (
            width >= tuning.NARROWEST_BAND
            and not blocked
            and any(stride(x, index) == 1 for x in far)
        ):
            band = index_along(index.axis, index.extent // width)
            column = Var(max(each.axis for each in kernel.domain) + 1, width)
            moved: dict[Expr, Expr] = {index: affine([(band, width), (column, 1)])}
            outer = [band if each == index else each for each in kernel.domain]
            return Kernel(
                (*(each for each in outer if isinstance(each, Var)), column),
                with_formulas(stores, substitute(formulas_of(stores), moved)),
            )
    return kernel


def _cycles(kernel: Kernel, cost: float) -> float:
    """A rough time: for the arithmetic, and for moving the buffers through the caches."""
    buffers = {*kernel.reads(), *kernel.writes()}
    moved = sum(min(x.size, kernel.size) * x.dtype.itemsize for x in buffers)
    return kernel.size * cost / 2 + moved / 16


def _choose_tasks(nest: Nest, cycles: float) -> tuple[Var | None, int]:
    """The loop to share out, and among how many tasks. Neither depends on the number of threads."""
    best: tuple[Var | None, int] = None, 1
    wanted = task_count(cycles)
    for index in nest.kernel.domain if wanted > 1 else ():
        reducing = [s for s in nest.kernel.stores if not stride(s.offset, index)]
        if any(s.initial is None for s in reducing):
            continue
        # Each task reduces into a copy of its own, and adding those up must stay cheap.
        affordable = int(cycles / (1 + 4 * sum(s.buffer.size for s in reducing)))
        pieces = index.extent // (4 * nest.lanes if index == nest.along else 1)
        if (tasks := min(wanted, pieces, affordable)) > best[1]:
            best = index, tasks if tasks > tuning.ENOUGH_TASKS else tasks - tasks % 2
        if best[1] >= min(wanted, tuning.ENOUGH_TASKS):
            break
    return best


def _has_work(kernel: Kernel, cycles: float) -> Expr | None:
    """Whether the limits leave enough of these cycles to share out. None if there are no limits."""
    if not kernel.limits:
        return None
    points = functools.reduce(operator.mul, kernel.limits.values())
    return points >= int(size_of(kernel.limits) * tuning.LEAST_SHARED_CYCLES / cycles)


def _with_temporary_layouts(nest: Nest) -> tuple[list[Kernel], Kernel, list[Kernel]]:
    """The kernel on buffers that suit its loops, between the kernels that fill and empty those."""
    kernel, along, before, after = nest.kernel, nest.along, [], []

    def own_axes(offset: Expr) -> tuple[Var, ...]:
        return tuple(sorted(offset.vars, key=lambda x: (x == along, kernel.domain.index(x))))

    def is_worth_copying(offset: Expr) -> bool:
        return stride(offset, along) not in (0, 1) and _is_reused(kernel, offset)

    def copied(node: Expr, _: object) -> Expr | None:
        if not isinstance(node, Load) or not is_worth_copying(node.offset):
            return None
        copy = element_of_new_buffer(node.dtype, own_axes(node.offset))
        before.append(Kernel(own_axes(copy.offset), [Store(copy.buffer, copy.offset, node)]))
        return copy

    stores = with_formulas(kernel.stores, transform(formulas_of(kernel.stores), copied))
    for i, store in enumerate(stores):
        per_task = [nest.task] if nest.task and nest.shared not in store.offset.vars else []
        if store.initial is not None and (per_task or is_worth_copying(store.offset)):
            index = (*per_task, *own_axes(store.offset))
            copy = element_of_new_buffer(store.buffer.dtype, index)
            stores[i] = evolve(store, buffer=copy.buffer, offset=copy.offset)
            limits = {x: limit for x, limit in kernel.limits.items() if x in index}
            after.append(Kernel(index, [evolve(store, value=copy)], limits))
    return before, evolve(kernel, stores=stores), after


def reduction_depth(kernel: Kernel, store: Store) -> int:
    """The number of loops outside those in which a store keeps to one place."""
    return max((i + 1 for i, x in enumerate(kernel.domain) if x in store.offset.vars), default=0)


def revisits(kernel: Kernel, store: Store) -> bool:
    """Whether the store reduces into memory that holds a value already."""
    outer = kernel.domain[: reduction_depth(kernel, store)]
    return store.initial is None or not store.offset.vars.issuperset(outer)


def _initialising_kernel(kernel: Kernel, store: Store, initial: Expr) -> Kernel:
    if limits := {x: limit for x, limit in kernel.limits.items() if x in store.offset.vars}:
        strides = terms(store.offset)[0]
        domain = tuple(sorted(store.offset.vars, key=lambda x: -strides[x]))
        return Kernel(domain, [Store(store.buffer, store.offset, initial)], limits)
    index = index_along(0, store.buffer.size)
    return Kernel(tuple(index.vars), [Store(store.buffer, index, initial)])


def _unroll(kernel: Kernel) -> Kernel:
    stores = []
    for point in itertools.product(*(range(index.extent) for index in kernel.domain)):
        places: dict[Expr, Expr] = dict(zip(kernel.domain, map(const, point), strict=True))
        stores += with_formulas(kernel.stores, substitute(formulas_of(kernel.stores), places))
    return Kernel((), with_formulas(stores, transform(formulas_of(stores), _with_zeros_last)))


def _with_zeros_last(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
    """Adding 0 only makes 0 of -0, so a sum needs that once. Gradients of slices add many."""

    def is_zero(x: Expr) -> bool:
        return isinstance(x, Const) and x.is_const(0) and not np.signbit(x.value)

    def is_sum(x: Expr) -> bool:
        return isinstance(x, Instruction) and x.name == "fadd"

    if not is_sum(node):
        return None
    bare = [x.args[0] if is_sum(x) and is_zero(x.args[1]) else x for x in args]
    kept = [x for x in bare if not is_zero(x)]
    if kept == [*args] or not kept:
        return None
    return functools.reduce(operator.add, kept) + 0


def arrange(kernel: Kernel, machine: Machine) -> Iterator[Nest]:
    """The nests that do a kernel's work, in order."""
    for version in versions(kernel):
        for nest in _arrange(version, machine):
            yield evolve(nest, kernel=evolve(nest.kernel, condition=version.condition))


def _arrange(kernel: Kernel, machine: Machine) -> Iterator[Nest]:
    is_tiny = kernel.size <= tuning.MOST_UNROLLED_POINTS and not kernel.limits
    if is_tiny and not any(store.combine for store in kernel.stores):
        kernel = _unroll(kernel)
    if not kernel.domain:
        yield Nest(kernel, None, 1)
        return
    kernel = _merge_loops(kernel)
    widths = {index: _lanes(kernel, index, machine) for index in reversed(kernel.domain)}
    costs = {index: _cost_along(kernel, index, width) for index, width in widths.items()}
    along = min(costs, key=costs.__getitem__)
    lanes = widths[along]
    if (cost := costs[along]) == math.inf:
        along, lanes, cost = kernel.domain[-1], 1, sum(x.own_cost for x in kernel.nodes())
    nest = Nest(
        _split_into_bands(evolve(kernel, domain=_loop_order(kernel, along, lanes)), along),
        along,
        lanes,
    )
    shared, tasks = _choose_tasks(nest, cycles := _cycles(kernel, cost))
    if shared is not None:
        task = Var(max(index.axis for index in nest.kernel.domain) + 1, tasks)
        nest = evolve(nest, shared=shared, task=task, is_worth_sharing=_has_work(kernel, cycles))
    before, kernel, after = _with_temporary_layouts(nest)
    before += [
        _initialising_kernel(kernel, s, s.initial)
        for s in kernel.stores
        if s.initial and revisits(kernel, s)
    ]
    for other in before:
        yield from _arrange(other, machine)
    yield evolve(nest, kernel=kernel)
    for other in after:
        yield from _arrange(other, machine)
