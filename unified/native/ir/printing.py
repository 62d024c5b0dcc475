"""Formulas as text, for people to read."""

import collections
import functools
from collections.abc import Callable, Sequence

from unified.native.ir.expr import (
    Affine,
    Buffer,
    Builder,
    Clamp,
    Const,
    Conversion,
    Expr,
    Function,
    Instruction,
    Load,
    Operation,
    UfuncCall,
    Var,
    Within,
    Wrap,
)
from unified.native.ir.traversal import postorder

_INFIX = {"fadd": "+", "add": "+", "fsub": "-", "sub": "-", "fmul": "*", "mul": "*", "fdiv": "/"}
_INFIX |= {"and": "&", "or": "|", "xor": "^", "shl": "<<", "lshr": ">>"}
_INFIX |= {"fcmp oeq": "==", "icmp eq": "==", "fcmp une": "!=", "icmp ne": "!="}
_INFIX |= dict.fromkeys(["fcmp olt", "icmp slt", "icmp ult"], "<")
_INFIX |= dict.fromkeys(["fcmp ole", "icmp sle", "icmp ule"], "<=")


def name_of(builder: Builder) -> str:
    """The name of a function that builds formulas."""
    function = builder.func if isinstance(builder, functools.partial) else builder
    return function.__name__.strip("_")


def _weighted_sum(node: Affine, parts: Sequence[str]) -> str:
    summands = [
        part if weight == 1 else f"{weight}*{part}"
        for part, weight in zip(parts, node.weights, strict=True)
    ]
    if node.constant:
        summands.append(str(node.constant))
    return " + ".join(summands).replace("+ -", "- ")


def _node_text(node: Expr, args: Sequence[str], buffer_name: Callable[[Buffer], str]) -> str:
    listed = ", ".join(args)
    match node:
        case Const():
            return str(node.value)
        case Var():
            return f"i{node.axis}"
        case Affine():
            return _weighted_sum(node, args)
        case Load():
            return f"{buffer_name(node.buffer)}[{listed}]"
        case Clamp() | Within() | Wrap():
            return f"{type(node).__name__.lower()}({listed}, {node.extent})"
        case Instruction() if node.name in _INFIX:
            return f" {_INFIX[node.name]} ".join(args)
        case Conversion() if node.name != "bitcast":
            return f"{node.dtype}({listed})"
        case Operation():
            return f"{node.name}({listed})"
        case UfuncCall():
            return f"{node.loop.ufunc}({listed})[{node.part}]"
        case Function():
            return f"{name_of(node.expand)}({listed})"
        case _:
            return f"{type(node).__name__.lower()}({listed})"


def _is_infix(node: Expr) -> bool:
    return isinstance(node, Affine) or (isinstance(node, Instruction) and node.name in _INFIX)


def format_formulas(
    roots: Sequence[Expr], buffer_name: Callable[[Buffer], str]
) -> tuple[list[str], list[str]]:
    """Lines that name what the formulas share, and the text of each formula."""
    nodes = postorder(roots)
    uses = collections.Counter([*roots, *(arg for node in nodes for arg in node.args)])
    definitions: list[str] = []
    texts: dict[Expr, str] = {}
    needs_brackets: set[Expr] = set()
    for node in nodes:
        args = [
            f"({texts[arg]})" if _is_infix(node) and arg in needs_brackets else texts[arg]
            for arg in node.args
        ]
        texts[node] = _node_text(node, args, buffer_name)
        if uses[node] > 1 and node.cost > 1:
            name = f"t{len(definitions)}"
            definitions.append(f"{name} = {texts[node]}")
            texts[node] = name
        elif _is_infix(node):
            needs_brackets.add(node)
    return definitions, [texts[root] for root in roots]
