"""What a reverse rule is. Its kinds share one interface, which the backward pass calls."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from attrs import evolve, mutable

from unified.core.dims import same
from unified.core.errors import GradientError, MissingRuleError
from unified.core.opdef import Attrs, Kind, OpDef, shown_name
from unified.core.process.lazy import load, load_everything
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, as_tensor, boxes
from unified.gradients.masks import (
    Masked,
    any_live,
    as_weights,
    guard,
    live_in_both,
    unless_all,
    with_reduced_axes,
    zero_dead,
)
from unified.ops.basic.creation import zeros_like

#: One derivative for each input or output; None where there is none.
Derivatives: TypeAlias = Sequence[Masked | None]

NO_INPUTS = slice(0)
ALL_INPUTS = slice(None)


@mutable(eq=False, slots=False)
class Op:
    """One use of an op, as its rule sees it."""

    definition: OpDef
    attrs: Attrs
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    #: For each input, whether anything needs its derivative.
    needs: Sequence[bool]
    #: For each input, whether a live mask on its gradient could still prevent a NaN.
    needs_mask: Sequence[bool]
    #: The rules in use, for an op that holds a graph of other ops.
    registry: "RuleTable"
    #: For a rule that `accumulates`: each input's gradient so far. Empty if none has any.
    totals: Derivatives = ()


#: Gives the elements of an input that reach an op's output; None for all.
Reaches: TypeAlias = Callable[[Op], Tensor | None]


def zeros_for(tensor: Tensor) -> Tensor:
    """Zeros like a tensor of which the tape may have kept only the spec."""
    return zeros_like(tensor, dtype=tensor.dtype)


def instantiate_zeros(derivatives: Derivatives, like: Sequence[Tensor]) -> list[Tensor]:
    """Each derivative in a box of its own, with zeros where there is none."""
    pairs = zip(derivatives, like, strict=True)
    return [zeros_for(x) if d is None else Tensor(d.value.handle) for d, x in pairs]


class Rule:
    """`function(op, *cotangents)`, which gives a gradient or None for each input.

    The tape keeps the `inputs` in this slice, and the outputs if `outputs`. The rule sees only
    the shapes and dtypes of the rest.
    """

    #: Whether it is one of ours, and so is known to be linear in the cotangents.
    built_in = False
    #: Whether it adds its gradients to `op.totals` itself, and gives the sums. That way a read of
    #: one element costs one element, and not a pass over the array.
    accumulates = False

    def __init__(
        self, function: Callable[..., Any], inputs: slice = ALL_INPUTS, outputs: bool = True
    ):
        self.function = function
        self._inputs, self._outputs = inputs, outputs

    def reads(self, tracked: Sequence[bool]) -> tuple[Sequence[bool], bool]:
        """Which inputs it may read, and whether the outputs, when these inputs are tracked."""
        kept = range(len(tracked))[self._inputs]
        return [i in kept for i in range(len(tracked))], self._outputs

    def __call__(self, op: Op, *cotangents: Tensor) -> Sequence[Tensor | None]:
        """The gradients, with no regard to masks."""
        # A rule may write to what it is given, so it gets boxes of its own.
        result = self.function(op, *boxes([cotangent.handle for cotangent in cotangents]))
        if isinstance(result, tuple | list):
            gradients = result
        elif result is None:
            gradients = [None] * len(op.inputs)
        else:
            gradients = [result]
        if len(gradients) != len(op.inputs):
            raise GradientError(
                f"the gradient rule of {shown_name(op.definition.name)} should give a gradient or "
                f"None for each of its {len(op.inputs)} input(s), but gave {len(gradients)}"
            )
        return [
            as_tensor(g) if need and g is not None else None
            for g, need in zip(gradients, op.needs, strict=True)
        ]

    def pull_back(self, op: Op, cotangents: Derivatives) -> Derivatives:
        """The gradients, with the masks that follow from the kind of op."""
        definition, first = op.definition, cotangents[0]
        if definition.several_outputs or first is None:
            filled = [
                zeros_for(y) if c is None else c.value
                for c, y in zip(cotangents, op.outputs, strict=True)
            ]
            live = any_live(cotangents)
            return [None if g is None else zero_dead(g, live) for g in self(op, *filled)]
        gradients = self(op, first.value)
        if first.live is None and not definition.selects:
            return _without_masks(gradients)
        if definition.linear and (definition.selects or definition.kind is not Kind.ELEMENTWISE):
            if not any(op.needs_mask):
                return _without_masks(gradients)
            reached = self(evolve(op, needs=op.needs_mask), as_weights(first))
            pairs = zip(gradients, reached, strict=True)
            return [
                None if g is None else Masked(g, None if r is None else r != 0) for g, r in pairs
            ]
        zero = guard if self.built_in else zero_dead
        return [None if g is None else _mask_gradient(op, g, first, zero) for g in gradients]


def _without_masks(gradients: Sequence[Tensor | None]) -> Derivatives:
    return [None if gradient is None else Masked(gradient) for gradient in gradients]


def _mask_gradient(
    op: Op, gradient: Tensor, cotangent: Masked, zero: Callable[[Tensor, Tensor | None], Masked]
) -> Masked:
    """The gradient, zeroed wherever it comes only from dead elements of the cotangent."""
    definition, live = op.definition, cotangent.live
    assert live is not None
    if definition.kind is Kind.REDUCTION:
        return zero(gradient, with_reduced_axes(live, op.inputs[0].shape, op.attrs["axis"]))
    if definition.kind is not Kind.ELEMENTWISE or not same(gradient.shape, live.shape):
        return zero(gradient, any_live([cotangent]))
    multiplies = not (definition.linear or definition.transparent)
    return zero(gradient, live) if multiplies else Masked(gradient, live)


class Partials(Rule):
    """An elementwise rule: for each input, the incoming vector times that partial derivative.

    Each is a function of `g`, then of whichever it needs of the inputs `x`, `y`, `z` and the
    output `out`, by those names. The tape keeps only what they name. None means no derivative.
    In place of names, `arguments` may give each one's positions, with -1 for the output.
    """

    built_in = True
    _NAMES = ("x", "y", "z", "out")

    def __init__(
        self, *partials: Callable[..., Tensor] | None, arguments: Sequence[Sequence[int]] = ()
    ) -> None:
        super().__init__(self.__call__)
        self._partials = partials
        self._arguments = arguments or [
            []
            if p is None
            else [self._position(n) for n in p.__code__.co_varnames[1 : p.__code__.co_argcount]]
            for p in partials
        ]

        #: For each input that has a partial: its position, that, and the places of what it reads.
        self.partials = [(i, p, self._arguments[i]) for i, p in enumerate(partials) if p]

    def _position(self, name: str) -> int:
        return -1 if name == "out" else self._NAMES.index(name)

    def reads(self, tracked: Sequence[bool]) -> tuple[Sequence[bool], bool]:
        """What the partials of the tracked inputs name."""
        named = {
            i
            for names, wanted in zip(self._arguments, tracked, strict=True)
            if wanted
            for i in names
        }
        return [i in named for i in range(len(tracked))], -1 in named

    def times(self, op: Op, position: int, vector: Tensor) -> Tensor | None:
        """`vector` times the partial derivative by one input. This serves forward mode too."""
        partial, values = self._partials[position], (*op.inputs, *op.outputs)
        return (
            None
            if partial is None
            else partial(vector, *[values[i] for i in self._arguments[position]])
        )

    def term(self, op: Op, position: int, vector: Masked) -> Masked | None:
        """`times`, with the mask."""
        if (value := self.times(op, position, vector.value)) is None:
            return None
        multiplies = not (op.definition.linear or op.definition.transparent)
        return guard(value, vector.live) if multiplies else Masked(value, vector.live)

    def __call__(self, op: Op, *cotangents: Tensor) -> Sequence[Tensor | None]:
        """The gradients, with no regard to masks."""
        return [
            self.times(op, i, cotangents[0]) if need else None for i, need in enumerate(op.needs)
        ]


class Selecting(Partials):
    """An elementwise rule for an op that leaves some elements of its operands out.

    For each such input, `reaches` has a function of the `Op` that tells which elements are not,
    from what the partial reads. The partial is exactly zero at the others.
    """

    def __init__(
        self, *partials: Callable[..., Tensor] | None, reaches: Mapping[int, Reaches] | None = None
    ) -> None:
        super().__init__(*partials)
        self.reaches = reaches or {}

    def term(self, op: Op, position: int, vector: Masked) -> Masked | None:
        """`times`, dead where the vector is and where the input is left out."""
        term = super().term(op, position, vector)
        if term is None or not op.needs_mask[position] or position not in self.reaches:
            return term
        live = unless_all(live_in_both(term.live, self.reaches[position](op)))
        if live is not None and not same(live.shape, term.value.shape):
            live = apply("BroadcastTo", live, shape=term.value.shape)
        return Masked(term.value, live)

    def pull_back(self, op: Op, cotangents: Derivatives) -> Derivatives:
        """The gradients with their masks."""
        (g,) = cotangents
        return [self.term(op, i, g) if g and need else None for i, need in enumerate(op.needs)]


class MaskedRule(Rule):
    """A rule that handles masks itself: it takes and gives `Masked` values, or None."""

    def pull_back(self, op: Op, cotangents: Derivatives) -> Derivatives:
        """The gradients with their masks."""
        gradients: Derivatives = self.function(op, *cotangents)
        return gradients

    def __call__(self, op: Op, *cotangents: Tensor) -> Sequence[Tensor | None]:
        """The gradients, with no regard to masks."""
        return [
            None if g is None else g.value for g in self.pull_back(op, _without_masks(cotangents))
        ]


class AccumulatingRule(MaskedRule):
    """A `MaskedRule` that gives its gradients added to `op.totals`."""

    accumulates = True


#: The mark of an op through which derivatives are zero by definition.
NOT_DIFFERENTIABLE = Rule(lambda op, *cotangents: None, NO_INPUTS, outputs=False)


class RuleTable:
    """Rules by op type, as a backward pass looks them up. `GradientRegistry` fills one."""

    def __init__(self) -> None:
        self._rules: dict[str, Rule] = {}

    def _find(self, op_type: str) -> Rule | None:
        if op_type not in self._rules:
            load("unified.gradients.rules.common")
        if op_type not in self._rules:
            load_everything()  # An op can be imported before its rules are.
        return self._rules.get(op_type)

    def _rule(self, op_type: str) -> Rule:
        if self._find(op_type) is None:
            name = shown_name(op_type)
            raise MissingRuleError(
                f"{name} has no gradient rule. Add one with @un.register_gradient({name!r}), "
                "or keep derivatives away from it with un.stop_gradient or "
                f"un.register_not_differentiable({name!r})"
            )
        return self._rules[op_type]
