"""The backward pass: walking a tape's records in reverse, and applying each op's rule."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, TypeAlias

from attrs import mutable

from unified.core.dims import same
from unified.core.errors import GradientError, TracingError
from unified.core.handles import Handle, Token
from unified.core.opdef import Attrs, OpDef, shown_name
from unified.core.origin import Origin, attributed_to
from unified.core.scope import Scope
from unified.core.shapes import broadcasts_to
from unified.core.spec import HasSpec, Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, box
from unified.gradients.masks import Masked, add_masked
from unified.gradients.pinning import Pinning, may_be_pinned
from unified.gradients.reverse_rules import Derivatives, Op, Partials, Rule, RuleTable, Selecting
from unified.graph.sizes import require_equal

# Makes a named tuple in half the time that its class takes.
_new_tuple = tuple.__new__


@mutable(eq=False)
class OpInstance:
    """What all the records of one operation share."""

    definition: OpDef
    attrs: Attrs
    #: None if it had none when it ran.
    rule: Rule | None
    #: The scope that its values belong to.
    scope: Scope
    #: What `eager_backward` has found out about such steps, once it has asked.
    steps: dict[Hashable, Any] | None = None


#: One op that ran on a tracked value: its `OpInstance`; its inputs and then its outputs, with a
#: `Token` for each that its rule ignores; the inputs' tokens; those of the floating outputs; and
#: its line. There is one for every eager op, so it is a plain tuple.
Record: TypeAlias = tuple[
    OpInstance, list[Handle], list[Token | None], list[Token | None], Origin | None
]


def project(gradient: Masked, like: HasSpec) -> Masked:
    """The gradient of a value that was broadcast or promoted, in that value's shape and dtype."""
    value, live = gradient
    if not same(value.shape, like.shape):
        value = apply("SumTo", value, shape=like.shape)
        live = None if live is None else apply("SumTo", live, shape=like.shape)
    if value.dtype.kind == "c" and like.dtype.kind != "c":
        value = apply("Real", value)
    if value.dtype != like.dtype or value._handle.weak:
        value = apply("Cast", value, dtype=like.dtype)
    return Masked(value, live)


def can_project(shape: Shape, expected: Shape, outputs: Iterable[HasSpec]) -> bool:
    """Whether a rule may give a gradient of this shape for an input of the `expected` one."""
    if broadcasts_to(expected, shape) and any(same(shape, y.shape) for y in outputs):
        return True
    return require_equal(
        shape, expected, f"a gradient of shape {shape} should have shape {expected}"
    )


def _unbroadcast_gradient(gradient: Masked, record: Record, position: int) -> Masked:
    """The gradient in its input's shape and dtype. It may come in the shape of an output."""
    instance, values, tokens, _, origin = record
    shape, expected = gradient.value.shape, values[position].shape
    if not can_project(shape, expected, values[len(tokens) :]):
        error = GradientError(
            f"the gradient rule of {shown_name(instance.definition.name)} gave shape {shape} for "
            f"input {position}, which has shape {expected}"
        )
        error.origin = origin or error.origin
        raise error
    return project(gradient, values[position])


def _box_values(values: Sequence[Handle], positions: Iterable[int], scope: Scope) -> list[Tensor]:
    return [box(values[i], scope) for i in positions]


