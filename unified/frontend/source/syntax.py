"""Writing syntax trees."""

import ast
from collections.abc import Iterable, Sequence
from typing import TypeVar

from unified.core.errors import ConversionError
from unified.core.origin import Origin, attributed_to

N = TypeVar("N", bound=ast.AST)

#: The free variable through which converted code reaches the hooks.
HOOKS = "__unified__"
#: How the names begin of the functions that we make of the user's blocks.
BLOCK = "__block"


def load(name: str) -> ast.Name:
    """The value of a name."""
    return ast.Name(name, ast.Load())


def hook_named(name: str) -> ast.Attribute:
    """One of the names in `frontend.hooks`."""
    return ast.Attribute(load(HOOKS), name, ast.Load())


def hook(name: str, *arguments: ast.expr, keywords: Sequence[ast.keyword] = ()) -> ast.Call:
    """A call of a hook."""
    return ast.Call(hook_named(name), list(arguments), list(keywords))


def is_hook(call: ast.Call) -> bool:
    """Whether this call is one of ours."""
    return isinstance(call.func, ast.Attribute) and getattr(call.func.value, "id", "") == HOOKS


def assign(names: Iterable[str], value: ast.expr) -> ast.Assign:
    """`a = b = value`."""
    return ast.Assign([ast.Name(name, ast.Store()) for name in names], value)


def signature(*names: str) -> ast.arguments:
    """Positional parameters."""
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def later(value: ast.expr) -> ast.Lambda:
    """`lambda: value`."""
    return ast.Lambda(signature(), value)


def cells_of(names: Iterable[str]) -> ast.Lambda:
    """A function whose closure has the cells of these names."""
    return later(ast.Tuple([load(name) for name in sorted(names)], ast.Load()))


def strings(names: Iterable[str]) -> ast.Tuple:
    """A tuple of these names, as text."""
    return ast.Tuple([ast.Constant(name) for name in sorted(names)], ast.Load())


def define(name: str, parameters: ast.arguments, body: Sequence[ast.stmt]) -> ast.FunctionDef:
    """A plain function."""
    function = ast.parse("def f(): pass").body[0]  # Its other fields differ between versions.
    assert isinstance(function, ast.FunctionDef)
    function.name, function.args, function.body = name, parameters, list(body) or [ast.Pass()]
    del function.lineno, function.col_offset, function.end_lineno, function.end_col_offset
    return function


def located(node: N, like: ast.AST) -> N:
    """`node`, at the place of `like` unless it has a place of its own."""
    return node if hasattr(node, "lineno") else ast.copy_location(node, like)


def refusal(filename: str, node: ast.AST, message: str) -> ConversionError:
    """The error for code that cannot be converted."""
    with attributed_to(Origin(filename, getattr(node, "lineno", 0))):
        return ConversionError(message)
