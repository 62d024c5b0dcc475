"""Plain data as JSON: the closed list of what a file can hold, beside tensors and functions.

None, bools, ints, strings and finite floats are themselves. Anything else is `[tag, *parts]`.
"""

import collections
import math
from collections.abc import Callable, Mapping
from typing import NoReturn, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from unified.archive import limits, records
from unified.archive.document import Json, item_at
from unified.core import tree
from unified.core.attributes import MOST_AXES, expect, expect_type
from unified.core.dims import Dim, Size
from unified.core.dtypes import SCALAR_DTYPES, SUPPORTED, DType, as_dtype
from unified.core.errors import FileFormatError
from unified.core.handles import Array
from unified.core.spec import TensorSpec
from unified.core.tensor.inputs import to_array
from unified.ops.sparse.matrix import ALL_FORMATS, SparseArray
from unified.ops.sparse.pattern import Pattern
from unified.ops.sparse.reading import checked_pattern
from unified.solvers.optimize.roots import RootResult

_DTYPES = {dtype.name: dtype for dtype in SUPPORTED}
_SEQUENCES = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, collections.OrderedDict)}
# Classes that stand for dtypes, or make the missing items of a `defaultdict`.
_CLASSES: dict[str, type] = {
    **{kind.__name__: kind for kind in (bool, int, float, complex, str, list, dict, set)},
    **{f"numpy.{name}": dtype.type for name, dtype in _DTYPES.items()},
}
_CLASS_NAMES = {kind: name for name, kind in _CLASSES.items()}
#: A record's class: its name, its children's and its static fields' names, and if it is a tuple.
_ClassKey: TypeAlias = tuple[str, tuple[str, ...], tuple[str, ...], bool]
_TOO_DEEP = f"containers are nested more than {limits.DEEPEST_CONTAINERS} deep"


def refuse(value: object) -> NoReturn:
    """Raise the error for a value that is not on the list."""
    message = (
        f"this {type(value).__name__} is not plain data: a file holds numbers, strings, arrays, "
        "dtypes and containers of them, and no code"
    )
    if hasattr(value, "state"):
        message += "; save its .state"
    raise FileFormatError(message)


def check_spec(spec: TensorSpec) -> TensorSpec:
    """`spec`, if a tensor can have it, and the place of each element is far within 64 bits."""
    expect(spec.ndim <= MOST_AXES, f"a tensor has over {MOST_AXES} axes")
    known = math.prod([size for size in spec.shape if type(size) is int and size])
    if known * spec.dtype.itemsize > limits.MOST_DATA_BYTES:
        raise FileFormatError(f"a {spec} tensor is too large")
    if spec.weak and (spec.shape or spec.dtype not in SCALAR_DTYPES.values()):
        raise FileFormatError(f"a {spec} tensor cannot stand for a Python scalar")
    return spec


def write_size(size: Size) -> Json:
    """An int, or the formula of an unknown size."""
    return cast(Json, size.to_data()) if isinstance(size, Dim) else size


def write_spec(spec: TensorSpec) -> Json:
    """`[dtype, shape, weak]`."""
    return [spec.dtype.name, list(map(write_size, check_spec(spec).shape)), spec.weak]


def read_spec(data: object) -> TensorSpec:
    """The inverse of `write_spec`."""
    dtype, shape, weak = expect_type(data, list)
    sizes = [Dim.from_data(size) for size in expect_type(shape, list)]
    return check_spec(TensorSpec(sizes, _dtype(dtype), weak=expect_type(weak, bool)))


def _dtype(name: object) -> DType:
    name = expect_type(name, str)
    expect(name in _DTYPES, f"there is no dtype {name!r:.60}")
    return _DTYPES[name]


