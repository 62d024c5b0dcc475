"""A digest that two graphs share only if compiling them gives the same program.

Such a program still refers to its graph: to constants, to the user's lines, and to objects such as
queues. A `Fingerprint` numbers those, and can write them as plain data that an equal graph reads
as its own. Reading makes only arrays and nodes, and finds only classes that are loaded already.
"""

import hashlib
import json
import sys
from typing import Any, TypeAlias

import numpy as np

from unified.core.handles import Array
from unified.core.kernels import run_kernel
from unified.core.opdef import OPS, OpDef, find_op
from unified.core.origin import Origin, is_our_module
from unified.core.spec import TensorSpec
from unified.graph.ir import Graph, Node, Value

#: What JSON can hold.
Data: TypeAlias = Any

# Hashing more would take longer than compiling is likely to.
_MOST_CONSTANT_BYTES = 2**25
_PLAIN = frozenset({type(None), bool, int, str})
_SEQUENCES = {"tuple": tuple, "list": list}


class NoFingerprintError(Exception):
    """Something has no description that holds beyond this very graph."""


def _digest(array: Array) -> str:
    contents = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return f"{array.dtype.str}{array.shape}{contents.hexdigest()}"


def _class_named(module: str, name: str) -> type | None:
    if not (module in ("builtins", "numpy") or is_our_module(module)):
        return None
    found = getattr(sys.modules.get(module), name, None)
    return found if isinstance(found, type) else None


def _only_holds_objects(node: Node) -> bool:
    """Whether no pass runs or looks into its attributes, so that any object will do there."""
    op = node.op
    if op.name == "DeferredSolver":
        return True
    return op.is_inlined or (op.decompose is None and (op.stateful or not node.outputs))


