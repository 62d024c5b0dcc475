"""Which outside names a piece of code uses, and what for, from its bytecode."""

import collections
import dis
import functools
import itertools
import operator
import re
import types
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from attrs import fields_dict, frozen

# Calling one of these adds to a container, and tells the caller nothing of what is in it.
_LOGGING_METHODS = frozenset({"append", "appendleft", "extend", "add", "update", "insert"})
# Code that uses one of these may read any attribute.
_REFLECTION = frozenset(
    {"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "setattr"}
)
# Code that uses one of these may name things in its strings.
_BY_STRING = frozenset({"getattr", "hasattr", "attrgetter", "methodcaller", "globals", "eval"})
_KINDS = {
    **dict.fromkeys(["LOAD_GLOBAL", "LOAD_NAME"], "global"),
    **dict.fromkeys(["LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"], "attribute"),
    **dict.fromkeys(["LOAD_CONST", "LOAD_SMALL_INT"], "constant"),
    **dict.fromkeys(["STORE_ATTR", "DELETE_ATTR"], "store attribute"),
    "STORE_GLOBAL": "store global",
    "STORE_DEREF": "store cell",
    "LOAD_DEREF": "cell",
    "BINARY_SUBSCR": "item",
    "STORE_SUBSCR": "store item",
}
# What these assign is the start of a new object, and no write to one that is there already.
_CONSTRUCTORS = frozenset({"__init__", "__post_init__", "__attrs_post_init__", "__new__"})
_IGNORED = frozenset({"SWAP", "COPY", "EXTENDED_ARG", "PRECALL", "PUSH_NULL", "NOP"})


class Key(NamedTuple):
    """A constant key, as in `x["k"]`, among names."""

    value: Hashable


@frozen
class Names:
    """Of some code, and the code nested in it. A `Key` counts as a name."""

    #: The globals and the attributes that it may load, and those that it stores to.
    global_names: frozenset[str] = frozenset()
    attributes: frozenset[str] = frozenset()
    stored_globals: frozenset[str] = frozenset()
    stored_attributes: frozenset[str] = frozenset()
    #: Those whose values it reads, other than to update them as in `calls += 1`.
    consulted: frozenset[Hashable] = frozenset()
    #: Those that it updates like that.
    tallied: frozenset[Hashable] = frozenset()
    #: Those outside it that it gives a new value in any other way, as in `self.total = 0`.
    assigned: frozenset[Hashable] = frozenset()
    #: The containers from which it may read any item, those from which it reads constant keys,
    #: those in which it updates items, and those in which it only sets or adds them.
    opened: frozenset[Hashable] = frozenset()
    indexed: frozenset[Hashable] = frozenset()
    tallied_in: frozenset[Hashable] = frozenset()
    assigned_in: frozenset[Hashable] = frozenset()
    #: The modules that it imports, with a leading dot for each level of a relative import.
    imports: frozenset[str] = frozenset()
    #: Whether it may read attributes that it does not name.
    reflects: bool = False
    #: Whether it makes a random generator without a seed.
    takes_entropy: bool = False

    def __or__(self, other: "Names") -> "Names":
        return Names(*map(operator.or_, _fields_of(self), _fields_of(other)))


_fields_of = operator.attrgetter(*fields_dict(Names))


class _Token(NamedTuple):
    """An instruction, in terms that are the same for every version of Python."""

    kind: str
    value: Any = None
    span: dis.Positions | None = None


def _has_slice(index: object) -> bool:
    return any(map(_has_slice, index)) if isinstance(index, tuple) else isinstance(index, slice)


def _tokens(code: types.CodeType) -> Iterator[_Token]:
    for each in dis.get_instructions(code):
        if "LOAD_FAST" in each.opname:  # One instruction may stand for two.
            names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
            yield from (_Token("local", name) for name in names)
        elif each.opname == "BINARY_OP" and each.argrepr == "[]":
            yield _Token("item", None, each.positions)
        elif each.opname == "LOAD_CONST" and _has_slice(each.argval):
            yield _Token("slice")  # A constant from Python 3.14, but no key: it reads many items.
        elif each.opname not in _IGNORED:
            yield _Token(_KINDS.get(each.opname, each.opname), each.argval, each.positions)


def _kinds(tokens: Sequence[_Token]) -> list[str]:
    return [token.kind for token in tokens]


def _is_long_tally(name: object, following: Sequence[_Token]) -> bool:
    """Whether a load is that of `n = n + 1`."""
    stores = [token.value for token in following[2:4] if token.kind.startswith("store")]
    return _kinds(following[:2]) == ["constant", "BINARY_OP"] and name in stores


def _use_of_items(following: Sequence[_Token], targets: Container[object]) -> str:
    """What code that has just loaded a container goes on to do with its items."""
    match following:
        case [_Token("attribute", method), *_] if method in _LOGGING_METHODS:
            return "written"
        case [_Token("constant" | "local" | "global" | "cell"), _Token("store item"), *_]:
            return "written"
        case [_Token("constant" | "local" | "global" | "cell" as key), _Token("item", _, span), *_]:
            return "tallied" if span in targets else "indexed" if key == "constant" else "opened"
    return "opened"


def _assigned(code: types.CodeType, tokens: Sequence[_Token]) -> Iterator[Hashable]:
    """The outside names that the code stores to, other than to update them."""
    loads = {x.span for x in tokens if x.kind in ("global", "attribute", "cell")}
    for i, (kind, name, span) in enumerate(tokens):
        if kind == "store item" and tokens[i - 1].kind == "constant":
            yield Key(tokens[i - 1].value)
        elif kind == "attribute" and name == "update":
            yield from map(Key, _words_in(code.co_consts))
        elif kind in ("store attribute", "store global") or (
            kind == "store cell" and name in code.co_freevars
        ):
            starts = (j for j in (i - 3, i - 4) if j >= 0 and tokens[j].value == name)
            if span not in loads and not any(_is_long_tally(name, tokens[j + 1 :]) for j in starts):
                yield name


def _words_in(constants: Sequence[object]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str):
            yield from re.findall(r"\w+", constant)
        elif isinstance(constant, tuple):
            yield from _words_in(constant)


@functools.lru_cache(maxsize=4096)
def names_used(code: types.CodeType) -> Names:
    """The names that the code uses."""
    tokens = list(_tokens(code))
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    # The load of `x += y` has the very span of source that its store has.
    targets = {
        token.span
        for token in tokens
        if token.kind.startswith("store") and token.span and token.span.col_offset is not None
    }
    consulted, tallied = set(), set()
    items: dict[str, set[Hashable]] = collections.defaultdict(set)
    for i, (kind, name, span) in enumerate(tokens):
        following = tokens[i + 1 : i + 5]
        if kind == "item" and tokens[i - 1].kind == "constant":
            name = Key(tokens[i - 1].value)
        elif kind == "local" and name in parameters:
            items[_use_of_items(following, targets)].add(name)
            continue
        elif kind not in ("global", "attribute", "cell"):
            continue
        if span in targets or _is_long_tally(name, following):
            tallied.add(name)
        else:
            consulted.add(name)
            items[_use_of_items(following, targets)].add(name)

    def values_of(kind: str) -> frozenset[Any]:
        return frozenset(token.value for token in tokens if token.kind == kind)

    has_patterns = "MATCH_CLASS" in _kinds(tokens)
    by_string = has_patterns or not _BY_STRING.isdisjoint(consulted)
    words = frozenset(_words_in(code.co_consts) if by_string else ())
    by_name = {"globals", "eval"} & consulted
    names = Names(
        global_names=values_of("global") | words if by_name else values_of("global"),
        attributes=values_of("attribute") | words,
        stored_globals=values_of("store global"),
        stored_attributes=values_of("store attribute"),
        consulted=words | consulted,
        tallied=frozenset(tallied),
        assigned=frozenset(() if code.co_name in _CONSTRUCTORS else _assigned(code, tokens)),
        opened=words | items["opened"],
        indexed=frozenset(items["indexed"]),
        tallied_in=frozenset(items["tallied"]),
        assigned_in=frozenset(items["written"]),
        imports=frozenset(
            "." * tokens[i - 2].value + token.value
            for i, token in enumerate(tokens)
            if token.kind == "IMPORT_NAME"
        ),
        reflects=has_patterns or not _REFLECTION.isdisjoint(consulted),
        takes_entropy=any(
            one.value in ("default_rng", "RandomState") and other[:2] == ("CALL", 0)
            for one, other in itertools.pairwise(tokens)
            if one.kind in ("global", "attribute")
        ),
    )
    nested = [names_used(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    return functools.reduce(Names.__or__, nested, names)
