"""From a graph to steps: the formula of each value, and the choice of which values to store."""

import collections
import math
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import evolve

from unified.core.dtypes import DType
from unified.core.errors import ShapeError
from unified.core.kernels import quiet
from unified.core.opdef import find_op
from unified.core.process import lazy
from unified.core.shapes import indexed_axes, sliced_shape
from unified.formulas.sizes import FixedShape, fixed_shape
from unified.graph.decompose import decompose
from unified.graph.executable import raise_blamed
from unified.graph.ir import Graph, Node, Value
from unified.graph.passes.hoist import hoist_invariants
from unified.graph.passes.simplify import simplify
from unified.native.ir.expr import Buffer, Const, Expr, Load, Wrap, const
from unified.native.ir.indexing import indices, is_static, size_of, stride, terms, view, within
from unified.native.ir.ramps import as_ramp, formula_of_ramp
from unified.native.ir.steps import Block, HostCall
from unified.native.ir.traversal import loads, substitute, transform
from unified.native.lower.limits import is_mask, with_limits
from unified.native.lower.merging import merge_updates
from unified.native.lower.schedule import MOST_SOURCES, Schedule, whole_buffer
from unified.native.lower.updates import readers_first, updated_by
from unified.native.math.exact import cast
from unified.native.math.registry import FORMULAS, NoFormulaError, is_native
from unified.native.target import tuning
from unified.native.target.machine import Machine

#: Gives the formula of a node's output, or of each, and may add steps. Raises `NoFormulaError` to
#: decline.
Rule: TypeAlias = Callable[["Lowering", Node], Expr | Sequence[Expr]]

#: By op type. An op with a formula in `math` needs none.
RULES: dict[str, Rule] = {}
#: The same, for the nodes that still take or give complex values once those have been split.
COMPLEX_RULES: dict[str, Rule] = {}
#: The key in `RULES` for every op that has only its `scipy_function`.
SCIPY_CALL = "a call of SciPy"
# A graph of elementwise ops, views and reductions gets its first result without waiting for these.
_LOADED_LATER = (
    "math.random",
    "math.special",
    "lower.control_rules",
    "lower.factorisation_rules",
    "lower.ordering_rules",
    "lower.product_rules",
    "lower.solve_rules",
    "lower.special_rules",
    "lower.structured_solve_rules",
    "lower.window_rules",
)


