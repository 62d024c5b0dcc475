"""What makes an eager backward pass quick.

Masks change no gradient that comes out finite without them, and nearly all do. So the pass first
runs without any. On small arrays, a rule's Python then takes far longer than its kernels. So a
step that keeps coming is traced, and from then on its kernels run on bare arrays.
"""

import contextvars
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import FunctionType
from typing import Any, TypeAlias, cast

import numpy as np
from attrs import evolve

from unified.core.context import current_frame
from unified.core.errors import UnifiedError
from unified.core.handles import Array, ArrayHandle, Handle, Token
from unified.core.kernels import bound_kernel
from unified.core.process.caches import Cache
from unified.core.tensor import Tensor
from unified.eager.local import EagerContext
from unified.gradients.backward import BackwardPass, OpInstance, Record
from unified.gradients.masks import Masked, is_known_finite
from unified.graph.capture import trace
from unified.graph.ir import Graph
from unified.graph.passes.simplify import simplify

#: Tracing a step takes about as long as this many runs of it save.
USES_BEFORE_TRACING = 24
# Beside the work on more elements, Python's share is small. Such arrays may be updated in place.
_MOST_ELEMENTS = 4096
_MOST_KINDS_OF_OP, _MOST_STEPS_OF_A_KIND = 2048, 64


#: A step of the pass, for operands of certain specs. From the cotangent, the first input's total or
#: None, and the record's values, it gives the position and the gradient of each input that has one.
_BareStep: TypeAlias = Callable[[Array, Array | None, Sequence[Handle]], list[tuple[int, Array]]]
#: For one op with its attributes and its rule, by the kind of operands: its bare step, or how often
#: that has been asked for, or None if there can be none.
_Steps: TypeAlias = dict[Hashable, _BareStep | int | None]
_steps_by_op: Cache[_Steps] = Cache(_MOST_KINDS_OF_OP)


def _steps_of(instance: OpInstance) -> _Steps:
    key = instance.definition, instance.rule, current_frame().failure, *instance.attrs.values()
    try:
        steps = _steps_by_op.get(key)
    except TypeError:  # An attribute cannot be hashed.
        return {}
    if steps is None or len(steps) > _MOST_STEPS_OF_A_KIND:
        steps = _steps_by_op.put(key, {})
    return steps


def _as_python(graph: Graph, positions: Sequence[int]) -> _BareStep:
    """A function that calls the kernels of a step's graph in turn."""
    g, total, *values = graph.parameters
    names = {g: "g", total: "total"} | {x: f"values[{i}].value" for i, x in enumerate(values)}
    names |= {x: f"constant{i}" for i, x in enumerate(graph.constants)}
    namespace = {names[x]: x.constant for x in graph.constants}
    lines = ["def step(g, total, values):"]
    for i, node in enumerate(graph.nodes):
        namespace[f"kernel{i}"] = bound_kernel(node.op, node.attrs)
        names |= {y: f"result{i}_{j}" for j, y in enumerate(node.outputs)}
        results = ", ".join(names[y] for y in node.outputs)
        target = f"[{results}]" if node.op.several_outputs else results
        lines.append(f"    {target} = kernel{i}({', '.join(names[x] for x in node.inputs)})")
    pairs = [f"({i}, {names[y]})" for i, y in zip(positions, graph.outputs, strict=True)]
    exec("\n".join([*lines, f"    return [{', '.join(pairs)}]"]), namespace)
    step: _BareStep = namespace.pop("step")
    return step


def _may_run_twice(path: Sequence[Record], seeds: Iterable[Masked]) -> bool:
    """Whether a pass runs at once on plain arrays, and nothing but its result would tell."""
    if current_frame().wrappers or not all(
        live is None and is_known_finite(value) for value, live in seeds
    ):
        return False
    for instance, _, _, _, origin in path:  # An op that may fail has an origin.
        if origin or not (instance.rule and instance.rule.built_in) or instance.definition.stateful:
            return False
    return True


def _boxed(cotangent: Masked | Array) -> Masked:
    return cotangent if isinstance(cotangent, Masked) else Masked(Tensor(ArrayHandle(cotangent)))


def _bare(cotangent: Masked | Array) -> Array:
    if not isinstance(cotangent, Masked):
        return cotangent
    value: Array = cast(ArrayHandle, cotangent.value._handle).value
    return value


