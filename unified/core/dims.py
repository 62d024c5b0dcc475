"""Sizes that are not known while tracing.

A `Dim` is a polynomial with integer coefficients over atoms, in a normal form; a constant one is a
plain int. An atom is a symbol, or a function of sizes that no polynomial can express.

Comparing a `Dim` raises unless the answer is the same for every size, so no code bakes a guess into
a trace by accident. Code that can do without the answer asks `same`, `differ` or `surely`.

Callers need only the last section, whose functions take ints and Dims alike.
"""

import functools
import math
import operator
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, TypeAlias, Union, cast

import numpy as np

from unified.core.errors import ShapeError, TracingError
from unified.core.origin import is_plumbing

Size: TypeAlias = Union[int, "Dim"]
Bindings: TypeAlias = Mapping[str, Size]

# Limits on what `from_data` builds.
_MOST_PARTS, _MOST_DEPTH, _MOST_TERMS, _MOST_FACTORS = 2000, 48, 64, 16
_TYPICAL = 100
_NAME = re.compile(r"([^\W\d]\w{0,63}|\?\d{1,9})'{0,32}")


class _Atom(NamedTuple):
    #: How it is written, which tells it from every other.
    text: str
    #: The key in `_FUNCTIONS`, or "" for a symbol.
    function: str = ""
    operands: tuple[Size, ...] = ()
    low: float = 0
    high: float = math.inf

    def __hash__(self) -> int:
        return hash(self.text)  # Its operands would refuse, if `pickle` asked from a user's line.


_Product: TypeAlias = tuple[_Atom, ...]


def _is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer | Dim)


#: With an integer or a size, it gives a size. With a float or an array, it gives a tensor.
_Operator: TypeAlias = Callable[["Dim", object], Any]


def _operators(
    name: str, exact: Callable[[Size, Size], Size] | None = None
) -> tuple[_Operator, _Operator]:
    """An operator and its reflection: `exact` among integers, and else that of a weak tensor."""

    def forward(a: Any, b: Any) -> Any:
        if exact and _is_integer(a) and _is_integer(b):
            return exact(*[x if type(x) is Dim else int(x) for x in (a, b)])
        if isinstance(a, list | tuple | str) or isinstance(b, list | tuple | str):
            return NotImplemented
        return getattr(operator, name)(*[x.tensor() if type(x) is Dim else x for x in (a, b)])

    return forward, lambda a, b: forward(b, a)


def _comparison(name: str, sign: str) -> _Operator:
    compare = getattr(operator, name)

    def method(self: "Dim", other: Any) -> Any:
        if _is_integer(other):
            (low, high), level = bounds(self - other), 0.0
        elif isinstance(other, float | np.floating):
            (low, high), level = bounds(self), float(other)
        elif hasattr(other, "__array_namespace__") and not isinstance(other, np.generic):
            return compare(self.tensor(), other)
        else:
            return NotImplemented
        answers = {compare(x, level) for x in (low, high, min(max(level, low), high))}
        if len(answers) > 1:
            self._refuse(f"tell whether {self} {sign} {other}")
        return answers.pop()

    return method