class Writer:
    """Turns values into JSON, and gathers their arrays."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.nodes = 0
        self._numbers: dict[tuple[int, bool], tuple[int, object]] = {}
        self._classes: set[_ClassKey] = set()

    def array(self, value: ArrayLike, *, writable: bool = False) -> int:
        """The number of an array. One that is met again is stored once."""
        if (key := (id(value), writable)) not in self._numbers:
            self._numbers[key] = len(self.arrays), value  # While it is kept, its id is its own.
            self.arrays.append(to_array(value, copy=None))
        return self._numbers[key][0]

    def constant(self, value: ArrayLike) -> Json:
        """What a handle holds: an array, or a Python scalar."""
        return self.value(value) if type(value) in SCALAR_DTYPES else ["array", self.array(value)]

    def value(
        self, value: tree.Tree, other: Callable[[object], Json] = refuse, depth: int = 0
    ) -> Json:
        """Plain data. Anything else in it goes to `other`."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return cast(Json, value)
        expect(depth <= limits.DEEPEST_CONTAINERS, _TOO_DEEP)

        def part(item: tree.Tree) -> Json:
            return self.value(item, other, depth + 1)

        if kind in (tuple, list):
            return [kind.__name__, *map(part, value)]
        if kind in (set, frozenset):
            return [kind.__name__, *sorted(map(part, value), key=repr)]
        if kind in records.MAPPINGS:
            factory = [part(value.default_factory)] if kind is collections.defaultdict else []
            return [kind.__name__, *factory, [[part(key), part(x)] for key, x in value.items()]]
        if kind is slice:
            return ["slice", part(value.start), part(value.stop), part(value.step)]
        if kind is RootResult:
            return ["root", part(value.x), part(value.fun), part(value.nit)]
        if isinstance(value, SparseArray):
            pattern = value._pattern
            places = [self.array(pattern.rows), self.array(pattern.columns)]
            return [
                "sparse",
                value.format,
                value._is_matrix,
                [*value.shape],
                places,
                part(value._data),
            ]
        if records.is_record(value):
            children, static = records.fields_of(value)
            records.check_names(*children, *static)
            is_tuple = isinstance(value, tuple) and not static
            _count_class(self._classes, (kind.__name__, tuple(children), tuple(static), is_tuple))
            fields = [{name: part(x) for name, x in each.items()} for each in (children, static)]
            return ["namedtuple" if is_tuple else "record", kind.__name__, *fields]
        return self._atom(value) or other(value)

    def _atom(self, value: object) -> Json:
        if type(value) is float or type(value) is complex:
            return ["number", self.array(value)]
        if isinstance(value, np.ndarray):
            return ["array", self.array(value, writable=True)]
        if isinstance(value, np.generic):
            return ["scalar", self.array(value)]
        if isinstance(value, np.dtype):
            return ["dtype", as_dtype(value).name]
        if type(value) is type and value in _CLASS_NAMES:
            return ["class", _CLASS_NAMES[value]]
        if type(value) is Dim:
            return ["size", write_size(value)]
        if type(value) is bytes:
            return ["bytes", value.hex()]
        return ["ellipsis"] if value is Ellipsis else None

    def table(self) -> Json:
        """The dtype and shape of each array so far."""
        return [[array.dtype.name, list(array.shape)] for array in self.arrays]


def _count_class(classes: set[_ClassKey], key: _ClassKey) -> None:
    classes.add(key)
    most = limits.MOST_RECORD_PARTS
    expect(len(classes) <= most, f"it has over {most} classes of records")


def _arrays(table: object, data: bytearray) -> list[Array]:
    arrays, offset = [], 0
    for name, shape in expect_type(table, list):
        spec = read_spec(
            [name, [expect_type(size, int) for size in expect_type(shape, list)], False]
        )
        end = offset + int(spec.size) * spec.dtype.itemsize
        expect(end <= len(data), "its arrays need more bytes than it has")
        stored = np.frombuffer(memoryview(data)[offset:end], spec.dtype.newbyteorder("<"))
        expect(spec.dtype != bool or stored.view(np.uint8).max(initial=0) < 2, "a bool is above 1")
        arrays.append(to_array(stored.reshape(spec.shape)))
        offset = end
    expect(offset == len(data), "it has more bytes than its arrays need")
    return arrays


