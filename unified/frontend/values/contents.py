"""What containers and the user's objects hold."""

import collections
from collections.abc import Hashable
from types import MemberDescriptorType, SimpleNamespace

import numpy as np

from unified.core import tree
from unified.core.origin import is_our_module
from unified.core.process import lazy
from unified.frontend.values.slots import Value
from unified.ops.interop import scipy_calls
from unified.state.objects import instance_dict


def rebuilt_kind(kind: type) -> type:
    """The class of an object that is put together again. A frozen distribution becomes ours."""
    is_frozen = scipy_calls.is_frozen(kind)
    return lazy.load("unified.ops.stats.distribution").Frozen if is_frozen else kind


def split_object(value: Value) -> tuple[Hashable, list[Value]] | None:
    """What a container or an object of the user's holds, and how to put it together again."""
    kind = type(value)
    if scipy_calls.is_frozen(kind):
        ours = scipy_calls.our_object(value)
        return None if ours is None else split_object(ours)
    if kind is collections.deque:
        return value.maxlen, list(value)
    if tree.is_container(kind) and value is not None:
        children, extra = tree.container_of(kind).split(value)
        return extra, list(children)
    maker: object = kind.__new__
    has_other_state = maker is not object.__new__ and kind is not SimpleNamespace
    own, slots = instance_dict(value), _slots_of(kind)
    if (
        (own is None and not slots)
        or has_other_state
        or kind is np.ufunc
        or is_our_module(kind.__module__)
    ):
        return None
    own = {name: getattr(value, name) for name in slots if hasattr(value, name)} | (own or {})
    return tuple(own), list(own.values())


def _slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    bases = [vars(base) for base in reversed(kind.__mro__) if "__slots__" in vars(base)]
    return {
        name: x for base in bases for name, x in base.items() if type(x) is MemberDescriptorType
    }


def put_attribute(owner: Value, name: str, value: Value) -> None:
    """Set an attribute, and run none of the class's own code."""
    if slot := _slots_of(type(owner)).get(name):
        slot.__set__(owner, value)
    else:
        owner.__dict__[name] = value


def children_of(value: Value) -> list[Value]:
    """What a value holds whose form is `Nested`."""
    parts = split_object(value)
    assert parts is not None
    return parts[1]
