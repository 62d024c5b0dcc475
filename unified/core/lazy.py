"""The parts of the library that are imported on first use, which keeps `import unified` quick."""

import importlib
import threading
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

_waiting: list[str] = []
#: Held while a module loads, and for all work in LLVM. A fork waits for it, as the child could
#: finish neither.
lock = threading.RLock()


def load(module: str) -> ModuleType:
    """Import a module. Threads take turns, as Python may show them half of one otherwise."""
    with lock:
        return importlib.import_module(module)


def attributes(
    namespace: dict[str, Any], submodules: Sequence[str], exports: Mapping[str, Sequence[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, for some submodules and for names from others."""
    package = namespace["__name__"]
    homes = {name: home for home, names in exports.items() for name in names}
    _waiting.extend(f"{package}.{module}" for module in (*submodules, *exports))

    def get(name: str) -> Any:
        if name not in homes and name not in submodules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = load(f"{package}.{homes.get(name, name)}")
        return namespace.setdefault(name, getattr(module, name) if name in homes else module)

    return get, lambda: [*namespace["__all__"], *(x for x in (*namespace, *homes) if x[:2] == "__")]


def load_everything() -> None:
    """Import what is left, before relying on the lists of ops and rules being complete."""
    for module in _waiting:
        load(module)
