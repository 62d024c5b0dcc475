"""Finding the syntax tree of a function, and making sure that it is the code that runs."""

import __future__

import ast
import copy
import dis
import functools
import linecache
from collections.abc import Container, Iterator, Mapping, Sequence
from types import CodeType

from unified.core.errors import ConversionError
from unified.frontend.source.syntax import define, located, signature

_NAMED = frozenset([*dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hasconst])
_OPERATIONS = ("BINARY_", "UNARY_", "COMPARE_OP", "IS_OP", "CONTAINS_OP", "LOAD_SMALL_INT")
#: The name under which a function is compiled. Its own may be that of a global which it calls.
COMPILED = "__converted"


class NoSourceError(ConversionError):
    """There is no text of a function."""


def compile_function(function: ast.FunctionDef, like: CodeType, free: Sequence[str]) -> CodeType:
    """The code of a function that has these free variables, and the file and options of `like`."""
    module = ast.Module([located(define("outer", signature(*free), [function]), function)], [])
    flags = like.co_flags & __future__.annotations.compiler_flag
    code: CodeType = compile(
        ast.fix_missing_locations(module), like.co_filename, "exec", flags, dont_inherit=True
    )
    for _ in ("outer", "function"):
        code = next(each for each in code.co_consts if isinstance(each, CodeType))
    return code


def _mangle(node: ast.AST, owner: str) -> None:
    """Give private names the form that they have in the class `owner`."""

    def mangled(name: object) -> object:
        is_private = isinstance(name, str) and name.startswith("__") and not name.endswith("__")
        return f"_{owner.lstrip('_')}{name}" if is_private else name

    if isinstance(node, ast.Global | ast.Nonlocal):
        node.names = [str(mangled(name)) for name in node.names]
    for field in () if isinstance(node, ast.keyword) else ("id", "attr", "arg", "name"):
        if hasattr(node, field):
            setattr(node, field, mangled(getattr(node, field)))
    for child in () if isinstance(node, ast.ClassDef) else ast.iter_child_nodes(node):
        _mangle(child, owner)


@functools.lru_cache(maxsize=32)
def _functions_in(source: str) -> list[tuple[ast.FunctionDef | ast.Lambda, str]]:
    """Each function in a file, with the name of the class around it."""
    found: list[tuple[ast.FunctionDef | ast.Lambda, str]] = []
    pending: list[tuple[ast.AST, str]] = [(ast.parse(source), "")]
    for node, owner in pending:
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            found.append((node, owner))
        inner = node.name if isinstance(node, ast.ClassDef) else owner
        pending += [(child, inner) for child in ast.iter_child_nodes(node)]
    return found


def _bare(node: ast.FunctionDef | ast.Lambda, owner: str) -> ast.FunctionDef:
    """A copy with only what runs when it is called: no decorators, defaults or annotations."""
    node = copy.deepcopy(node)
    if owner:
        _mangle(node, owner)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for parameter in ast.walk(node.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    body = node.body if isinstance(node.body, list) else [located(ast.Return(node.body), node.body)]
    return located(define(COMPILED, node.args, body), node)


def _fingerprint(code: CodeType, ignored_lines: Container[int | None]) -> Iterator[object]:
    """Each name, constant and operator in the code, with where it ends in the source."""
    for each in dis.get_instructions(code):
        place = each.positions
        if isinstance(each.argval, CodeType):
            yield from _fingerprint(each.argval, ignored_lines)
        elif place is None or place.end_lineno is None or place.end_lineno in ignored_lines:
            continue
        elif each.opname.startswith(_OPERATIONS):
            yield place.end_lineno, place.end_col_offset, each.opname, each.arg
        elif each.opcode in _NAMED and each.argval is not None:
            value = (
                sorted(map(repr, each.argval)) if type(each.argval) is frozenset else each.argval
            )
            if each.opname == "KW_NAMES" or isinstance(each.argval, tuple):
                # Where the names of keywords lie depends on the imports of the module.
                yield repr(value)
            elif "<locals>" not in (text := repr(value)):  # That is a qualified name.
                yield place.end_lineno, place.end_col_offset, text


def _is_source_of(function: ast.FunctionDef, code: CodeType) -> bool:
    checks = (node for node in ast.walk(function) if isinstance(node, ast.Assert))
    # Test runners rewrite assertions.
    ignored = {line for x in checks for line in range(x.lineno, (x.end_lineno or x.lineno) + 1)}
    try:
        compiled = compile_function(function, code, code.co_freevars)
    except SyntaxError:
        return False
    return {*_fingerprint(compiled, ignored)} == {*_fingerprint(code, ignored)}


def require_source(code: CodeType, namespace: Mapping[str, object]) -> str:
    """The text of the file that this code is from."""
    source = "".join(linecache.getlines(code.co_filename, dict(namespace)))
    if not source:
        raise NoSourceError(
            f"un.convert works from source code, and {code.co_name} has no source: it was made by "
            f"exec, or typed at a plain prompt ({code.co_filename}). Define it in a file or a "
            "notebook"
        )
    return source


def find_source(code: CodeType, namespace: Mapping[str, object]) -> ast.FunctionDef:
    """A tree of the function that has this code, which the caller may change."""
    try:
        functions = _functions_in(require_source(code, namespace))
    except SyntaxError:
        functions = []
    for node, owner in functions:
        first = [*getattr(node, "decorator_list", ()), node][0]
        if (first.lineno, getattr(node, "name", "<lambda>")) != (code.co_firstlineno, code.co_name):
            continue
        if _is_source_of(function := _bare(node, owner), code):
            return function
    raise ConversionError(
        f"the source of {code.co_name} in {code.co_filename} is not the code that runs. If the "
        "file has changed since it was imported, reload it"
    )