def lowers(*op_types: str) -> Callable[[Rule], Rule]:
    """A decorator that registers the rule for these ops."""

    def decorate(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return decorate


def lowers_complex(*op_types: str) -> Callable[[Rule], Rule]:
    """`lowers`, for nodes with complex values."""

    def decorate(rule: Rule) -> Rule:
        COMPLEX_RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return decorate


def _check_sizes(graph: Graph) -> None:
    """Refuse what NumPy does. Even if it were never stored, its indices would wrap around."""
    for node in graph.nodes:
        for value in node.outputs:
            spec = value.spec
            if math.prod(filter(None, spec.shape)) * spec.dtype.itemsize > sys.maxsize:
                message = f"a {spec} tensor is too big: none can have over {sys.maxsize} bytes"
                raise_blamed(node, ShapeError(message))


def shape_of(value: Value) -> FixedShape:
    """A value's shape. Sizes enter the compiler here, and are all fixed by then.

    A complex value counts as real numbers, with a last axis for its two parts.
    """
    shape = fixed_shape(value.spec.shape)
    return (*shape, 2) if value.spec.dtype.kind == "c" else shape


def element_count(value: Value) -> int:
    """How many elements a value has."""
    return math.prod(shape_of(value))


def _with_real_pairs(graph: Graph) -> Graph:
    """The graph with its complex values split, at any depth. Only such a graph loads that pass."""
    if not graph.has_complex_values:
        return graph
    _check_sizes(graph)
    with lazy.lock:
        for module in (*_LOADED_LATER, "lower.complex_rules", "lower.complex_solve_rules"):
            lazy.load(f"unified.native.{module}")
        splitting = lazy.load("unified.graph.complex_pairs.splitting")
    split: Graph = splitting.split_complex_values(graph, {*RULES, *FORMULAS})
    return split


def lower(graph: Graph, machine: Machine, *, by_line: bool = False) -> Block:
    """The steps that compute a graph.

    `by_line` keeps apart the scalar work of each of the user's lines in a loop, for a profile.
    """
    return lower_block(_with_real_pairs(graph), machine, in_loop=False, by_line=by_line)


def lower_block(graph: Graph, machine: Machine, *, in_loop: bool, by_line: bool) -> Block:
    """`lower`, for any of the graphs in a function whose complex values have been split."""
    _check_sizes(graph)
    graph = simplify(graph)
    with lazy.lock:  # A rule may be listed before another thread has loaded all that it calls.
        if not all(node.op_type in RULES or node.op_type in FORMULAS for node in graph.nodes):
            for module in _LOADED_LATER:
                lazy.load(f"unified.native.{module}")
        primitives = {*RULES, *FORMULAS}
    graph = hoist_invariants(simplify(decompose(graph, primitives)))
    return Lowering(merge_updates(graph), machine, in_loop=in_loop, by_line=by_line).block


def _has_complex_values(node: Node) -> bool:
    return any(value.spec.dtype.kind == "c" for value in (*node.inputs, *node.outputs))


def _is_picked_element(formula: Expr) -> bool:
    return isinstance(formula, Load) and not formula.vars and not is_static(formula.offset)


def _apply_formula(lowering: "Lowering", node: Node) -> Expr:
    """The rule of every op that has a formula."""
    return FORMULAS[node.op_type](*lowering.converted_operands(node))


def _is_of_indices(formula: Expr) -> bool:
    """Whether it is a ramp or a mask of one. Stored, it would tell nothing of strides or limits."""
    if isinstance(formula, Wrap):
        return as_ramp(formula.args[0]) is not None
    return is_mask(formula) or as_ramp(formula) is not None


def _is_window(formula: Expr) -> bool:
    """Whether it loads evenly spaced elements. Finding the first is work for outside the loops."""
    if not isinstance(formula, Load) or not formula.vars:
        return False
    return all(_is_of_indices(part) for part in terms(formula.offset)[0] if part.vars)


def _has_gaps(formula: Expr) -> bool:
    """Whether it has many loads from one buffer that each take their lanes one by one."""
    last = next((index for index in formula.vars if index.axis == 0), None)
    apart = [x.buffer for x in loads([formula]) if abs(stride(x.offset, last) or 0) > 1]
    return max(map(apart.count, apart), default=0) > tuning.MOST_SHARED_LOADS_WITH_GAPS


class Lowering:
    """Walks a graph, giving each value a formula, and scheduling stores where they are needed."""

    def __init__(self, graph: Graph, machine: Machine, *, in_loop: bool, by_line: bool) -> None:
        self.machine, self.schedule = machine, Schedule(in_loop=in_loop)
        self.by_line = by_line
        parameters = [Buffer.to_hold(value) for value in graph.parameters]
        self._formulas: dict[Value, Expr] = {
            x: view(b, shape_of(x)) for x, b in zip(graph.parameters, parameters, strict=True)
        }
        #: The nodes that take each value.
        self.users: dict[Value, list[Node]] = collections.defaultdict(list)
        for node in graph.nodes:
            for value in set(node.inputs):
                self.users[value].append(node)
        #: Work that the rules of several nodes share, under keys of their choosing.
        self.shared: dict[Hashable, Any] = {}
        self._outputs = set(graph.outputs)
        self._has_masks = False
        nodes = readers_first(graph)
        self._last_use = {value: i for i, node in enumerate(nodes) for value in node.inputs}
        #: The values whose formulas load from each buffer, and those not yet looked at for that.
        self._loading: dict[Buffer, list[Value]] = collections.defaultdict(list)
        self._unexamined: list[Value] = []
        #: For a profile: the nodes whose work is in each value's formula.
        self._fused: dict[Value, Sequence[Node]] = {}
        for position, node in enumerate(nodes):
            for value in updated_by(node):
                self._read_before_update(node, value, position)
            self.schedule.sources = self._sources(node) if by_line else ()
            formulas = self._lower(self._with_checked_place(node) if in_loop else node)
            for value, formula in zip(node.outputs, formulas, strict=True):
                self._fused[value] = self.schedule.sources
                self._define(value, formula)
            if by_line and in_loop:
                self._end_line(node, nodes[position + 1 : position + 2])
        taken, outputs = set(parameters), []
        for value in graph.outputs:
            buffer = self.buffer(value)
            if buffer in taken or buffer.constant is not None:
                buffer = self.schedule.writable(view(buffer, (buffer.size,)), (buffer.size,))
            taken.add(buffer)
            outputs.append(buffer)
        steps = self.schedule.finish(outputs)
        self.block = Block(
            parameters, with_limits(steps, outputs) if self._has_masks else steps, outputs
        )

    def _read_before_update(self, node: Node, updated: Value, position: int) -> None:
        """Store the small parts of a value that are still needed, so that its memory is free."""
        formula = self._formulas.get(updated)
        if not isinstance(formula, Load) or self._last_use[updated] > position:
            return
        for value in self._unexamined:
            if self._last_use.get(value, -1) >= position:
                for buffer in {load.buffer for load in loads([self._formulas[value]])}:
                    self._loading[buffer].append(value)
        self._unexamined.clear()
        most = max(1, formula.buffer.size // tuning.SMALL_PART_RATIO)
        for value in self._loading.pop(formula.buffer, ()):
            is_needed = self._last_use[value] >= position and value is not updated
            # `write_into` sees to the values that are only written.
            is_written = node.op_type in ("Scatter", "SetSlice") and value not in node.inputs[2:]
            if is_written and self._last_use[value] == position:
                continue
            if is_needed and size_of(self._formulas[value].vars) <= most:
                self.schedule.sources = self._fused[value]
                self.stored(value)
                self._unexamined.append(value)
            elif is_needed and self._has_masks and node.op_type == "Scatter":
                self._copy_windows(value, formula.buffer)

    def _copy_windows(self, value: Value, buffer: Buffer) -> None:
        """Store what a value reads of a buffer at traced places.

        That may be padded to the whole buffer, but under a mask only its real length is copied. So
        each part of a complex slice can be updated from the other.
        """

        def copied(load: Expr, _: object) -> Expr | None:
            is_ours = isinstance(load, Load) and load.buffer is buffer
            return self.schedule.materialise(load) if is_ours else None

        formula = self._formulas[value]
        reads = [load for load in loads([formula]) if load.buffer is buffer]
        if all(size_of(x.vars) <= buffer.size and not is_static(x.offset) for x in reads):
            self.schedule.sources = self._fused[value]
            (self._formulas[value],) = transform([formula], copied)
            self._unexamined.append(value)

    def _with_checked_place(self, node: Node) -> Node:
        """The node, with checks of its positions if it reads or writes one element.

        Else they would be clamped, and LLVM vectorises a loop with exits but not one with clamps.
        """
        if node.op_type not in ("Gather", "Scatter"):
            return node
        first = 1 if node.op_type == "Gather" else 2
        picked, inputs = node.outputs[0] if first == 1 else node.inputs[1], [*node.inputs]
        if picked.spec.size != 1:
            return node
        shape, key = shape_of(inputs[0]), node.attrs["key"]
        region = shape if key is None else fixed_shape(sliced_shape(key, shape))
        for i, axis in enumerate(indexed_axes(node.attrs["axes"], len(inputs) - first), first):
            position, size = inputs[i], region[axis]
            if isinstance(within(self.formula(position), size), Const):
                continue
            inputs[i] = self.shared.setdefault(("checked", position, size), Value(position.spec))
            if inputs[i] not in self._formulas:
                attrs = {"size": size, "axis": axis}
                check = Node(find_op("CheckIndex"), attrs, (position,), (inputs[i],), node.origin)
                (self._formulas[inputs[i]],) = self._lower(check)
        return evolve(node, inputs=tuple(inputs))

    def _end_line(self, node: Node, following: Sequence[Node]) -> None:
        """Let no scalar formula or kernel reach from this node into another of the user's lines."""
        for value in node.outputs:
            formula = self._formulas[value]
            is_float = formula.dtype.kind == "f" and not (formula.vars or isinstance(formula, Load))
            if is_float and any(user.line != node.line for user in self.users[value]):
                self.stored(value)
        if any(each.line != node.line for each in following):
            self.schedule.close_scalar_kernel()

    def _sources(self, node: Node) -> Sequence[Node]:
        unstored = [
            x for x in node.inputs if x in self._fused and not isinstance(self._formulas[x], Load)
        ]
        sources = dict.fromkeys([*(each for x in unstored for each in self._fused[x]), node])
        return [*sources][-MOST_SOURCES:]

    def _lower(self, node: Node) -> Sequence[Expr]:
        computable = all(map(is_native, {x.spec.dtype for x in node.inputs + node.outputs}))
        rule = RULES.get(op_type := node.op_type, _apply_formula if op_type in FORMULAS else None)
        if rule is None and node.op.scipy_function:
            rule = RULES[SCIPY_CALL]
        if not computable and op_type in COMPLEX_RULES and _has_complex_values(node):
            rule, computable = COMPLEX_RULES[op_type], True
        if rule is not None and (computable or node.op.several_outputs):
            if not any(value.spec.size for value in node.outputs) and not node.has_effect:
                return [Buffer.to_hold(value).at(const(0)) for value in node.outputs]
            try:
                formulas = rule(self, node)
            except NoFormulaError:
                pass
            else:
                return [formulas] if isinstance(formulas, Expr) else formulas
        results = [Buffer.to_hold(value) for value in node.outputs]
        self.schedule.append(HostCall(node, self.host_operands(node), results))
        return [view(buffer, shape_of(x)) for buffer, x in zip(results, node.outputs, strict=True)]

    def _define(self, value: Value, formula: Expr) -> None:
        if formula.dtype.kind != "f":
            if (ramp := as_ramp(formula)) and ramp.start is None:
                formula = ramp.offset
            self._has_masks |= is_mask(formula)
        self._formulas[value] = formula
        self._unexamined.append(value)
        if value in self._outputs:
            self.buffer(value)
        elif self.schedule.in_loop and _is_picked_element(formula):
            self.stored(value)  # After a later check, LLVM could not take it out of the loop.
        elif len(self.users[value]) > 1 and not _is_window(formula):
            limit = tuning.COSTLIEST_SHARED_FORMULA
            self._store_if_costlier(
                value, 0 if formula.cost <= limit and _has_gaps(formula) else limit
            )
        else:
            self._store_if_costlier(value, tuning.COSTLIEST_FORMULA)

    def _store_if_costlier(self, value: Value, limit: int) -> Expr:
        formula = self.formula(value)
        if formula.cost > limit and value.spec.size and not _is_of_indices(formula):
            self._formulas[value] = self.schedule.materialise(formula)
        return self._formulas[value]

    def formula(self, value: Value) -> Expr:
        """The value's element at `indices(shape_of(value))`."""
        if value not in self._formulas:
            try:
                array = np.array(value.constant, value.spec.dtype, order="C")
            except OverflowError:
                raise NoFormulaError from None
            if array.dtype.kind == "c":
                array = array[..., None].view(array.real.dtype)
            short = 0 < array.size <= tuning.LARGEST_UNIFORM_CONSTANT and is_native(array.dtype)
            if short and array.tobytes() == array.flat[0].tobytes() * array.size:
                self._formulas[value] = const(array.flat[0], array.dtype)
            elif self._may_be_positions(value) and (ramp := formula_of_ramp(array)):
                self._formulas[value] = ramp
            else:
                self._formulas[value] = view(Buffer(array.dtype, array.size, array), array.shape)
        return self._formulas[value]

    def _may_be_positions(self, value: Value) -> bool:
        """False for integers that only enter arithmetic on floats. Those stay out of the code."""
        return not all(
            node.op.operand_dtypes and node.outputs[0].spec.dtype.kind == "f"
            for node in self.users[value]
        )

    def cheap(self, value: Value) -> Expr:
        """A formula for the value that may be evaluated many times for each element."""
        return self._store_if_costlier(value, tuning.COSTLIEST_BROADCAST_FORMULA)

    def stored(self, value: Value) -> Expr:
        """A formula for the value that loads it from a new buffer, filled now."""
        if value.spec.size:
            self._formulas[value] = self.schedule.materialise(self.formula(value))
        return self.formula(value)

    def repeated(self, value: Value, count: int) -> Expr:
        """A formula for the value that will be evaluated `count` times in all."""
        formula = self.formula(value)
        # A formula with no indices is evaluated outside all loops anyway.
        return self.cheap(value) if formula.vars and count >= 2 * value.spec.size else formula

    def converted(self, value: Value, dtype: DType, count: int) -> Expr:
        """`repeated`, in the dtype that an op works in."""
        if value.spec.weak and value.constant is not None:
            try:
                return const(quiet().run(np.asarray, value.constant, dtype), dtype)
            except OverflowError:
                raise NoFormulaError from None
        if (
            value.spec.weak
            and value.spec.dtype.kind == "i"
            and dtype.kind in "iu"
            and dtype != value.spec.dtype
        ):
            raise NoFormulaError  # NumPy checks that a Python integer fits.
        return cast(self.repeated(value, count), dtype)

    def converted_operands(self, node: Node) -> list[Expr]:
        """The formula of each operand of an elementwise op, in the dtype that the op works in."""
        assert node.op.operand_dtypes is not None
        dtypes = node.op.operand_dtypes(*[value.spec for value in node.inputs])
        if len(set(dtypes[-2:])) > 1:
            raise NoFormulaError  # Signed and unsigned 64-bit integers have no dtype in common.
        if not all(map(is_native, dtypes)):
            raise NoFormulaError  # NumPy works on the smallest integers as float16.
        count = element_count(node.outputs[0])
        return [
            self.converted(x, dtype, count) for x, dtype in zip(node.inputs, dtypes, strict=True)
        ]

    def buffer(self, value: Value) -> Buffer:
        """A buffer that holds exactly this value."""
        formula, shape = self.formula(value), shape_of(value)
        if (buffer := whole_buffer(formula, shape)) is None:
            buffer = self.schedule.fill(formula, shape)
            buffer.sources = self._fused.get(value, buffer.sources)
            self._formulas[value] = view(buffer, shape)
        return buffer

    def host_operands(self, node: Node) -> list[Buffer | None]:
        """The buffer of each input. Python keeps the constants itself."""
        return [self.buffer(value) if value.constant is None else None for value in node.inputs]


def at_index(formula: Expr, value: Value, index: Sequence[Expr]) -> Expr:
    """A value's formula at another index."""
    return substitute([formula], dict(zip(indices(shape_of(value)), index, strict=True)))[0]