class BackwardPass:
    """The backward pass from some sources. Those of `masked_sources` keep their live masks."""

    def __init__(
        self, sources: Collection[Token], masked_sources: Collection[Token], registry: RuleTable
    ) -> None:
        self._sources, self._registry, self._makes_masks = sources, registry, True
        self._masked_sources = masked_sources
        self._reached: set[Token | None] = set(sources)
        #: Values whose cotangents need masks: an earlier op multiplies, so 0 could turn into NaN.
        self._needs_mask: set[Token | None] = set(masked_sources)
        self._pending: dict[Token | None, Masked] = {}

    def records_on_path(self, records: Sequence[Record]) -> list[Record]:
        """The records that depend on a source."""
        reached, needs_mask, path = self._reached, self._needs_mask, []
        for record in records:
            instance, _, tokens, output_tokens, _ = record
            if not reached.isdisjoint(tokens):
                path.append(record)
                if len(output_tokens) != 1:
                    output_tokens = [token for token in output_tokens if token]
                reached.update(output_tokens)
                if not instance.definition.linear or not needs_mask.isdisjoint(tokens):
                    needs_mask.update(output_tokens)
        return path

    def run(self, path: list[Record], seeds: dict[Token, Masked]) -> dict[Token, Masked]:
        """The cotangent of each source that the seeds reach. Empties `path` as it goes."""
        pending = self._pending = {}
        pending.update(seeds.items())
        while path:
            self._step(path.pop())
        return {token: pending[token] for token in self._sources if token in pending}

    def _accumulate(self, gradient: Masked, record: Record, position: int) -> None:
        given, operand = gradient.value._handle, record[1][position]
        try:
            fits = given.shape == operand.shape
        except TracingError:  # `same`, without the cost of a call.
            fits = False
        if not fits or given.dtype is not operand.dtype or given.weak:
            gradient = _unbroadcast_gradient(gradient, record, position)
        known = self._pending.get(token := record[2][position])
        self._pending[token] = gradient if known is None else add_masked(known, gradient)

    def _step(self, record: Record) -> None:
        """Pass the cotangents of a record's outputs on to its inputs."""
        instance, values, tokens, output_tokens, origin = record
        rule, g = instance.rule, self._take_cotangent(output_tokens[0])
        if (
            (type(rule) is not Partials and self._may_make_masks(rule, record))
            or g is None
            or origin
            or instance.definition.selects
            or g.live is not None
        ):
            if any(cotangents := [g, *map(self._take_cotangent, output_tokens[1:])]):
                self._apply_rule(record, cotangents)
            return
        # Most eager ops are elementwise and meet no mask, so they skip `_apply_rule`.
        value = g.value
        for position, partial, reads in rule.partials:  # type: ignore[union-attr]
            if tokens[position] in self._reached:
                if len(reads) == 1:
                    gradient = partial(value, box(values[reads[0]], instance.scope))
                elif reads:
                    gradient = partial(value, *_box_values(values, reads, instance.scope))
                else:
                    gradient = partial(value)
                self._accumulate(
                    g if gradient is value else _new_tuple(Masked, (gradient, None)),
                    record,
                    position,
                )

    def _may_make_masks(self, rule: Rule | None, record: Record) -> bool:
        """False if this use of a rule is no more than its partials."""
        values, tokens = record[1], record[2]
        if not self._makes_masks:
            return not isinstance(rule, Partials)
        if type(rule) is not Pinning:
            return type(rule) is not Selecting or any(
                tokens[i] in self._reached for i in rule.reaches
            )
        if tokens[0] not in self._reached:
            return may_be_pinned(values[1], values[0])
        return tokens[1] not in self._reached and may_be_pinned(values[0], values[1])

    def _take_cotangent(self, token: Token | None) -> Masked | None:
        return (
            self._pending.get(token) if token in self._sources else self._pending.pop(token, None)
        )

    def _apply_rule(self, record: Record, cotangents: Derivatives) -> None:
        instance, values, tokens, _, origin = record
        name, pending = instance.definition.name, self._pending
        tensors = _box_values(values, range(len(values)), instance.scope)
        op = Op(
            instance.definition,
            instance.attrs,
            tensors[: len(tokens)],
            tensors[len(tokens) :],
            [token in self._reached for token in tokens],
            [
                self._makes_masks
                and t in self._needs_mask
                and (t not in pending or pending[t].live is not None)
                for t in tokens
            ],
            self._registry,
        )
        gradient_origin = origin and origin._replace(
            gradient_of=origin.gradient_of or shown_name(name)
        )
        with attributed_to(gradient_origin) if gradient_origin else nullcontext():
            rule = instance.rule or self._registry._rule(name)
            if rule.accumulates:
                op.totals = [pending.pop(token, None) for token in tokens]
            for position, gradient in enumerate(rule.pull_back(op, cotangents)):
                if gradient is not None and op.needs[position]:
                    kept = gradient if op.needs_mask[position] else Masked(gradient.value)
                    self._accumulate(kept, record, position)
