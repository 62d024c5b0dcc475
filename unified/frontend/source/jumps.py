"""Where `break`, `continue`, `return` and `raise` take the flow of control."""

import ast
from collections.abc import Iterable, Sequence
from typing import TypeAlias

Jump: TypeAlias = type[ast.Break | ast.Continue | ast.Return]

_BLOCKS = ("body", "orelse", "finalbody")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def _holders(statement: ast.stmt) -> list[ast.AST]:
    """The statement, and its clauses that have blocks of their own."""
    if isinstance(statement, _DEFINITIONS):
        return []
    return [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]


def jumps_in(block: Iterable[ast.stmt]) -> set[Jump]:
    """The kinds of jump that may leave these statements."""
    found: set[Jump] = set()
    for statement in block:
        if isinstance(statement, ast.Break | ast.Continue | ast.Return):
            found.add(type(statement))
        elif isinstance(statement, ast.For | ast.While):
            found |= jumps_in(statement.body) & {ast.Return} | jumps_in(statement.orelse)
        else:
            for holder in _holders(statement):
                found.update(*(jumps_in(getattr(holder, name, ())) for name in _BLOCKS))
    return found


def reaches_end(block: Sequence[ast.stmt]) -> bool:
    """Whether control may get past the last of these statements."""
    match block[-1:]:
        case [ast.Break() | ast.Continue() | ast.Return() | ast.Raise()]:
            return False
        case [ast.If(_, body, orelse)]:
            return reaches_end(body) or reaches_end(orelse)
        case [ast.While(ast.Constant(value), body)] if value:
            return ast.Break in jumps_in(body)
    return True


def nest_after_jumps(block: list[ast.stmt]) -> list[ast.stmt]:
    """The same code, where what follows `if c: return` has become its `else`.

    That makes one branch where there would be two, and no name that is bound on one side only.
    """
    result: list[ast.stmt] = []
    for statement in reversed(block):
        if isinstance(statement, ast.If) and result and jumps_in([statement]):
            ends = reaches_end(statement.body), reaches_end(statement.orelse)
            if ends in ((True, False), (False, True)):
                (statement.body if ends[0] else statement.orelse).extend(result)
                result = []
        for holder in _holders(statement):
            for name in _BLOCKS:
                if hasattr(holder, name):
                    setattr(holder, name, nest_after_jumps(getattr(holder, name)))
        result.insert(0, statement)
    return result
