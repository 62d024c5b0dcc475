"""The pass that puts two real values in the place of each complex one."""

import functools
import operator
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from attrs import evolve

from unified.core.dtypes import DType, bool_
from unified.core.opdef import Attrs, Kind, find_op
from unified.core.spec import TensorSpec
from unified.graph.complex_pairs import arithmetic, functions
from unified.graph.complex_pairs.folds import FOLDS
from unified.graph.complex_pairs.parts import MULTIPLY_ADD, Pair, Part, Recorder
from unified.graph.decompose import decompose
from unified.graph.ir import Graph, Node, Value, split
from unified.graph.passes.simplify import simplify
from unified.graph.passes.taping.stacks import POP, POP_PART, PUSH, PUSH_PART, Stack

_FORMULAS = arithmetic.FORMULAS | functions.FORMULAS
#: These are linear in each of their two operands.
_PRODUCTS = ("MatMul", "Convolve", "ConvolveVectors")
#: These only pass values on, so they can as well pass twice as many.
_CARRIERS = ("Cond", "While", "Scan", "Unwind", "Barrier")
_STACK_OPS = (PUSH, POP, PUSH_PART, POP_PART)


def split_complex_values(graph: Graph, primitives: Collection[str]) -> Graph:
    """The same function, computed on real values. `primitives` are the ops of the back end."""
    splitter = _Splitter(primitives, {})
    outputs = [splitter.whole(value) for value in splitter.split_nodes(graph)]
    return Graph(graph.name, graph.parameters, splitter.recorder.nodes, outputs)


def _is_complex(value: Value) -> bool:
    return value.spec.dtype.kind == "c"


def _part_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype


def _part_spec(spec: TensorSpec) -> TensorSpec:
    return TensorSpec(spec.shape, _part_dtype(spec.dtype))


def _count_parts(values: Sequence[Value]) -> int:
    return len(values) + sum(map(_is_complex, values))