class Fingerprint:
    """The `digest` of a graph of fixed sizes. Raises `NoFingerprintError` if it can have none."""

    def __init__(self, graph: Graph) -> None:
        self._arrays: dict[str, Array] = {}
        self._origins: dict[Origin | None, int] = {None: 0}
        self._objects: list[object] = []
        self._constant_bytes = 0
        # Each distinct spec and use of an op is described once, and is a number from then on.
        self._descriptions: dict[str, int] = {}
        self._specs: dict[tuple[object, ...], int] = {}
        self._graphs: dict[Graph, int] = {}
        self._graph(graph)
        # Passes ask only whether two nodes are of one line, so code may move in its file.
        lines: dict[object, int] = {}
        origins = [
            (lines.setdefault(x[:2], len(lines)), x.gradient_of)
            for x in filter(None, self._origins)
        ]
        text = json.dumps([[*self._descriptions], origins])
        self.digest = hashlib.sha256(text.encode()).hexdigest()

    def _number(self, description: Data) -> int:
        return self._descriptions.setdefault(json.dumps(description), len(self._descriptions))

    def _spec(self, spec: TensorSpec) -> int:
        if (key := (spec.shape, spec.dtype, spec.weak)) not in self._specs:
            self._specs[key] = self._number([spec.shape, spec.dtype.str, spec.weak])
        return self._specs[key]

    def _graph(self, graph: Graph) -> int:
        if graph in self._graphs:
            return self._graphs[graph]
        given = [*graph.parameters, *graph.constants]
        numbers = {value: i for i, value in enumerate(given)}
        rows = [[self._spec(x.spec) for x in given], [self._part(x.constant) for x in given]]
        bare: dict[OpDef, int] = {}
        for node in graph.nodes:
            if node.attrs or (use := bare.get(node.op)) is None:
                use = self._use(node)
                if not node.attrs:
                    bare[node.op] = use
            row = [use, self._origins.setdefault(node.origin, len(self._origins)), len(node.inputs)]
            for value in node.inputs:
                row.append(numbers[value])
            for value in node.outputs:
                numbers[value] = len(numbers)
                row.append(self._spec(value.spec))
            rows.append(row)
        rows.append([numbers[y] for y in graph.outputs])
        self._graphs[graph] = self._number(rows)
        return self._graphs[graph]

    def _use(self, node: Node) -> int:
        """The number of an op with its attributes."""
        op = node.op
        if op.is_users or OPS.get(op.name) is not op:
            raise NoFingerprintError  # Folding constants runs its kernel, which may have changed.
        if op.transparent and node.attrs:  # All that matters is which operands it picks.
            picked = run_kernel(op, node.attrs, range(len(node.inputs)))
            return self._number([op.name, [*picked]])
        holds = _only_holds_objects(node)
        attrs = {name: self._part(x, may_be_object=holds) for name, x in node.attrs.items()}
        return self._number([op.name, attrs])

    def _part(self, value: Any, *, may_be_object: bool = False) -> Data:
        """Describes a constant or an attribute of the graph, and notes its arrays and objects."""
        if isinstance(value, Graph):
            return ["graph", self._graph(value)]
        if type(value) in (tuple, list):
            items = [self._part(x, may_be_object=may_be_object) for x in value]
            return [type(value).__name__, *items]
        if type(value) is np.ndarray and not value.dtype.hasobject:
            self._constant_bytes += value.nbytes
            if self._constant_bytes > _MOST_CONSTANT_BYTES:
                raise NoFingerprintError
            self._arrays.setdefault(digest := _digest(value), value)
            return ["constant", digest]
        try:
            return self.write(value, bytearray())
        except NoFingerprintError:
            if not may_be_object:
                raise
        self._objects.append(value)
        return ["object", len(self._objects) - 1]

    def write(self, value: Any, store: bytearray) -> Data:
        """Describe a node, an array or an attribute. Arrays that the graph lacks go in `store`."""
        if type(value) is int and value.bit_length() > 64:  # Python refuses to print a huge one.
            return ["int", hex(value)]
        if type(value) in _PLAIN:
            return value
        if type(value) in (tuple, list):
            return [type(value).__name__, *[self.write(x, store) for x in value]]
        if type(value) in (float, complex):
            return [type(value).__name__, np.asarray(value).tobytes().hex()]
        if isinstance(value, np.number | np.bool_):
            return ["scalar", value.dtype.str, value.tobytes().hex()]
        if isinstance(value, np.dtype) and np.dtype(value.str) == value:
            return ["dtype", value.str]
        if type(value) is np.ndarray and not value.dtype.hasobject:
            if (digest := _digest(value)) in self._arrays:
                return ["constant", digest]
            store += value.tobytes()
            return ["array", value.dtype.str, value.shape, len(store) - value.nbytes]
        if isinstance(value, type) and _class_named(value.__module__, value.__name__) is value:
            return ["class", value.__module__, value.__name__]
        if isinstance(value, Value):
            spec = value.spec
            return [
                "value",
                spec.shape,
                spec.dtype.str,
                spec.weak,
                self.write(value.constant, store),
            ]
        if isinstance(value, Node) and value.origin in self._origins:
            parts = [*value.attrs], [*value.attrs.values()], value.inputs, value.outputs
            return ["node", value.op_type, self._origins[value.origin], self.write(parts, store)]
        for number, known in enumerate(self._objects):
            if known is value:
                return ["object", number]
        raise NoFingerprintError

    def read(self, data: Data, store: bytes) -> Any:
        """What `write` described for an equal graph, as it is for this one."""
        match data:
            case ["tuple" | "list" as kind, *items]:
                return _SEQUENCES[kind]([self.read(x, store) for x in items])
            case ["float" | "complex" as kind, digits]:
                return np.frombuffer(bytes.fromhex(digits), kind).item()
            case ["int", digits]:
                return int(digits, 16)
            case ["scalar", dtype, digits]:
                return np.frombuffer(bytes.fromhex(digits), dtype)[0]
            case ["dtype", dtype]:
                return np.dtype(dtype)
            case ["constant", digest]:
                return self._arrays[digest]
            case ["array", dtype, shape, start]:
                count = int(np.prod(shape))
                return np.frombuffer(store, dtype, count, start).reshape(shape).copy()
            case ["class", module, name] if found := _class_named(module, name):
                return found
            case ["value", shape, dtype, weak, constant]:
                return Value(TensorSpec(shape, dtype, weak=weak), self.read(constant, store))
            case ["node", op_type, origin, parts]:
                names, attrs, inputs, outputs = self.read(parts, store)
                attrs = dict(zip(names, attrs, strict=True))
                return Node(find_op(op_type), attrs, inputs, outputs, [*self._origins][origin])
            case ["object", number]:
                return self._objects[number]
            case _ if type(data) in _PLAIN:
                return data
        raise NoFingerprintError