class Dim:
    """A size that is known only when the traced function is called. It is immutable."""

    __module__ = "unified.types"
    __slots__ = ("_bounds", "_terms", "_text", "symbols")

    _as_tensor: ClassVar[Callable[["Dim"], object]]

    def __init__(self, terms: Mapping[_Product, int]) -> None:
        order = sorted(terms, key=lambda p: (terms[p] < 0, -len(p), [atom.text for atom in p]))
        self._terms = {factors: terms[factors] for factors in order}
        self._text = " + ".join(map(_term_text, self._terms.items())).replace("+ -", "- ")
        lows, highs = zip(*map(_term_bounds, self._terms.items()), strict=True)
        self._bounds: tuple[float, float] = sum(lows), sum(highs)
        atoms = [atom for factors in order for atom in factors]
        #: The names of the symbols that it depends on.
        self.symbols: frozenset[str] = frozenset().union(
            *[symbols_in(atom.operands) if atom.function else [atom.text] for atom in atoms]
        )

    @property
    def name(self) -> str | None:
        """Its name, if it is a lone symbol."""
        return self._text if self._text in self.symbols else None

    def evaluate(self, bindings: Bindings) -> Size:
        """This size with symbols replaced by ints or other sizes. Those not named stay."""
        if self._text in bindings:
            return bindings[self._text]
        total: Size = 0
        for factors, k in self._terms.items():
            term: Size = k
            for atom in factors:
                if atom.function:
                    term *= _FUNCTIONS[atom.function](*evaluate(atom.operands, bindings))
                else:
                    term *= bindings[atom.text] if atom.text in bindings else _lone(atom)
            total += term
        return total

    def tensor(self) -> Any:
        """This size as a traced Python int."""
        return Dim._as_tensor(self)

    @staticmethod
    def set_tensor_factory(as_tensor: Callable[["Dim"], object]) -> None:
        """Say how `tensor` works. Tensors have sizes, so this module cannot import them."""
        Dim._as_tensor = as_tensor

    def __reduce__(self) -> tuple[Callable[[object], Size], tuple[object]]:
        return Dim.from_data, (self.to_data(),)

    def to_data(self) -> object:
        """A form for JSON: a symbol's name, or a list of a function's name and its operands."""

        def data(atom: _Atom) -> object:
            operands = [x.to_data() if type(x) is Dim else x for x in atom.operands]
            return [atom.function, *operands] if atom.function else atom.text

        terms = [["mul", k, *map(data, factors)] for factors, k in self._terms.items()]
        return self.name or ["add", *terms]

    @classmethod
    def from_data(cls, data: object) -> Size:
        """The size that `to_data` describes. Raises `ShapeError` if it is malformed or huge."""
        parts = iter(range(_MOST_PARTS))

        def build(item: object, depth: int) -> Size:
            if next(parts, None) is None or depth > _MOST_DEPTH:
                raise ShapeError("the formula of a size is too long")
            match item:
                case str():
                    return symbol(item)
                case int() if type(item) is int and abs(item) < 2**63:
                    return item
                case [str(name), first, *rest] if name in _FUNCTIONS:
                    size = build(first, depth + 1)
                    for other in rest:
                        size = _within_limits(_FUNCTIONS[name](size, build(other, depth + 1)))
                    return size
            raise ShapeError("the formula of a size is malformed")

        return build(data, 0)

    def _refuse(self, what: str) -> NoReturn:
        raise TracingError(
            f"the size {self} is unknown while tracing, so Python cannot {what}. Give that axis a "
            "fixed size in the TensorSpec; or branch with un.cond(un.asarray(size) > 1, ...), and "
            "loop with un.scan"
        )

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        self._refuse("use it as an int (x.shape[0] and arithmetic on it work; len(x) does not)")

    def __float__(self) -> float:
        self._refuse("use it as a float (un.sqrt(size) works; math.sqrt(size) does not)")

    def __array__(self, dtype: object = None, copy: bool | None = None) -> NoReturn:
        self._refuse("make a NumPy array of it (un.asarray(size) works)")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: object) -> Any:
        if ufunc in _UFUNCS and method == "__call__" and all(map(_is_integer, inputs)):
            return _UFUNCS[ufunc](*[x if type(x) is Dim else int(x) for x in inputs])
        operands = [x.tensor() if type(x) is Dim else x for x in inputs]
        return getattr(ufunc, method)(*operands, **options)

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        if not is_plumbing(sys._getframe(1)):  # A look-up in a set or dict would just miss.
            raise TracingError(
                f"the size {self} is unknown while tracing, so it cannot be a key or in a set"
            )
        return hash(self._text)

    def __neg__(self) -> Size:
        return _multiply(self, -1)

    def __pos__(self) -> Size:
        return self

    def __abs__(self) -> Size:
        return maximum(self, -self)

    def __divmod__(self, other: Size) -> tuple[Size, Size]:
        return self // other, self % other

    def __pow__(self, power: object) -> Any:
        if type(power) is int and 0 <= power <= _MOST_FACTORS:
            return math.prod([self] * power)
        # As in Python, a negative power of an integer is a float.
        return self.tensor() ** (float(power) if type(power) is int and power < 0 else power)

    def __rpow__(self, base: Any) -> Any:
        return base ** self.tensor()

    __add__, __radd__ = _operators("add", lambda a, b: _sum([*_terms(a), *_terms(b)]))
    __sub__, __rsub__ = _operators("sub", lambda a, b: a + -b)
    __mul__, __rmul__ = _operators("mul", lambda a, b: _multiply(a, b))
    __floordiv__, __rfloordiv__ = _operators("floordiv", lambda a, b: _floordiv(a, b))
    __mod__, __rmod__ = _operators("mod", lambda a, b: _mod(a, b))
    __truediv__, __rtruediv__ = _operators("truediv")
    __eq__, __ne__ = _comparison("eq", "=="), _comparison("ne", "!=")
    __lt__, __le__ = _comparison("lt", "<"), _comparison("le", "<=")
    __gt__, __ge__ = _comparison("gt", ">"), _comparison("ge", ">=")


