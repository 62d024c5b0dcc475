"""The context whose operations emit StableHLO, and the registry of its rules."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from attrs import evolve, frozen

from unified.core.context import AbstractOperation, Frame, OpDefContext
from unified.core.dtypes import DType, bool_
from unified.core.handles import ArrayHandle, Handle
from unified.core.kernels import quiet
from unified.core.opdef import Attrs, OpDef
from unified.core.spec import TensorSpec, spec_of
from unified.graph.decompose import decompose
from unified.graph.ir import Graph, Node
from unified.graph.passes.simplify import simplify
from unified.graph.replay import replay
from unified.mlir.code import Code, Ssa, TensorType

#: `rule(emitter, result, *operands, **attrs)` gives the output, or each. `result` is the output's
#: type, or a list of them. The operands of an elementwise op come in their working dtypes.
Rule: TypeAlias = Callable[..., Ssa | Sequence[Ssa]]

RULES: dict[str, Rule] = {}
#: For each op with a rule: the kinds of dtype, in NumPy's letters, that the rule computes with.
_KINDS: dict[str, str] = {}
REAL, ANY = "biuf", "biufc"


def lowers(*op_types: str, kinds: str = ANY) -> Callable[[Rule], Rule]:
    """A decorator that registers the rule for these ops, on operands of these kinds."""

    def decorate(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        _KINDS.update(dict.fromkeys(op_types, kinds))
        return rule

    return decorate


def in_primitives(graph: Graph) -> Graph:
    """The graph and its subgraphs simplified, with the ops that have no rule decomposed."""
    graph = simplify(decompose(simplify(graph), RULES))
    return evolve(graph, nodes=[x.map_subgraphs(in_primitives) for x in graph.nodes])


def _working_dtypes(op: OpDef, specs: Sequence[TensorSpec]) -> Sequence[DType]:
    return op.operand_dtypes(*specs) if op.operand_dtypes else [spec.dtype for spec in specs]


def can_emit(node: Node) -> bool:
    """Whether the node, and all that it runs, has a StableHLO form."""
    if node.op_type not in RULES:
        return False
    dtypes = _working_dtypes(node.op, [value.spec for value in node.inputs])
    if node.op.operand_dtypes and len(set(dtypes[-2:])) > 1:
        return False  # Signed and unsigned 64-bit integers have no dtype in common.
    return all(dtype.kind in _KINDS[node.op_type] for dtype in dtypes) and all(
        can_emit(inner) for graph in node.subgraphs() for inner in graph.nodes
    )


@frozen(eq=False)
class _Operation(AbstractOperation):
    emitter: "Emitter"
    op: OpDef
    attrs: Attrs

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        emitter, op, given = self.emitter, self.op, [spec_of(handle) for handle in handles]
        specs = [TensorType.of(spec) for spec in op.output_specs(given, self.attrs)]
        operands = list(map(emitter.operand, handles, _working_dtypes(op, given)))
        if op.several_outputs:
            found = RULES[op.name](emitter, specs, *operands, **self.attrs)
        elif specs[0].size:
            found = RULES[op.name](emitter, specs[0], *operands, **self.attrs)
        else:
            found = emitter.zeros(specs[0])
        results = [found] if isinstance(found, Ssa) else found
        return tuple(Ssa(x.code, x.name, spec) for x, spec in zip(results, specs, strict=True))


class Emitter(OpDefContext):
    """Writes one StableHLO function.

    StableHLO cannot raise. A check that fails sets the flag `failed`, which ends every loop and
    is the function's last result. The other results then mean nothing.
    """

    def __init__(self) -> None:
        super().__init__()
        self.code = Code()
        #: None until something can have failed.
        self.failed: Ssa | None = None

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """An operation that writes the op."""
        return _Operation(self, op, attrs)

    def _frame_over(self, outer: Frame) -> Frame:
        return Frame(self, self, tracing=True)

    def zeros(self, spec: TensorType) -> Ssa:
        """Zeros of this type."""
        return self.code.full(spec.shape, 0, spec.dtype)

    def fail_if(self, faulty: Ssa) -> None:
        """Set the flag if any of these booleans is true."""
        self.failed = faulty.any() if self.failed is None else self.failed | faulty.any()

    def flag(self) -> Ssa:
        """Whether a check has failed so far."""
        return self.failed or self.code.full((), False, bool_)

    def operand(self, handle: Handle, dtype: DType) -> Ssa:
        """A value or constant in the dtype that an op works in. A Python integer has to fit."""
        if isinstance(handle, ArrayHandle):
            try:
                return self.code.constant(quiet().run(np.asarray, handle.value, dtype))
            except OverflowError:
                self.fail_if(self.code.full((), True, bool_))
                return self.code.full((), 0, dtype)
        assert isinstance(handle, Ssa)
        if (
            handle.weak
            and handle.dtype.kind == "i"
            and dtype.kind in "iu"
            and dtype != handle.dtype
        ):
            limits = np.iinfo(dtype)
            self.fail_if((handle < limits.min) | (handle > min(limits.max, 2**63 - 1)))
        return handle.to(dtype)

    def inline(self, graph: Graph, operands: Sequence[Ssa]) -> list[Ssa]:
        """Write a graph of ops that `can_emit`, and give its outputs."""
        pairs = zip(operands, graph.parameters, strict=True)
        handles = [Ssa(self.code, x.name, parameter.spec) for x, parameter in pairs]
        nodes = [evolve(node, op=_without_unrolling(node.op)) for node in graph.nodes]
        with self:
            outputs = replay(evolve(graph, nodes=nodes), handles)
        return [self.operand(output, output.dtype) for output in outputs]


@functools.cache
def _without_unrolling(op: OpDef) -> OpDef:
    """The op as one that replaying hands to the context, and does not trace again."""
    return evolve(op, unroll=None)


def emit(graph: Graph) -> tuple[str, bool]:
    """The graph as a module, and whether its last result is the flag that a check has failed."""
    emitter = Emitter()
    parameters = [emitter.code.value(value.spec) for value in graph.parameters]
    results = emitter.inline(graph, parameters)
    flags = [emitter.failed] if emitter.failed else []
    return emitter.code.module(parameters, [*results, *flags]), bool(flags)
