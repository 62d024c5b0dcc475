"""Where the rules are kept."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from unified.core import opdef
from unified.core.errors import ArgumentError, RegistrationError
from unified.core.process.caches import clear_caches
from unified.core.process.lazy import load_everything
from unified.core.tensor import Tensor
from unified.gradients.reverse_rules import (
    ALL_INPUTS,
    NOT_DIFFERENTIABLE,
    Partials,
    Reaches,
    Rule,
    RuleTable,
    Selecting,
)

F = TypeVar("F", bound=Callable[..., object])


class GradientRegistry(RuleTable):
    """A reverse rule for each op type. `GradientRegistry()` is empty; see `default` and `copy`."""

    def __init__(self) -> None:
        super().__init__()
        self._given: dict[str, Callable[..., Any]] = {}

    @staticmethod
    def default() -> "GradientRegistry":
        """The registry of the built-in rules, which tapes use unless they are given another."""
        return _DEFAULT

    def copy(self) -> "GradientRegistry":
        """A registry with the same rules, which can be changed on its own."""
        load_everything()
        other = GradientRegistry()
        other._rules, other._given = self._rules.copy(), self._given.copy()
        return other

    def register(self, op_type: str, rule: Callable[..., object], *, replace: bool = False) -> None:
        """Add `rule(op, *cotangents)`, which gives a gradient or None for each input.

        `op` has `.inputs`, `.outputs`, `.attrs`, and `.needs`: whether each gradient is wanted.
        """
        if not isinstance(op_type, str) or not callable(rule):
            raise ArgumentError(
                f"expected an op type and a function, but got {op_type!r} and {rule!r}"
            )
        if not isinstance(rule, Rule):
            load_everything()  # Only built-in rules are registered while that goes on.
        key = opdef.resolved(op_type)
        replaces = key in self._rules
        if replaces and not replace:
            raise RegistrationError(
                f"{op_type} already has a gradient rule; pass replace=True to replace it"
            )
        self._rules[key] = rule if isinstance(rule, Rule) else Rule(rule)
        self._given[key] = rule
        if replaces:
            clear_caches()  # Traces may hold the old rule's ops.

    def lookup(self, op_type: str) -> Callable[..., Any]:
        """The rule of this op type."""
        load_everything()
        self._rule(key := opdef.resolved(op_type))
        return self._given[key]


_DEFAULT = GradientRegistry()
opdef.TABLES += [_DEFAULT._rules, _DEFAULT._given]


def find_rule(op_type: str) -> Rule | None:
    """The default registry's rule, or None. Unlike `lookup`, it takes an `OpDef`'s own name."""
    return _DEFAULT._find(op_type)


def is_not_differentiable(op_type: str, registry: RuleTable = _DEFAULT) -> bool:
    """Whether derivatives through the op are zero by definition. Having no rule is not that."""
    return registry._find(op_type) is NOT_DIFFERENTIABLE


def register_gradient(op_type: str, *, replace: bool = False) -> Callable[[F], F]:
    """A decorator that adds a rule to the default registry. See `GradientRegistry.register`."""
    if not isinstance(op_type, str):
        raise ArgumentError(
            'register_gradient takes the op type: write @un.register_gradient("MyOp")'
        )

    def decorate(rule: F) -> F:
        _DEFAULT.register(op_type, rule, replace=replace)
        return rule

    return decorate


def register_not_differentiable(op_type: str) -> None:
    """Say that derivatives through this op are zero, as they are through `floor`."""
    _DEFAULT.register(op_type, NOT_DIFFERENTIABLE)


def partials(
    op_type: str,
    *functions: Callable[..., Tensor] | None,
    kind: Callable[..., Partials] = Partials,
) -> None:
    """Register a built-in elementwise rule. See `Partials`."""
    _DEFAULT.register(op_type, kind(*functions))


def selecting(
    op_type: str,
    *functions: Callable[..., Tensor] | None,
    reaches: Mapping[int, Reaches],
) -> None:
    """Register a built-in elementwise rule that leaves elements out. See `Selecting`."""
    _DEFAULT.register(op_type, Selecting(*functions, reaches=reaches))


def rule(
    op_type: str, inputs: slice = ALL_INPUTS, *, outputs: bool = False, kind: type[Rule] = Rule
) -> Callable[[F], F]:
    """A decorator that registers a built-in rule, with the values that it reads. See `Rule`."""

    def decorate(function: F) -> F:
        built = kind(function, inputs, outputs)
        built.built_in = True
        _DEFAULT.register(op_type, built)
        return function

    return decorate