# The normal form


if not TYPE_CHECKING:  # Modules that import it can then resolve their annotations without `Dim`.
    Size = int | Dim


def _terms(size: Size) -> Iterable[tuple[_Product, int]]:
    return size._terms.items() if isinstance(size, Dim) else [((), size)]


def _sum(terms: Iterable[tuple[_Product, int]]) -> Size:
    total: Counter[_Product] = Counter()
    for factors, k in terms:
        total[factors] += k
    kept = {factors: k for factors, k in total.items() if k}
    return Dim(kept) if any(kept) else total[()]


def _multiply(a: Size, b: Size) -> Size:
    return _sum((tuple(sorted(p + q)), j * k) for p, j in _terms(a) for q, k in _terms(b))


def _lone(atom: _Atom) -> Dim:
    return Dim({(atom,): 1})


def _applied(function: str, operands: Iterable[Size], low: float, high: float) -> Dim:
    operands = tuple(operands)
    text = f"{function}({', '.join(map(str, operands))})"
    return _lone(_Atom(text, function, operands, low, high))


def _term_text(term: tuple[_Product, int]) -> str:
    factors, k = term
    text = "*".join(atom.text for atom in factors)
    return {1: text, -1: f"-{text}"}.get(k, f"{k}*{text}") if factors else str(k)


def _term_bounds(term: tuple[_Product, int]) -> tuple[float, float]:
    ends: list[float] = [term[1]]
    for atom in term[0]:
        ends = [a and b and a * b for a in (min(ends), max(ends)) for b in (atom.low, atom.high)]
    return min(ends), max(ends)


def _within_limits(size: Size) -> Size:
    terms = list(_terms(size))
    finite = [end for end in bounds(size) if abs(end) != math.inf]
    if (
        len(terms) > _MOST_TERMS
        or len(str(size)) > 10 * _MOST_PARTS
        or any(len(factors) > _MOST_FACTORS or abs(k) >= 2**63 for factors, k in terms)
        or any(abs(end) >= 2**63 for end in finite)
    ):
        raise ShapeError("the formula of a size is too long")
    return size


