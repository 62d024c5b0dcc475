"""`Tensor`. Its operators and methods call the array functions, which `library` holds."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NewType, Protocol, SupportsIndex, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from unified.core import watchers
from unified.core.context import current_frame, stack
from unified.core.devices import DeviceLike, check_device
from unified.core.dims import Dim, differ, same
from unified.core.dtypes import SCALAR_DTYPES
from unified.core.errors import ArgumentError, DTypeError, RangeError, ShapeError, TracingError
from unified.core.handles import AbstractTensorHandle, Array, Handle, in_memory
from unified.core.marks import MARKED
from unified.core.spec import ShapeLike
from unified.core.tensor.base import BaseTensor
from unified.core.tensor.labels import labels_of
from unified.core.writes import WHOLE, Change, Region


class SupportsArray(Protocol):
    """What NumPy can make an array of, such as a data frame."""

    def __array__(self) -> Array: ...


if TYPE_CHECKING:
    #: A tensor, a NumPy array, a Python or NumPy scalar, or a nested list of these.
    TensorLike: TypeAlias = (
        BaseTensor | np.ndarray | np.generic | int | float | complex | Dim | SupportsArray
    ) | Sequence["TensorLike"]
else:  # `help` would spell an alias out in every signature.
    TensorLike = NewType("TensorLike", object)
    TensorLike.__module__ = "unified.types"

_Operator: TypeAlias = Callable[["Tensor", TensorLike], "Tensor"]
_OPERANDS = (float, int, np.ndarray, np.generic, complex, list, tuple, Dim)
#: The commonest classes of operands, which need no closer look. `Tensor` is added below.
PLAIN_OPERANDS: set[type] = {*_OPERANDS, bool, *np.sctypeDict.values()}
_INTEGER_ARITHMETIC = frozenset(
    {"add", "subtract", "multiply", "floor_divide", "remainder", "pow", "negative", "positive"}
    | {"abs", "bitwise_left_shift", "bitwise_right_shift"}
)
_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class Library:
    """The functions behind a tensor's methods. They are made of ops, and so of tensors.

    `ops.interop.methods` fills this in, so that the core imports nothing from the layers above.
    """

    #: The public module, which is what the Array API calls the namespace.
    namespace: ModuleType
    #: Its functions, by name.
    functions: Mapping[str, Callable[..., "Tensor"]]
    get_item: Callable[["Tensor", object], "Tensor"]
    with_item: Callable[["Tensor", object, TensorLike], "Tensor"]
    #: The elements that an index picks.
    region_of: Callable[[object], Region]
    weaken: Callable[["Tensor"], "Tensor"]
    require: Callable[..., None]
    call_ufunc: Callable[[np.ufunc, str, Sequence[object], dict[str, object]], object]
    call_function: Callable[[Callable[..., object], Sequence[object], dict[str, object]], object]
    #: The same two, for operands that may be of other array types.
    answer_ufunc: Callable[[np.ufunc, str, Sequence[object], dict[str, object]], object]
    answer_function: Callable[
        [Callable[..., object], Collection[type], Sequence[object], dict[str, object]], object
    ]
    call_method: Callable[[str, Sequence[object], dict[str, object]], object]
    #: Whether a class is another array type, such as one with units, whose turn comes first.
    has_own_meaning: Callable[[type], bool]
    pass_operator_on: Callable[[str, object, object, "Tensor | None"], Any]
    #: For a tensor that stands for a series or a data frame.
    call_labelled_method: Callable[[str, "Tensor", Sequence[object], dict[str, object]], object]
    to_dlpack: Callable[..., object]
    flat_of: Callable[["Tensor"], Any]


library = Library()


def _call(name: str, *args: object, **options: object) -> "Tensor":
    return library.functions[name](*args, **options)


def _as_numpy_would(function: Callable[..., object], *args: object, **options: object) -> "Tensor":
    return cast("Tensor", library.call_function(function, args, options))


def _is_weak(value: object) -> bool:
    if isinstance(value, BaseTensor):
        return value._handle.weak
    return type(value) in SCALAR_DTYPES or type(value) is Dim


def _bool_as_int(weak: Any) -> Any:
    """Python computes with a bool as the integer that it is."""
    if isinstance(weak, BaseTensor) and weak.dtype.kind == "b":
        return library.weaken(_call("astype", weak, int))
    return int(weak) if type(weak) is bool else weak


def _unary(name: str) -> Callable[["Tensor"], "Tensor"]:
    def method(self: "Tensor") -> "Tensor":
        is_number = self._handle.weak and name in _INTEGER_ARITHMETIC
        result = library.functions[name](_bool_as_int(self) if is_number else self)
        return library.weaken(result) if self._handle.weak else result

    return method


def _binary(name: str, *, reflected: bool = False) -> _Operator:
    def method(self: "Tensor", other: TensorLike) -> Any:
        if type(other) in PLAIN_OPERANDS:
            if not (self._handle.weak or reflected):  # The commonest case.
                return library.functions[name](self, other)
        elif not isinstance(other, Tensor):
            if library.has_own_meaning(type(other)):
                left, right = (other, self) if reflected else (self, other)
                return library.pass_operator_on(name, left, right, None)
            if not (isinstance(other, _OPERANDS) or hasattr(other, "__array__")):
                return NotImplemented
        function = library.functions[name]
        if self._handle.weak and name in _INTEGER_ARITHMETIC and _is_weak(other):
            self, other = _bool_as_int(self), _bool_as_int(other)
        result = function(other, self) if reflected else function(self, other)
        # Python's operators make a Python scalar of Python scalars.
        return library.weaken(result) if self._handle.weak and _is_weak(other) else result

    return method


def _in_place(name: str) -> _Operator:
    plain = _binary(name)

    def method(self: "Tensor", other: TensorLike) -> Any:
        if type(other) not in PLAIN_OPERANDS and library.has_own_meaning(type(other)):
            return library.pass_operator_on(name, self, other, None if self._is_scalar else self)
        if self._is_scalar:
            if (result := plain(self, other)) is not NotImplemented:
                current_frame().scope.note_rebinding(self, result._handle)
            return result
        if self._view is not None and (twin := self._view.twin):
            self = twin()
        self._catch_up()
        result = plain(self, other)
        if result is NotImplemented:
            return result
        if differ(result.shape, self.shape):
            raise ShapeError(
                f"an in-place {name} cannot change a tensor's shape from {self.shape} to "
                f"{result.shape}; write x = x + y in place of x += y"
            )
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise DTypeError(
                f"an in-place {name} cannot store {result.dtype} in a tensor of {self.dtype}; "
                "write x = x + y in place of x += y"
            )
        if not same(result.shape, self.shape):
            result = _call("broadcast_to", result, self.shape)  # So each call checks the sizes.
        self._assign(_call("astype", result, self.dtype, copy=False))
        return self

    return method


def _arithmetic(name: str) -> tuple[_Operator, _Operator, _Operator]:
    return _binary(name), _binary(name, reflected=True), _in_place(name)


def _method(name: str) -> Callable[..., "Tensor"]:
    def method(self: "Tensor", *args: Any, **options: Any) -> Any:
        if MARKED and labels_of(self._handle):
            return library.call_labelled_method(name, self, args, options)
        return library.call_method(name, (self, *args), options)

    method.__name__, method.__doc__ = name, f"The same as `np.{name}(self, ...)`."
    return method


class Tensor(BaseTensor):
    """An array that can be traced and differentiated. Make one with `un.asarray`.

    `x[i] = v` and `x += v` give it a new value; no other tensor changes, except the one that NumPy
    would make this a view of. Where NumPy would give a scalar, `x += v` makes a new tensor.
    """

    __slots__ = ()

    def __init__(self, handle: Handle) -> None:
        if not isinstance(handle, AbstractTensorHandle):
            raise ArgumentError(
                f"Tensor() boxes a handle, not a {type(handle).__name__}; use un.asarray(value)"
            )
        self._handle, self._scope, self._log, self._view = handle, stack.get()[0].scope, None, None
        self._is_array = True

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in _API_VERSIONS:
            raise ArgumentError(
                f"the Array API version is one of {', '.join(_API_VERSIONS)}, not {api_version!r}"
            )
        return library.namespace

    def to_device(self, device: DeviceLike | None, /, *, stream: None = None) -> "Tensor":
        """The same value on a device: "cpu" or a context. No gradient follows it there."""
        check_device(device)
        if device is None or device == self.device:
            return self
        if current_frame().tracing:
            raise TracingError("a function runs on one device; move tensors outside it")
        handle, repair = self.handle, "Move it outside the tape, or move un.stop_gradient(x)"
        watchers.refuse_export(current_frame(), handle, "moving to another device", repair)
        return Tensor(in_memory(handle) if isinstance(device, str) else device._receive(handle))

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[i] for i in range(len(self)))

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: object
    ) -> Any:
        for x in inputs:
            if options or type(x) not in PLAIN_OPERANDS:
                return library.answer_ufunc(ufunc, method, inputs, options)
        return library.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Collection[type],
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> Any:
        if len(types) == 1:
            return library.call_function(function, args, kwargs)
        return library.answer_function(function, types, args, kwargs)

    def __dlpack__(
        self,
        /,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return library.to_dlpack(
            self, copy, stream=stream, max_version=max_version, dl_device=dl_device
        )

    # Writing

    def __getitem__(self, key: object) -> "Tensor":
        return library.get_item(self, key)

    def _prepare_to_write(self) -> None:
        if self._handle.weak:
            raise ArgumentError("this tensor stands for a Python scalar; use un.asarray(x) first")
        self._catch_up()

    def __setitem__(self, key: object, value: TensorLike) -> None:
        self._prepare_to_write()
        changed = library.with_item(self, key, value)
        # Only views, and scopes that log the write, ask which elements it reached.
        is_unwatched = not (self._view or self._log) and self._scope is current_frame().scope
        self._assign(changed, None if is_unwatched else library.region_of(key))

    def _without_view(self) -> "Tensor":
        """Something to read in its place, which gives no warning even if this is a stale view."""
        if self._view is None:
            return self
        return Tensor(self.handle if self._view.is_alias else current_frame().scope.read(self))

    def _taken_again(self) -> "Tensor":
        """Something to read in its place, which has the values that NumPy's view would have."""
        view = self._shared_view()
        return self if view is None else Tensor(view.take().handle)

    def _store(self, value: "Tensor", change: Change = WHOLE) -> None:
        """Take a new value of the same spec, and pass it on to no other tensor."""
        frame, old = current_frame(), self._handle
        is_root = len(old.shape) > 1 and self._view is None
        if is_root and not frame.tracing and value._handle._is_permuted and not old._is_permuted:
            value = value.copy()  # In NumPy a write leaves the order in memory as it is.
        (handle := value.handle)._replaces(old)
        frame.scope.write(self, handle, change)

    def _refresh(self, value: "Tensor") -> None:
        """As a view, take the value that its root has for it."""
        self._store(value)
        assert self._view is not None
        current_frame().scope.mark_current(self._view)

    def _assign(self, value: "Tensor", region: Region | None = None) -> None:
        """Take a new value, which differs at most in `region`. A view passes it on to its root."""
        if (view := self._shared_view()) is None:
            self._store(value, WHOLE if region is None else Change(region))
            return
        view.check_writable()
        value = Tensor(value.handle)  # It may be a view of the same root, and about to go stale.
        view.root._store(view.put(value), Change(view.region_in_root(region)))
        self._refresh(value)
        for parent in (reference() for reference in view.parents):
            if parent is not None and parent._view is not None:
                parent._refresh(parent._view.take())

    def _catch_up(self) -> None:
        """Before a view is modified, let it see what has been written to its root."""
        if self._view is not None:
            self._view.check_memory_order()
        if (view := self._shared_view()) is not None:
            frame = current_frame()
            is_unknown = frame.tracing and not frame.scope.sees_every_write_to(view)
            if is_unknown or self._is_stale(frame.scope):
                self._refresh(view.take())

    def __copy__(self) -> "Tensor":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Tensor":
        return self.__copy__()

    def __reduce__(self) -> tuple[Callable[..., "Tensor"], tuple[Array]]:
        return library.functions["asarray"], (np.asarray(self),)

    # Operators, and NumPy's methods

    #: Makes `series * tensor` a tensor, as `ndarray * tensor` is.
    __pandas_priority__ = 5000

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = _arithmetic("pow")
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul")
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("bitwise_right_shift")
    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("abs")
    __invert__ = _unary("bitwise_invert")
    __eq__ = _binary("equal")  # type: ignore[assignment]
    __ne__ = _binary("not_equal")  # type: ignore[assignment]
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __hash__ = None  # type: ignore[assignment]

    all = _method("all")
    any = _method("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    argpartition = _method("argpartition")
    argsort = _method("argsort")
    clip = _method("clip")
    cumprod = _method("cumprod")
    cumsum = _method("cumsum")
    diagonal = _method("diagonal")
    dot = _method("dot")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    nonzero = _method("nonzero")
    prod = _method("prod")
    put = _method("put")
    ravel = _method("ravel")
    repeat = _method("repeat")
    round = _method("round")
    searchsorted = _method("searchsorted")
    squeeze = _method("squeeze")
    std = _method("std")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    trace = _method("trace")
    var = _method("var")

    def __divmod__(self, other: TensorLike) -> Any:
        if library.has_own_meaning(type(other)):
            return library.pass_operator_on("divmod", self, other, None)
        return _call("divmod", self, other)

    def __rdivmod__(self, other: TensorLike) -> Any:
        if library.has_own_meaning(type(other)):
            return library.pass_operator_on("divmod", other, self, None)
        return _call("divmod", other, self)

    def __round__(self, ndigits: int | None = None) -> "Tensor":
        rounded = _call("round", self, ndigits or 0)
        if ndigits is not None:
            return rounded
        if rounded.dtype.kind == "f":
            fits = abs(rounded.astype(float)) < 2.0**63
            library.require(fits, "round cannot make an int64 of {}", rounded, error=RangeError)
        return rounded.astype(int)

    def __contains__(self, value: TensorLike) -> bool:
        return bool(_call("any", self == value))

    @property
    def real(self) -> "Tensor":
        """The real part of each element."""
        return _call("real", self)

    @real.setter
    def real(self, value: TensorLike) -> None:
        self._set_part("real", value)

    @property
    def imag(self) -> "Tensor":
        """The imaginary part of each element."""
        return _call("imag", self)

    @imag.setter
    def imag(self, value: TensorLike) -> None:
        self._set_part("imag", value)

    def _set_part(self, part: str, value: TensorLike) -> None:
        if self._is_scalar:
            raise ArgumentError(f"cannot set .{part} of a scalar; make it an array with un.array")
        _call(part, self)[...] = value

    def conj(self) -> "Tensor":
        """The complex conjugate. As in NumPy, that of a real tensor is the tensor itself."""
        return _call("conj" if self.dtype.kind == "c" else "real", self)

    conjugate = conj

    def transpose(self, *axes: SupportsIndex | Sequence[SupportsIndex] | None) -> "Tensor":
        """This tensor with its axes in an order, given as a tuple or one by one; else reversed."""
        return _call("transpose", self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> "Tensor":
        """The elements as a new vector: row by row, or with the order "F" column by column."""
        return _call("copy", _as_numpy_would(np.ravel, self, order))

    @property
    def flat(self) -> Any:
        """The elements row by row, to be indexed, assigned to or iterated over."""
        return library.flat_of(self)

    @flat.setter
    def flat(self, values: TensorLike) -> None:
        self.flat[:] = values

    def choose(self, choices: TensorLike, *args: Any, **options: Any) -> "Tensor":
        """The same as `np.choose(self, ...)`."""
        return _as_numpy_would(np.choose, self, choices, *args, **options)

    def compress(self, condition: TensorLike, *args: Any, **options: Any) -> "Tensor":
        """The same as `np.compress(condition, self, ...)`."""
        return _as_numpy_would(np.compress, condition, self, *args, **options)

    def partition(self, *args: Any, **options: Any) -> None:
        """Partition in place."""
        self[...] = np.partition(self, *args, **options)

    def fill(self, value: TensorLike) -> None:
        """Set every element."""
        self[...] = value

    def sort(self, *args: Any, **options: Any) -> None:
        """Sort in place."""
        self[...] = np.sort(self, *args, **options)

    @property
    def T(self) -> "Tensor":  # noqa: N802
        """This tensor with its axes reversed."""
        return _call("transpose", self)

    @property
    def mT(self) -> "Tensor":  # noqa: N802
        """This tensor with its last two axes swapped."""
        return _call("matrix_transpose", self)

    def reshape(self, *shape: ShapeLike, **options: object) -> "Tensor":
        """The same elements in another shape, given as a tuple or size by size."""
        reshape: Any = (
            np.reshape if options else library.functions["reshape"]
        )  # NumPy's checks the options.
        result: Tensor = reshape(self, shape[0] if len(shape) == 1 else shape, **options)
        return result

    def astype(
        self, dtype: DTypeLike, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> "Tensor":
        """The same values in another dtype."""
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise DTypeError(f"cannot cast {self.dtype} to {dtype} under the rule {casting!r}")
        if order == "K":
            result = _call("astype", self, dtype, copy=copy)
        else:
            result = _as_numpy_would(np.array, self, dtype, copy=copy or None, order=order)
        result._is_array = self._is_array
        return result

    def copy(self, order: str = "C") -> "Tensor":
        """A new tensor with the same value. Gradients flow through it."""
        result = _call("copy", self) if order == "C" else _as_numpy_would(np.copy, self, order)
        result._is_array = not self._is_scalar
        return result


PLAIN_OPERANDS.add(Tensor)
