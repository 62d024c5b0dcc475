"""Forward rules. Most follow from the op's reverse rule, so few are written out.

A forward rule is `rule(op, *tangents)`, from a `Masked` tangent or None for each input to one for
each output. It may leave broadcasting and dtypes to `broadcast_tangent`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from unified.core.dims import same
from unified.core.dtypes import is_inexact
from unified.core.errors import (
    ArgumentError,
    GradientError,
    MissingRuleError,
    RegistrationError,
    check_callable,
)
from unified.core.opdef import TABLES, Kind, OpDef, resolved, shown_name
from unified.core.process.caches import clear_caches
from unified.core.process.lazy import load_everything
from unified.core.shapes import broadcasts_to
from unified.core.spec import HasSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, as_tensor
from unified.gradients.backward import project
from unified.gradients.engine.pullback import Pullback
from unified.gradients.indexing_rules import IndexingRule
from unified.gradients.masks import Masked, add_masked, any_live, as_mask, as_weights, zero_dead
from unified.gradients.pinning import NothingPins
from unified.gradients.registry import find_rule
from unified.gradients.reverse_rules import Derivatives, Op, Partials, Rule, zeros_for
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import zeros

F = TypeVar("F", bound=Callable[..., Any])
#: Some values, and a tangent or None for each.
Duals: TypeAlias = tuple[Sequence[Tensor], Derivatives]
ForwardRule: TypeAlias = Callable[..., Derivatives]


class JointRule(NamedTuple):
    """A rule that computes the op's outputs too, as a loop's must."""

    function: Callable[..., Duals]


_BUILT_IN: dict[str, ForwardRule | JointRule] = {}
_REGISTERED: dict[str, ForwardRule] = {}
TABLES.append(_REGISTERED)


def forward(*op_types: str, joint: bool = False) -> Callable[[F], F]:
    """A decorator that registers a built-in forward rule."""

    def decorate(rule: F) -> F:
        _BUILT_IN.update(dict.fromkeys(op_types, JointRule(rule) if joint else rule))
        return rule

    return decorate


def register_forward(op_type: str, *, replace: bool = False) -> Callable[[F], F]:
    """A decorator that adds `rule(op, *tangents)`, which gives the tangent of each output.

    `op` has `.inputs`, `.outputs`, `.attrs`, and `.needs`: whether each input has a tangent. The
    others get zeros.
    """
    if not isinstance(op_type, str):
        raise ArgumentError(
            'register_forward takes the op type: write @un.register_forward("MyOp")'
        )

    def decorate(rule: F) -> F:
        check_callable("register_forward", rule=rule)
        load_everything()
        key = resolved(op_type)
        if key in _REGISTERED or _built_in_reverse_rule(key):
            if not replace:
                raise RegistrationError(
                    f"{op_type} already has a forward rule; pass replace=True to replace it"
                )
            clear_caches()  # Traces may hold the old rule's ops.
        _REGISTERED[key] = functools.partial(_apply_user_rule, rule)
        return rule

    return decorate


def _built_in_reverse_rule(op_type: str) -> Rule | None:
    rule = find_rule(op_type)
    return rule if rule is not None and rule.built_in else None


def forward_rule_of(op: OpDef) -> ForwardRule | JointRule:
    """The op's forward rule. A user's reverse rule may be non-linear, so it gives no such rule."""
    if op.name in _REGISTERED:
        return _REGISTERED[op.name]
    if (reverse := _built_in_reverse_rule(op.name)) is None:
        return _raise_missing_rule
    if op.name in _BUILT_IN:
        return _BUILT_IN[op.name]
    if op.linear and (op.selects or not isinstance(reverse, Partials)):
        return functools.partial(_apply_linear_op, reverse)
    if isinstance(reverse, Partials):
        return functools.partial(_apply_partials, reverse)
    return functools.partial(transpose_reverse_rule, reverse)


def broadcast_tangent(tangent: Masked, like: HasSpec) -> Masked:
    """A tangent in the shape and dtype of its value."""
    value, live = tangent
    if same(value.shape, like.shape):
        cast = _cast_to_match(value, like)
        return tangent if cast is value else Masked(cast, live)
    value = apply("BroadcastTo", value, shape=like.shape)
    live = None if live is None else apply("BroadcastTo", live, shape=like.shape)
    return Masked(_cast_to_match(value, like), live)


def _cast_to_match(tensor: Tensor, like: HasSpec | Tensor) -> Tensor:
    fits = tensor.dtype == like.dtype and not tensor._handle.weak
    return tensor if fits else apply("Cast", tensor, dtype=like.dtype)


def _raise_missing_rule(op: Op, *tangents: Masked | None) -> Derivatives:
    name = shown_name(op.definition.name)
    raise MissingRuleError(
        f"{name} has no forward rule. Add one with @un.register_forward({name!r}), or use reverse "
        "mode: un.grad, un.vjp or un.jacobian"
    )


def sum_tangents(terms: Sequence[Masked], like: Tensor) -> Masked | None:
    """The sum of the parts of a tangent, or None if there are none."""
    expanded = [broadcast_tangent(term, like._handle) for term in terms]
    return functools.reduce(add_masked, expanded) if expanded else None


def _apply_partials(reverse: Partials, op: Op, *tangents: Masked | None) -> Derivatives:
    (output,), terms = op.outputs, []
    for position, tangent in enumerate(tangents):
        if tangent is None:
            continue
        value = _cast_to_match(tangent.value, output)
        vector = tangent if value is tangent.value else Masked(value, tangent.live)
        if (term := reverse.term(op, position, vector)) is not None:
            terms.append(term)
    return [sum_tangents(terms, output)]


def _apply_linear_op(reverse: Rule, op: Op, *tangents: Masked | None) -> Derivatives:
    # The reverse rule of a linear op reads just the operands that say where elements go.
    is_index = reverse.reads([True] * len(tangents))[0]

    def run(part: Callable[[Masked], Tensor]) -> Tensor:
        parts = [None if t is None else part(t) for t in tangents]
        dtype = next(x.dtype for x in parts if x is not None)
        operands = [
            x if keep else zeros(x.shape, dtype=dtype) if given is None else given
            for x, keep, given in zip(op.inputs, is_index, parts, strict=True)
        ]
        return apply(op.definition.name, *operands, **op.attrs)

    value = run(lambda tangent: _cast_to_match(tangent.value, op.outputs[0]))
    data_tangents = [t for t, keep in zip(tangents, is_index, strict=True) if not keep]
    pads = op.definition.name == "Unslice"  # Its zeros are not live, whatever it is given.
    if not pads and all(t is not None and t.live is None for t in data_tangents):
        return [Masked(value)]
    live = run(as_mask) if isinstance(reverse, IndexingRule) else run(as_weights) != 0
    return [Masked(value, live)]


def transpose_reverse_rule(reverse: Rule, op: Op, *tangents: Masked | None) -> Derivatives:
    """The reverse rule is linear in the cotangents, so its own gradient is the forward rule."""
    seeds: list[Masked | None] = []

    def pulled_back(*cotangents: Tensor) -> list[Tensor]:
        given = [Masked(c) if is_inexact(c.dtype) else None for c in cotangents]
        rows = zip(reverse.pull_back(op, given), op.inputs, tangents, strict=True)
        pairs = [(project(g, x._handle).value, t) for g, x, t in rows if g and t]
        seeds.extend(tangent for _, tangent in pairs)
        return [gradient for gradient, _ in pairs]

    op.needs_mask = [False] * len(tangents)
    floating = [is_inexact(y.dtype) for y in op.outputs]
    transposed = Pullback(pulled_back, [zeros_for(y) for y in op.outputs], floating)
    with NothingPins():
        return transposed(seeds, floating)


def _apply_user_rule(rule: Callable[..., Any], op: Op, *tangents: Masked | None) -> Derivatives:
    name, pairs = shown_name(op.definition.name), zip(op.inputs, tangents, strict=True)
    result = rule(op, *[zeros_for(x) if t is None else Tensor(t.value.handle) for x, t in pairs])
    results = result if isinstance(result, tuple | list) else [result]
    if len(results) != len(op.outputs):
        raise GradientError(
            f"the forward rule of {name} should give a tangent or None for each of its "
            f"{len(op.outputs)} output(s), but gave {len(results)}"
        )
    elementwise = op.definition.kind is Kind.ELEMENTWISE
    live = any_live(tangents, elementwise=elementwise)
    found: list[Masked | None] = []
    for i, (given, output) in enumerate(zip(results, op.outputs, strict=True)):
        if given is None or not is_inexact(output.dtype):
            found.append(None)
            continue
        shape = (tangent := as_tensor(given)).shape
        if not (
            broadcasts_to(shape, output.shape)
            if elementwise
            else require_equal(shape, output.shape)
        ):
            raise GradientError(
                f"the forward rule of {name} gave shape {tangent.shape} for output {i}, "
                f"which has shape {output.shape}"
            )
        found.append(
            zero_dead(broadcast_tangent(Masked(Tensor(tangent.handle)), output._handle).value, live)
        )
    return found
