"""The registry of tracing implementations."""

from collections.abc import Callable

from unified.core.errors import ArgumentError, RegistrationError, UnknownNameError

FACTORIES: dict[str, Callable[[str], object]] = {}


def register_tracing_implementation(name: str, factory: Callable[[str], object]) -> None:
    """Add an implementation. `factory(function_name)` gives a new `TracingContext`."""
    if not isinstance(name, str) or not callable(factory):
        raise ArgumentError(f"expected a name and a callable, but got {name!r} and {factory!r}")
    if name in FACTORIES:
        raise RegistrationError(f"a tracing implementation named {name!r} already exists")
    FACTORIES[name] = factory


def check_implementation(name: object) -> str:
    """`name`, if an implementation has it."""
    if not isinstance(name, str) or name not in FACTORIES:
        known = ", ".join(map(repr, sorted(FACTORIES)))
        raise UnknownNameError(
            f"unknown tracing implementation {name!r}; the known ones are {known}"
        )
    return name
