"""`x.name`, for any `x`."""

import functools
from types import MemberDescriptorType, ModuleType, SimpleNamespace

import numpy as np
from attrs import frozen

from unified.core import tree
from unified.core.context import current_frame
from unified.core.errors import ConversionError
from unified.core.tensor import Tensor
from unified.frontend.python import sparse_matrices
from unified.frontend.python.items import for_each_option, set_item, will_modify_unseen
from unified.frontend.python.users import call, class_attribute, is_users, special_method
from unified.frontend.values import ragged_functions
from unified.frontend.values.arrays import as_array, link, locate, operand, partners
from unified.frontend.values.known import constant
from unified.frontend.values.labels import Label
from unified.frontend.values.ragged import Ragged, unsupported
from unified.frontend.values.session import made_by, will_change
from unified.frontend.values.slots import Value
from unified.ops.interop.scipy_matrices import is_scipy_matrix
from unified.state.objects import instance_dict
from unified.state.places import Binding

_OF_THE_SPEC = frozenset({"shape", "dtype", "ndim", "size", "itemsize", "nbytes"})
_OF_RAGGED = {"T": np.transpose, "real": np.real, "imag": np.imag, "size": np.size}


@frozen(eq=False)
class ArrayMethod:
    """A method of an array, which `calls` sends to NumPy or to us by what the operands are."""

    array: Value
    name: str

    def __call__(self, *args: Value, **kwargs: Value) -> Value:
        """For a library that has been handed it."""
        return call(self, *args, **kwargs)


def _flat(x: Value) -> Value:
    """`x.flat`, as a vector that is a view if NumPy can make one."""
    vector = call(np.ravel, x)
    if isinstance(x, np.ndarray) and x.flags.c_contiguous:
        return vector
    if (root := locate(vector)[0]) is not locate(x)[0]:
        link(root, locate(x)[0], None)  # It is a copy, so a write to it is refused.
    return vector


def _of_array(x: Tensor | Ragged | np.ndarray, name: str) -> Value:
    if isinstance(x, Ragged) and name in _OF_RAGGED:
        return ragged_functions.FUNCTIONS[_OF_RAGGED[name]](x)  # type: ignore[index]
    if name in _OF_THE_SPEC or hasattr(x, "_layout"):
        return getattr(x, name)
    if callable(getattr(np.ndarray, name, None)):
        return ArrayMethod(x, name)
    if isinstance(x, Ragged):
        raise unsupported(f".{name}")
    if name == "flat":
        return _flat(x)
    values = operand(x)
    if isinstance(values, Tensor) and not hasattr(type(values), name):
        if hasattr(x, name) or not (hasattr(np.ndarray, name) or hasattr(float, name)):
            return getattr(x, name)
        values = constant(values, f"an array or number whose .{name} is used")
    return made_by(getattr, values, name)


def get_attribute(x: Value, name: str) -> Value:
    """`x.name`."""
    if type(x) is ModuleType:
        return getattr(x, name)
    if isinstance(x, Tensor | Ragged) or type(x) is np.ndarray:
        return _of_array(x, name)
    if isinstance(x, Label):
        return for_each_option(x, lambda option: get_attribute(option, name))
    if is_scipy_matrix(x) and name not in ("data", *sparse_matrices.CHANGING_METHODS):
        x = operand(x)
    member = class_attribute(type(x), name)
    if isinstance(member, property) and is_users(member.fget):
        return call(member.fget, x)
    if (
        isinstance(member, functools.cached_property)
        and is_users(member.func)
        and name not in vars(x)
    ):
        store_attribute(x, name, call(member.func, x))
    if fallback := special_method(x, "__getattr__"):
        try:
            return object.__getattribute__(x, name)
        except AttributeError:
            return fallback(name)
    return getattr(x, name)


def _will_rebind(x: Value, name: str) -> None:
    is_slot = isinstance(class_attribute(type(x), name), MemberDescriptorType)
    own = None if is_slot or isinstance(x, type) else instance_dict(x)
    owner = x if own is None else own
    path = f"the attribute {name} of a {type(x).__name__}"
    will_change(x, lambda: Binding(owner, name, path), (id(owner), name))


def store_attribute(x: Value, name: str, value: Value) -> None:
    """`object.__setattr__(x, name, value)`."""
    member = class_attribute(type(x), name)
    if isinstance(member, property) and is_users(member.fset):
        call(member.fset, x, value)
        return
    if hasattr(member, "__set__") and not isinstance(member, MemberDescriptorType):
        will_modify_unseen(x)
    else:
        _will_rebind(x, name)
    object.__setattr__(x, name, value)


def _set_shape(x: Value, shape: Value) -> None:
    if isinstance(x, np.ndarray):
        will_modify_unseen(x)
        x.shape = constant(shape, "a shape")
        return
    tensor, reshaped = as_array(x), call(np.reshape, x, shape)
    if tensor._view is None:  # The reshaped array is a view of it, which is not to count.
        handle, reshaped = reshaped.handle, None
        has_views = tensor._log is not None and tensor._log() is not None
    else:
        handle, has_views = reshaped.handle, reshaped._shared_view() is None
    if has_views or any(True for _ in partners(tensor)) or not current_frame().scope.owns(tensor):
        raise ConversionError("this array has other names or views; write x = x.reshape(...)")
    tensor._handle, tensor._view = handle, reshaped._view if reshaped is not None else None


def set_attribute(x: Value, name: str, value: Value) -> None:
    """`x.name = value`."""
    if isinstance(x, Tensor | Ragged | np.ndarray) and name in ("shape", "real", "imag", "flat"):
        if name == "shape":
            _set_shape(x, value)
        else:
            set_item(get_attribute(x, name), ..., value)
    elif method := special_method(x, "__setattr__"):
        method(name, value)
    elif class_attribute(type(x), "__setattr__") is vars(object)["__setattr__"]:
        store_attribute(x, name, value)
    else:
        if isinstance(x, type | ModuleType | SimpleNamespace) or tree.is_container(type(x)):
            _will_rebind(x, name)
        else:
            will_modify_unseen(x)
        setattr(x, name, value)


class Attributes:
    """Stands for an object in the target of an assignment to one of its attributes."""

    __slots__ = ("_object",)

    def __init__(self, owner: Value) -> None:
        self._object = owner

    def __getitem__(self, name: str) -> Value:
        return get_attribute(self._object, name)

    def __setitem__(self, name: str, value: Value) -> None:
        set_attribute(self._object, name, value)

    def __delitem__(self, name: str) -> None:
        _will_rebind(self._object, name)
        delattr(self._object, name)