class EagerBackwardPass(BackwardPass):
    """A backward pass that tries the quick way first, where nothing could tell."""

    def run(self, path: list[Record], seeds: dict[Token, Masked]) -> dict[Token, Masked]:
        """The cotangent of each source that the seeds reach."""
        if self._masked_sources or not _may_run_twice(path, seeds.values()):
            return super().run(path, seeds)
        self._makes_masks = False
        if type(current_frame().base) is EagerContext:
            # The copy keeps the setting of NumPy's warnings to this pass.
            found = contextvars.copy_context().run(self._run_on_bare_arrays, path, seeds)
        else:  # A context of the user's has to see every op.
            found = super().run(path.copy(), seeds)
        self._makes_masks = True
        if all(is_known_finite(gradient.value) for gradient in found.values()):
            return found
        return super().run(path, seeds)

    def _run_on_bare_arrays(
        self, path: Sequence[Record], seeds: dict[Token, Masked]
    ) -> dict[Token, Masked]:
        """A cotangent is an array if a bare step has made it, and is boxed only for other steps.

        This loop runs for every op, so it makes few calls, and does without `zip`.
        """
        np.seterr(all="ignore")
        pending: dict[Token | None, Any] = {}
        pending.update(seeds.items())
        self._pending, reached, sources = pending, self._reached, self._sources
        for record in reversed(path):
            instance, values, tokens, output_tokens, _ = record
            if instance.steps is None:
                instance.steps = _steps_of(instance)
            has_total = instance.rule.accumulates and tokens[0] in pending  # type: ignore[union-attr]
            key: tuple[object, ...] = (has_total,)
            for i, token in enumerate(tokens):
                value = values[i]
                key += type(value), value.shape, value.dtype, value.weak, token in reached
            step = instance.steps.get(key, 0)
            if type(step) is int:
                is_due = step >= USES_BEFORE_TRACING
                instance.steps[key] = step = self._trace(record, has_total) if is_due else step + 1
            if type(step) is not FunctionType:
                self._step_in_boxes(record)
                continue
            output = output_tokens[0]
            g = pending.get(output) if output in sources else pending.pop(output, None)
            if g is None:
                continue
            total = _bare(pending.pop(tokens[0])) if has_total else None
            for i, gradient in step(_bare(g) if type(g) is Masked else g, total, values):
                known = pending.get(token := tokens[i])
                pending[token] = gradient if known is None else np.add(_bare(known), gradient)
        return {token: _boxed(pending[token]) for token in sources if token in pending}

    def _step_in_boxes(self, record: Record) -> None:
        for token in (*record[2], *record[3]):
            if token in self._pending:
                self._pending[token] = _boxed(self._pending[token])
        self._step(record)

    def _trace(self, record: Record, has_total: bool) -> _BareStep | None:
        """The step as kernels alone, if its operands suit that and none of the kernels can fail."""
        instance, values, tokens, output_tokens, _ = record
        if len(output_tokens) != 1 or values[-1].weak or not all(map(_is_small_and_local, values)):
            return None
        inputs = [Token(x) for x in values[:-1]]
        needed = [x for x, token in zip(inputs, tokens, strict=True) if token in self._reached]
        inner, positions = BackwardPass(needed, (), self._registry), list[int]()
        inner._makes_masks = False

        def one_step(g: Tensor, total: Tensor, *operands: Tensor) -> list[Tensor]:
            seeds = {(output := Token(g._handle)): Masked(g)}
            if has_total:
                seeds[inputs[0]] = Masked(total)
            traced = evolve(instance, scope=current_frame().scope)
            found = inner.run(
                [(traced, [x.handle for x in operands], [*inputs], [output], None)], seeds
            )
            positions.extend(i for i, token in enumerate(inputs) if token in found)
            return [found[inputs[i]].value for i in positions]

        try:
            graph = simplify(trace(one_step, [values[-1], values[0], *values], "step").graph)
        except UnifiedError:  # The rule looks at values.
            return None
        used = {x for node in graph.nodes for x in node.inputs}.union(graph.outputs)
        kept = zip(graph.parameters[2:], values, strict=True)
        if graph.has_effect or any(x in used and type(value) is Token for x, value in kept):
            return None
        return _as_python(graph, positions)


def _is_small_and_local(value: Handle) -> bool:
    return type(value) in (ArrayHandle, Token) and math.prod(value.shape) <= _MOST_ELEMENTS