def _exact_quotient(a: Size, b: Size) -> Size | None:
    """The single term that gives `a` when multiplied by `b`, if there is one."""
    divisor, j = next(iter(_terms(b)))
    for factors, k in _terms(a):
        rest = tuple((Counter(factors) - Counter(divisor)).elements())
        if same(b * (quotient := _sum([(rest, k // j)])), a):
            return quotient
    return None


def _floordiv(a: Size, b: Size) -> Size:
    if same(b, 0):
        raise ShapeError(f"a size is worked out by dividing {a} by zero")
    if type(b) is Dim:
        if (quotient := _exact_quotient(a, b)) is not None:
            return quotient
        natural = min(bounds(a)[0], bounds(b)[0]) >= 0
        return _applied("floordiv", (a, b), 0 if natural else -math.inf, math.inf)
    if b < 0:
        return _floordiv(-a, -b)
    whole, rest = _sum((p, k // b) for p, k in _terms(a)), _sum((p, k % b) for p, k in _terms(a))
    if type(rest) is not Dim:
        return whole
    low, high = (end if abs(end) == math.inf else end // b for end in bounds(rest))
    return _sum([*_terms(whole), *_terms(_applied("floordiv", (rest, b), low, high))])


def _mod(a: Size, b: Size) -> Size:
    if type(rest := a - b * _floordiv(a, b)) is not Dim:
        return rest
    low, high = bounds(b)
    return _applied("mod", (a, b), min(low + 1, 0), max(high - 1, 0))


def _operands(function: str, *sizes: Size) -> list[Size]:
    """The distinct operands of a function that may be applied in any order, nested uses opened."""
    found = {}
    for size in sizes:
        factors, _ = next(iter(_terms(size)))
        nested = factors and factors[0].function == function and factors[0].text == str(size)
        found.update({str(x): x for x in (factors[0].operands if nested else [size])})
    return [found[text] for text in sorted(found)]


def _extreme(function: str, sign: int, a: Size, b: Size) -> Size:
    if type(a) is not Dim and type(b) is not Dim:
        return max(a, b) if sign > 0 else min(a, b)
    kept: list[Size] = []
    for size in _operands(function, a, b):
        if not any(bounds(sign * (other - size))[0] >= 0 for other in kept):
            kept = [*(other for other in kept if bounds(sign * (size - other))[0] < 0), size]
    lows, highs = zip(*map(bounds, kept), strict=True)
    pick = max if sign > 0 else min
    return kept[0] if len(kept) == 1 else _applied(function, kept, pick(lows), pick(highs))


# For ints and Dims alike


def is_unknown(*sizes: Size) -> bool:
    """Whether any of these is a `Dim`."""
    return Dim in map(type, sizes)


def symbol(name: str) -> Dim:
    """The unknown size of this name."""
    if not _NAME.fullmatch(name):
        raise ShapeError(f"the name of a size is a short identifier, such as 'n', not {name!r:.80}")
    return _lone(_Atom(name))


def product(sizes: Iterable[Size]) -> Size:
    """How many elements a tensor of this shape has."""
    return math.prod(cast(Iterable[int], sizes))  # It multiplies a `Dim` just as well.


def maximum(a: Size, b: Size) -> Size:
    """The larger size."""
    return _extreme("max", 1, a, b)


def minimum(a: Size, b: Size) -> Size:
    """The smaller size."""
    return _extreme("min", -1, a, b)


def broadcast(a: Size, b: Size) -> Size:
    """The size that these broadcast to, given that they do."""
    if type(a) is int and type(b) is int and a == b:
        return a
    sizes = [size for size in _operands("broadcast", a, b) if not same(size, 1)] or [1]
    known = [size for size in sizes if type(size) is not Dim]
    if known or len(sizes) == 1:
        return (known or sizes)[0]
    return _applied("broadcast", sizes, 0, math.inf)


def bounds(size: Size) -> tuple[float, float]:
    """A number that the size is never below, and one that it is never above."""
    return size._bounds if isinstance(size, Dim) else (size, size)


def same(a: object, b: object) -> bool:
    """Whether two sizes, or two shapes, are equal whatever the symbols stand for."""
    try:
        return bool(a == b)
    except TracingError:
        return False


def differ(a: object, b: object) -> bool:
    """Whether two sizes, or two shapes, are unequal whatever the symbols stand for."""
    try:
        return bool(a != b)
    except TracingError:
        if not (isinstance(a, tuple | list) and isinstance(b, tuple | list)):
            return False
        return len(a) != len(b) or any(map(differ, a, b))


def surely(compare: Callable[[Size, Size], object], a: Size, b: Size) -> bool:
    """Whether a comparison, such as `operator.lt`, holds whatever the symbols stand for."""
    try:
        return bool(compare(a, b))
    except TracingError:
        return False


def guess(size: Size) -> int:
    """A typical value, for a choice that changes only the speed."""
    return operator.index(evaluate([size], dict.fromkeys(symbols_in(size), _TYPICAL))[0])


def symbols_in(value: object) -> frozenset[str]:
    """The names of the symbols in a size, or in nested tuples of sizes."""
    if isinstance(value, tuple | list):
        return frozenset().union(*map(symbols_in, value))
    return value.symbols if type(value) is Dim else frozenset()


def evaluate(sizes: Iterable[Size], bindings: Bindings) -> tuple[Size, ...]:
    """`Dim.evaluate` for each size of a shape."""
    return tuple([x.evaluate(bindings) if type(x) is Dim else x for x in sizes])


def _folding(function: Callable[[Size, Size], Size]) -> Callable[..., Size]:
    return lambda *sizes: functools.reduce(function, sizes)


_FUNCTIONS: dict[str, Callable[..., Size]] = {
    "add": operator.add,
    "mul": operator.mul,
    "floordiv": _floordiv,
    "mod": _mod,
    "max": _folding(maximum),
    "min": _folding(minimum),
    "broadcast": _folding(broadcast),
}
_UFUNCS: dict[np.ufunc, Callable[..., Size]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.maximum: maximum,
    np.minimum: minimum,
}
