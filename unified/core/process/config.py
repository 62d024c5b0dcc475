"""Settings: from the environment, then by assignment, then overridden for a block."""

import numbers
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Generic, TypeVar

from unified.core.errors import ArgumentError
from unified.core.implementations import check_implementation
from unified.core.interrupts import contextmanager, setting

T = TypeVar("T")


class _Values:
    """The settings of the process, as plain attributes."""

    tracing_implementation: str
    run_eagerly: bool


class _Overrides(_Values):
    """Those of a block. It leaves the others to the process."""

    def __getattr__(self, name: str) -> object:
        return getattr(_of_process, name)


_of_process = _Values()
_values: ContextVar[_Values] = ContextVar("settings", default=_of_process)
#: Gives the settings as plain attributes, for the one caller that counts nanoseconds.
current_settings = _values.get
_FLAGS = {"1": True, "true": True, "yes": True, "on": True}
_FLAGS |= {"0": False, "false": False, "no": False, "off": False}


class _Setting(Generic[T]):
    def __init__(
        self, name: str, default: T, parse: Callable[[str], T], check: Callable[[object], T]
    ):
        self.name, self.check = name, check
        variable = f"UNIFIED_{name.upper()}"
        text = os.environ.get(variable, "").strip()
        try:
            setattr(_of_process, name, parse(text) if text else default)
        except ValueError as error:
            raise ArgumentError(
                f"the environment variable {variable} is {text!r}: {error.args[0]}"
            ) from None

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value: T = getattr(_values.get(), self.name)
        return value

    def __set__(self, instance: object, value: T) -> None:
        setattr(_of_process, self.name, self.check(value))


def _parse_flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise ValueError(f"expected one of {', '.join(_FLAGS)}")
    return _FLAGS[text.lower()]


def _check_flag(value: object) -> bool:
    if value not in (True, False):
        raise ArgumentError(f"this setting is True or False, not {value!r}")
    return bool(value)


def _check_threads(value: object) -> int | None:
    if value is not None and (not isinstance(value, numbers.Integral) or int(value) < 1):
        raise ArgumentError(f"num_threads is a positive integer or None, not {value!r}")
    return None if value is None else int(value)


def _check_folder(value: object) -> Path | None:
    if not isinstance(value, str | os.PathLike | None):
        raise ArgumentError(f"cache_dir is a path, or None for no disk cache, not {value!r}")
    return Path(os.path.expanduser(value)).absolute() if value else None


def _check_platform(value: object) -> str:
    if not isinstance(value, str) or value not in ("cpu", "cuda"):
        raise ArgumentError(f'pjrt_platform is "cpu" or "cuda", not {value!r}')
    return value


def _default_folder() -> Path | None:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "unified") if os.path.isabs(home) else None


class Config:
    """The settings. Assigning to one changes it for the whole process.

    Each starts from its environment variable, such as `UNIFIED_NUM_THREADS`, if that is set.
    """

    __module__ = "unified.types"
    __slots__ = ()

    #: What `un.function` traces with, unless it is told otherwise.
    tracing_implementation = _Setting("tracing_implementation", "native", str, check_implementation)
    #: Whether `un.function` runs its Python on every call instead of tracing it.
    run_eagerly = _Setting("run_eagerly", False, _parse_flag, _check_flag)
    #: The most threads that compiled code uses. None is one for each core that the process may use.
    num_threads = _Setting("num_threads", None, lambda x: _check_threads(int(x)), _check_threads)
    #: Where compiled code is kept between runs. None keeps none.
    cache_dir = _Setting(
        "cache_dir",
        _default_folder(),
        lambda x: _check_folder(None if x == "none" else x),
        _check_folder,
    )
    #: Whether tracing, compiling and fits show how they are getting on, after half a second.
    show_progress = _Setting("show_progress", False, _parse_flag, _check_flag)
    #: Where the "mlir" implementation runs: "cpu" or "cuda".
    pjrt_platform = _Setting("pjrt_platform", "cpu", _check_platform, _check_platform)

    @contextmanager
    def override(self, **values: object) -> Iterator[None]:
        """Change settings for a `with` block, in this thread or task only."""
        if unknown := values.keys() - _SETTINGS.keys():
            raise ArgumentError(
                f"no setting is named {min(unknown)!r}; there are: {', '.join(_SETTINGS)}"
            )
        checked = {name: _SETTINGS[name].check(value) for name, value in values.items()}
        inside, outside = _Overrides(), _values.get()
        vars(inside).update({} if outside is _of_process else vars(outside), **checked)
        with setting(_values, inside):
            yield

    def __repr__(self) -> str:
        return f"Config({', '.join(f'{name}={getattr(self, name)!r}' for name in _SETTINGS)})"


_SETTINGS = {name: value for name, value in vars(Config).items() if isinstance(value, _Setting)}
config = Config()


def set_tracing_implementation(name: str) -> None:
    """Choose what `un.function` traces with, for the whole process."""
    config.tracing_implementation = name