def _sparse_matrix(format: str, pattern: Pattern, is_matrix: bool, values: object) -> SparseArray:
    expect(format in ALL_FORMATS, f"there is no sparse format {format!r:.60}")
    lines = pattern.columns if format == "csc" else pattern.rows
    in_order = format == "coo" or bool(np.all(lines[1:] >= lines[:-1]))
    expect(in_order, "the entries of a sparse matrix are out of order")
    return ALL_FORMATS[format]._join((pattern, is_matrix), [values])


class Reader:
    """Turns JSON back into values."""

    def __init__(self, table: object, data: bytearray) -> None:
        self.nodes = 0
        self._arrays = _arrays(table, data)
        self._classes: set[_ClassKey] = set()

    @property
    def has_records(self) -> bool:
        """Whether any stand-in has been made so far."""
        return bool(self._classes)

    def constant(self, data: object) -> Array | complex:
        """The inverse of `Writer.constant`."""
        value: Array | complex = self.value(data)
        expect(type(value) in (*SCALAR_DTYPES, np.ndarray), "a tensor's value is not an array")
        return value

    def value(
        self, data: object, others: Mapping[str, Callable[..., object]] = {}, depth: int = 0
    ) -> tree.Tree:
        """The inverse of `Writer.value`. `others` has a function for each further tag."""
        if data is None or type(data) in (bool, int, float, str):
            return data
        expect(depth <= limits.DEEPEST_CONTAINERS, _TOO_DEEP)

        def part(item: object) -> tree.Tree:
            return self.value(item, others, depth + 1)

        match data:
            case [str(tag), *items] if tag in _SEQUENCES:
                return _SEQUENCES[tag](map(part, items))
            case [str(tag), list(pairs)] if tag in _MAPPINGS:
                return _MAPPINGS[tag]((part(key), part(x)) for key, x in pairs)
            case ["defaultdict", None | ["class", _] as factory, list(pairs)]:
                return collections.defaultdict(part(factory), part(["dict", pairs]))
            case ["slice", start, stop, step]:
                return slice(part(start), part(stop), part(step))
            case ["root", x, fun, nit]:
                return RootResult(part(x), part(fun), part(nit))
            case ["sparse", str(format), bool(is_matrix), list(shape), [rows, columns], values]:
                rows, columns = (item_at(self._arrays, number) for number in (rows, columns))
                pattern = checked_pattern(rows, columns, [expect_type(size, int) for size in shape])
                return _sparse_matrix(format, pattern, is_matrix, part(values))
            case ["namedtuple" | "record" as tag, str(name), dict(children), dict(static)]:
                key = name, tuple(children), tuple(static), tag == "namedtuple"
                _count_class(self._classes, key)
                kind, fields = records.stand_in(*key), children | static
                if tag == "namedtuple":
                    return kind(*map(part, fields.values()))
                return kind(**{field: part(x) for field, x in fields.items()})
            case [str(tag), *parts] if tag in others:
                return others[tag](*parts)
        return self._atom(data)

    def _atom(self, data: object) -> object:
        match data:
            case ["array", number]:
                return item_at(self._arrays, number)
            case ["scalar", number]:
                return item_at(self._arrays, number).reshape(())[()]
            case ["number", number]:
                return item_at(self._arrays, number).item()
            case ["dtype", name]:
                return _dtype(name)
            case ["class", str(name)] if name in _CLASSES:
                return _CLASSES[name]
            case ["size", formula]:
                return Dim.from_data(formula)
            case ["bytes", str(digits)]:
                return bytes.fromhex(digits)
            case ["ellipsis"]:
                return Ellipsis
        raise FileFormatError(f"{data!r:.60} is not a value")