class _Splitter:
    """Writes one graph again. Its methods take the values of the old graph."""

    def __init__(self, primitives: Collection[str], stacks: dict[Stack, Sequence[Stack]]) -> None:
        self._primitives = primitives
        #: For each stack of the whole function: those that take its place.
        self._stacks = stacks
        self.recorder = Recorder(has_multiply_add=MULTIPLY_ADD.name in primitives)
        #: A complex value may be in both of these. One that is in neither is as it was.
        self._pairs: dict[Value, Pair] = {}
        self._wholes: dict[Value, Value] = {}

    # Values

    def whole(self, value: Value) -> Value:
        """The value in one piece."""
        if value not in self._wholes:
            self._wholes[value] = self._joined(value) if value in self._pairs else value
        return self._wholes[value]

    def _joined(self, value: Value) -> Value:
        parts, joined = tuple(self._flattened([value])), Value(value.spec)
        self.recorder.nodes.append(
            Node(find_op("Complex"), {}, parts, (joined,), self.recorder.origin)
        )
        return joined

    def _pair(self, value: Value, dtype: DType | None = None) -> Pair:
        """The parts of any value, once that is converted to a complex dtype."""
        real = _part_dtype(dtype or value.spec.dtype)
        if not _is_complex(value):
            return Pair(self._part(value).to(real), self.recorder.constant(0, real))
        if value not in self._pairs:
            whole = self._part(value)
            self._pairs[value] = Pair(whole.apply("Real"), whole.apply("Imag"))
        return self._pairs[value].map(lambda part: part.to(real))

    def _full_pair(self, value: Value, dtype: DType | None = None) -> Pair:
        return self._pair(value, dtype).map(lambda part: part.broadcast_to(value.spec.shape))

    def _part(self, value: Value) -> Part:
        return self.recorder.part(self.whole(value))

    def _flattened(self, values: Iterable[Value]) -> list[Value]:
        """The values, with two in the place of each complex one."""
        return [
            part.value
            for value in values
            for part in (self._full_pair(value) if _is_complex(value) else [self._part(value)])
        ]

    def _declared(self, values: Iterable[Value]) -> list[Value]:
        """`_flattened`, for values that are yet to be made."""
        made = []
        for value in values:
            if _is_complex(value):
                parts = [Value(_part_spec(value.spec)) for _ in Pair._fields]
                self._pairs[value] = Pair(*map(self.recorder.part, parts))
                made += parts
            else:
                made.append(value)
        return made

    def _define(self, value: Value, result: Pair | Part) -> None:
        if isinstance(result, Pair):
            self._pairs[value] = result
        else:
            self._wholes[value] = result.broadcast_to(value.spec.shape).value

    # Nodes

    def split_nodes(self, graph: Graph) -> Sequence[Value]:
        """Write the graph's nodes, and give its outputs."""
        graph = simplify(decompose(simplify(graph), self._primitives))
        for node in graph.nodes:
            self.recorder.origin = node.origin
            if node.op_type in _CARRIERS:
                self._split_carrier(node)
            elif not any(map(_is_complex, (*node.inputs, *node.outputs))):
                self._keep(node)
            elif node.op in _STACK_OPS:
                self._split_stack_access(node)
            elif (result := self._on_pairs(node)) is not None:
                self._define(node.outputs[0], result)
            else:
                self._keep(node)
        return graph.outputs

    def _keep(self, node: Node) -> None:
        inputs = tuple(map(self.whole, node.inputs))
        self.recorder.nodes.append(node if inputs == node.inputs else evolve(node, inputs=inputs))

    def _on_pairs(self, node: Node) -> Pair | Part | None:
        """The output of a node, or None if it cannot be computed that way."""
        if node.op_type in _FORMULAS:
            return _FORMULAS[node.op_type](*self._converted_operands(node))
        if node.op_type == "Cast":
            (x,), dtype = node.inputs, node.outputs[0].spec.dtype
            return ~self._pair(x).is_zero() if dtype == bool_ else self._pair(x, dtype)
        if node.op_type == "BroadcastTo":
            return self._pair(node.inputs[0])
        if node.op.kind is Kind.MOVEMENT or node.op_type == "Sum":
            return self._on_each_part(node)
        if node.op_type in _PRODUCTS:
            return self._product(node)
        if node.op_type in FOLDS:
            if not node.outputs[0].spec.size:
                return self._pair(Value.of(0.0), node.outputs[0].spec.dtype)
            return FOLDS[node.op_type](node, *map(self._full_pair, node.inputs))
        return None

    def _converted_operands(self, node: Node) -> list[Pair | Part]:
        assert node.op.operand_dtypes is not None
        dtypes = node.op.operand_dtypes(*[value.spec for value in node.inputs])
        return [
            self._pair(x, dtype) if dtype.kind == "c" else self._part(x).to(dtype)
            for x, dtype in zip(node.inputs, dtypes, strict=True)
        ]

    def _on_each_part(self, node: Node) -> Pair:
        """Only `Concat` converts its operands. The real ones of any other op are positions."""
        dtype = node.outputs[0].spec.dtype
        operands = [
            self._full_pair(x, dtype)
            if _is_complex(x) or node.op_type == "Concat"
            else [self._part(x)] * 2
            for x in node.inputs
        ]
        sides = zip(*operands, strict=True)
        return Pair(*[first.apply(node.op, *others, **node.attrs) for first, *others in sides])

    def _product(self, node: Node) -> Pair:
        """Four real products, or two if an operand is real."""
        dtype = node.outputs[0].spec.dtype
        left, right = [
            self._full_pair(x, dtype)[: 1 if self._is_real(x) else 2] for x in node.inputs
        ]
        real: list[Part] = []
        imag: list[Part] = []
        for i, x in enumerate(left):
            for j, y in enumerate(right):
                (real if i == j else imag).append(x.apply(node.op, y, **node.attrs))
        return Pair(
            functools.reduce(operator.sub, real),
            functools.reduce(operator.add, imag) if imag else real[0].like(0),
        )

    def _is_real(self, value: Value) -> bool:
        """Whether its imaginary part is known to be zero."""
        if not _is_complex(value):
            return True
        constant = self._pair(value).imag.value.constant
        return constant is not None and not np.any(constant)

    def _split_carrier(self, node: Node) -> None:
        attrs = {name: self._subgraph(graph) for name, graph in node.named_subgraphs().items()}
        counts = {}
        if node.op_type == "Scan":
            carry, xs, _ = split(node.inputs, node.attrs["carried"], node.attrs["scanned"])
            counts = {"carried": _count_parts(carry), "scanned": _count_parts(xs)}
        self._add(node, node.inputs, {**attrs, **counts})

    def _add(self, node: Node, operands: Sequence[Value], changes: Attrs) -> None:
        inputs, outputs = tuple(self._flattened(operands)), tuple(self._declared(node.outputs))
        attrs = {**node.attrs, **changes}
        self.recorder.nodes.append(evolve(node, attrs=attrs, inputs=inputs, outputs=outputs))

    def _subgraph(self, graph: Graph) -> Graph:
        if not graph.has_complex_values:
            return graph
        inner = _Splitter(self._primitives, self._stacks)
        parameters = inner._declared(graph.parameters)
        outputs = inner._flattened(inner.split_nodes(graph))
        return Graph(graph.name, parameters, inner.recorder.nodes, outputs)

    def _split_stack_access(self, node: Node) -> None:
        """A record gets more values. A stack that holds just one array gets a twin."""
        stack, is_of_records = node.attrs["stack"], node.op in (PUSH, POP)
        if stack not in self._stacks:
            specs = [
                each
                for spec in stack.specs
                for each in ([_part_spec(spec)] * 2 if spec.dtype.kind == "c" else [spec])
            ]
            self._stacks[stack] = [Stack(specs)] if is_of_records else [Stack([x]) for x in specs]
        stacks = self._stacks[stack]
        if is_of_records:
            self._add(node, node.inputs, {"stack": stacks[0]})
        elif node.op is PUSH_PART:
            array, mask = node.inputs
            self.recorder.nodes += [
                evolve(node, attrs={"stack": each}, inputs=(part, self.whole(mask)))
                for part, each in zip(self._flattened([array]), stacks, strict=True)
            ]
        else:
            self.recorder.nodes += [
                evolve(node, attrs={"stack": each}, outputs=(part,))
                for part, each in zip(self._declared(node.outputs), stacks, strict=True)
            ]
