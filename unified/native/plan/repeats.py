"""Finding the kernels that do the same work on other data, as an unrolled loop gives.

Only the first of each kind is arranged and written. The others call its code, with pointers to
their own buffers, moved on to where their own elements start.
"""

import collections
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from attrs import evolve, frozen

from unified.native.ir.expr import Affine, Buffer, Const, Expr, Function, Load, Var, const
from unified.native.ir.steps import Kernel, Store, formulas_of, with_formulas
from unified.native.ir.traversal import label, transform
from unified.native.plan.actions import Shifted
from unified.native.target import tuning

_DESCRIBED_IN_PLACE = (Affine, Const, Var)


class _Structure:
    """A kernel, taken apart into what its code depends on, and the data that it works on."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        #: For each buffer: its number, and the constant of the first offset into it.
        self.buffers: dict[Buffer, tuple[int, int]] = {}
        #: The number of each floating constant.
        self.floats: dict[Const, int] = {}
        self.function_count = 0
        self._numbers: dict[Expr, int] = {}
        for store in kernel.stores:
            if store.initial is not None:  # Its whole buffer may be filled first, from the start.
                self.buffers.setdefault(store.buffer, (len(self.buffers), 0))
        nodes = [self._node(x) for x in kernel.nodes() if not isinstance(x, _DESCRIBED_IN_PLACE)]
        stores = list(map(self._store, kernel.stores))
        kinds = [(x.dtype, x.size, x.extent) for x in self.buffers]
        self.key: Hashable = (kernel.domain, *nodes, *stores, *kinds)

    def _node(self, node: Expr) -> Hashable:
        self._numbers[node] = len(self._numbers)
        if isinstance(node, Load):
            return self._element(node.buffer, node.offset)
        own = label(node)
        if isinstance(node, Function):
            self.function_count += 1
            # Its instructions may depend on a constant, as those of a power do.
            own = own, *[label(x) for x in node.args if isinstance(x, Const)]
        return type(node).__name__, node.dtype, own, *map(self._operand, node.args)

    def _store(self, store: Store) -> Hashable:
        initial = store.initial and (store.initial.dtype, label(store.initial))
        element = self._element(store.buffer, store.offset)
        return element, self._operand(store.value), store.combine, initial

    def _operand(self, node: Expr) -> Hashable:
        if isinstance(node, Const):
            is_float = node.dtype.kind == "f"
            which = self.floats.setdefault(node, len(self.floats)) if is_float else label(node)
            return node.dtype, which
        if isinstance(node, Affine):
            return node.weights, node.constant, *map(self._operand, node.args)
        return node if isinstance(node, Var) else self._numbers[node]

    def _element(self, buffer: Buffer, offset: Expr) -> Hashable:
        varying: Hashable
        if isinstance(offset, Affine):
            varying, constant = (offset.weights, *map(self._operand, offset.args)), offset.constant
        elif isinstance(offset, Const):
            varying, constant = None, int(offset.value)
        else:
            varying, constant = ((1,), self._operand(offset)), 0
        number, start = self.buffers.setdefault(buffer, (len(self.buffers), constant))
        return number, constant - start, varying


@frozen(eq=False, repr=False)
class Use:
    """How one kernel's work is done by the code of a `model`."""

    model: Kernel
    #: What stands in for each of the model's buffers. Empty for the model's own work.
    operands: Mapping[Buffer, Shifted]


def _tables_of_floats(group: Sequence[_Structure]) -> tuple[Kernel, list[Buffer]]:
    """The first kernel, loading the constants that differ from a table; and each kernel's table."""
    first = group[0]
    rows = np.array([[x.value for x in each.floats] for each in group], np.float64)
    varies = (rows.view(np.int64) != rows[0].view(np.int64)).any(axis=0)
    if not varies.any():
        return first.kernel, []
    tables = [Buffer(row.dtype, row.size, row) for row in np.ascontiguousarray(rows[:, varies])]
    varying = [x for x, number in first.floats.items() if varies[number]]
    loaded: dict[Expr, Expr] = {
        x: tables[0].at(const(i)).to(x.dtype) for i, x in enumerate(varying)
    }
    stores = first.kernel.stores
    formulas = transform(formulas_of(stores), lambda node, _: loaded.get(node))
    return evolve(first.kernel, stores=with_formulas(stores, formulas)), tables


def _uses(group: Sequence[_Structure]) -> Iterable[tuple[Kernel, Use]]:
    first = group[0]
    model, tables = _tables_of_floats(group) if len(group) > 1 else (first.kernel, [])
    yield first.kernel, Use(model, {})
    for i, other in enumerate(group[1:], 1):
        pairs = zip(first.buffers.items(), other.buffers.items(), strict=True)
        operands = {old: Shifted(new, to - start) for (old, (_, start)), (new, (_, to)) in pairs}
        if tables:
            operands[tables[0]] = Shifted(tables[i], 0)
        yield other.kernel, Use(model, operands)


def _by_floats(group: Sequence[_Structure]) -> Iterable[list[_Structure]]:
    alike: dict[Hashable, list[_Structure]] = collections.defaultdict(list)
    for each in group:
        alike[tuple(map(label, each.floats))].append(each)
    return alike.values()


def find_repeats(kernels: Iterable[Kernel], *, in_loop: bool) -> tuple[dict[Kernel, Use], int]:
    """The use for each kernel that runs in full, and how many long formulas the models have."""
    alike: dict[Hashable, list[_Structure]] = collections.defaultdict(list)
    for kernel in kernels:
        if not kernel.limits and kernel.condition is None:
            structure = _Structure(kernel)
            alike[structure.key].append(structure)
    groups: list[list[_Structure]] = []
    for group in alike.values():
        # LLVM makes better code of literals, so a few kernels keep theirs.
        exact = [*_by_floats(group)]
        groups += exact if in_loop or len(exact) <= tuning.MOST_VERSIONS_BY_LITERALS else [group]
    uses = dict(pair for group in groups for pair in _uses(group))
    return uses, sum(group[0].function_count for group in groups)
