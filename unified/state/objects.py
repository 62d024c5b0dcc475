"""What the objects of Python, NumPy and pandas hold, other than in attributes and items."""

import array
import contextvars
import functools
import gc
import random
import sys
import threading
import types
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from unified.core import tree
from unified.core.origin import is_our_module
from unified.state.places import Contents, Place, RandomState, Reading, Table

_MOST_SAMPLED = 8192
_VIEWS_OF_DICTS: tuple[type, ...] = (
    types.MappingProxyType,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)


def place_of(value: Any, path: str) -> Place | None:
    """The place that has all the state of an array, a generator or the like. None for others."""
    # Asking NumPy for it waits, if another thread is still importing it.
    numpy_random = np.random if "numpy.random" in sys.modules else None
    if isinstance(value, np.ndarray):
        return Contents(value, path)
    if _is_instance(value, "pandas", "Series", "DataFrame"):
        return Table(value, path)
    if isinstance(value, bytearray | array.array):
        return Reading(value, functools.partial(bytes, value), f"the data in {path}")
    if _is_instance(value, "scipy.sparse", "dok_array", "dok_matrix", "lil_array", "lil_matrix"):
        # The other formats keep their entries in arrays, which are places of their own.
        return Reading(value, lambda: ((x := value.tocoo()).data, x.coords), f"the data in {path}")
    if _is_instance(value, "torch", "Tensor"):
        return Reading(value, functools.partial(_sample_of_torch, value), f"the data in {path}")
    if isinstance(value, contextvars.ContextVar):
        return Reading(value, functools.partial(value.get, None), path)
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return RandomState(value, value.getstate, value.setstate, path)
    if numpy_random is None:
        return None
    if value is numpy_random or isinstance(value, numpy_random.RandomState):
        get = functools.partial(value.get_state, legacy=False)
        return RandomState(value, get, value.set_state, path)
    if isinstance(value, numpy_random.Generator | numpy_random.BitGenerator):
        bits = getattr(value, "bit_generator", value)
        get, put = (functools.partial(f, bits, "state") for f in (getattr, setattr))
        return RandomState(bits, get, put, path)
    if isinstance(value, numpy_random.SeedSequence):
        return Reading(value, lambda: value.n_children_spawned, f"the seeds of {path}")
    return None


def _sample_of_torch(tensor: Any) -> object:
    """Its bytes, or evenly spaced ones if it is large. None if it has no plain memory to read."""
    try:
        flat = tensor.detach().reshape(-1)
        sample = flat[:: 1 + len(flat) // _MOST_SAMPLED].numpy(force=True)
    except (RuntimeError, TypeError):
        return None
    return tuple(tensor.shape), sample.tobytes()


def _is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance`, without importing the classes. They may be still on their way in."""
    return isinstance(value, tuple(getattr(sys.modules.get(module), x, ()) for x in classes))


def is_data(value: object) -> bool:
    """Whether it is an array, a table or a random generator."""
    return (
        isinstance(value, np.ndarray | np.bool_)  # A mask that hides nothing is a NumPy boolean.
        or _is_instance(value, "pandas", "Series", "DataFrame")
        or _is_instance(value, "numpy.random", "Generator", "RandomState")
    )


def instance_dict(owner: object) -> dict[str, object] | None:
    """The dict of an object's attributes, without asking a `__getattr__` of the user's."""
    try:
        own = object.__getattribute__(owner, "__dict__")
    except AttributeError:
        own = vars(owner) if isinstance(owner, threading.local) else None
    return own if isinstance(own, dict) else None


def wrapped_by(value: Any) -> Iterable[object]:
    """What calling or reading an object of Python's own, or of ours, passes on to."""
    match value:
        case types.MethodType():
            return value.__func__, value.__self__
        case types.BuiltinMethodType() | types.MethodWrapperType():
            return [value.__self__]
        case functools.partial() | functools.partialmethod():
            return value.func, *value.args, *value.keywords.values()
        case functools.cached_property():
            return [value.func]
        case functools.singledispatchmethod():
            return [value.dispatcher]
        case property():
            return value.fget, value.fset
        case staticmethod() | classmethod():
            return [value.__func__]
        case np.vectorize():
            return [value.pyfunc]
        case weakref.ref():
            return [value()]
        case tree.Identity():
            return [value.value]
    if isinstance(value, _VIEWS_OF_DICTS):
        return gc.get_referents(value)
    if _is_instance(value, "numpy.random", "Generator"):
        return [value.bit_generator.seed_seq]  # `spawn` advances this, and not the generator.
    if _is_instance(value, "scipy.stats.distributions", "rv_frozen"):
        return value.args, *value.kwds.values()  # It reads them again on each call.
    if is_our_module(type(value).__module__):
        if tree.is_container(type(value)):
            changing = [vars(value)] if hasattr(value, "_attributes_change") else []
            return [*tree.container_of(type(value)).split(value)[0], *changing]
        return [getattr(value, name, None) for name in ("__wrapped__", "_users_function")]
    return [(instance_dict(value) or {}).get("__wrapped__")]
