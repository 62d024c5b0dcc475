"""Making a module public. It lists each name once, as `from somewhere import name as name`.

That form tells editors and type checkers that the name is exported, and `__all__` follows from it.
"""

import dis
import importlib.util
import inspect
import sys
from types import ModuleType
from typing import TYPE_CHECKING, cast

from unified.core.origin import is_our_module
from unified.core.process import lazy

if TYPE_CHECKING:  # It imports `tempfile`, `shutil` and `random`, which takes 10 ms.
    from importlib.abc import InspectLoader


def _is_public(module: ModuleType | None) -> bool:
    return module is not None and "__all__" in vars(module)


def _adopt(namespace: ModuleType, name: str, value: object) -> None:
    """Let pickles and tracebacks call a function or class by its public name, which never moves."""
    if (
        (inspect.isfunction(value) or inspect.isclass(value))
        and value.__name__ == name
        and is_our_module(value.__module__)
        and not _is_public(sys.modules.get(value.__module__))
    ):
        value.__module__ = namespace.__name__


def _imports_of(module: str) -> dict[str, str]:
    """Each name that a module imports, with where from, found without running it."""
    spec = importlib.util.find_spec(module)
    assert spec is not None
    code = cast("InspectLoader", spec.loader).get_code(module)  # A frozen program has no source.
    assert code is not None
    homes, home = {}, ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            home = instruction.argval
        elif instruction.opname == "IMPORT_FROM":
            homes[instruction.argval] = home
    return homes


def _load_on_first_use(namespace: ModuleType, homes: dict[str, str]) -> None:
    package = namespace.__name__
    modules = {x: f"{package}.{x}" if home == package else home for x, home in homes.items()}
    lazy.defer(dict.fromkeys(modules.values()))

    def get(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = lazy.load(modules[name])
        value = module if homes[name] == package else getattr(module, name)
        _adopt(namespace, name, value)
        return vars(namespace).setdefault(name, value)

    def names() -> list[str]:
        return [*namespace.__all__, *(x for x in (*vars(namespace), *homes) if x.startswith("__"))]

    vars(namespace).update(__getattr__=get, __dir__=names)


def publish(module: str, *, on_first_use: str | None = None) -> None:
    """Make public what a module holds without an underscore, but for internal modules.

    `on_first_use` names a module of nothing but imports. Each is made when it is first asked for.
    """
    namespace = sys.modules[module]
    public = {
        name: value
        for name, value in vars(namespace).items()
        if not name.startswith("_") and (not inspect.ismodule(value) or _is_public(value))
    }
    for name, value in public.items():
        _adopt(namespace, name, value)
    homes = _imports_of(on_first_use) if on_first_use else {}
    vars(namespace)["__all__"] = sorted({*public, *(x for x in homes if not x.startswith("_"))})
    if homes:
        _load_on_first_use(namespace, homes)
