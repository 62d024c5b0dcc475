"""Walking through formulas, and rewriting them."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from unified.native.ir.expr import (
    Affine,
    Call,
    Clamp,
    Conversion,
    Expr,
    Function,
    Instruction,
    Intrinsic,
    Load,
    Rarely,
    Select,
    Var,
    Within,
    select,
)
from unified.native.ir.indexing import affine, clamp, terms, within


def postorder(roots: Iterable[Expr]) -> list[Expr]:
    """Every node, each after its arguments."""
    done: dict[Expr, None] = {}
    for root in roots:
        # The path down from the root, with the arguments of each node that are yet to be seen.
        path = [(root, iter(root.args))]
        while path:
            node, remaining = path[-1]
            for arg in remaining:
                if not arg.args:
                    done[arg] = None
                elif arg not in done:
                    path.append((arg, iter(arg.args)))
                    break
            else:
                done[node] = None
                path.pop()
    return list(done)


def _with_args(node: Expr, args: tuple[Expr, ...]) -> Expr:
    """The node on other arguments, simplified as it would have been if built from those."""
    match node:
        case Instruction() if node.name in ("and", "or"):
            return args[0] & args[1] if node.name == "and" else args[0] | args[1]
        case Instruction() | Intrinsic() | Conversion() | Call():
            return type(node)(node.name, node.dtype, args)
        case Load():
            return Load(node.buffer, args[0])
        case Affine():
            return affine(zip(args, node.weights, strict=True), node.constant)
        case Select():
            return select(*args)
        case Clamp():
            return clamp(args[0], node.extent)
        case Within():
            return within(args[0], node.extent)
        case Function():
            return Function(node.expand, args)
        case Rarely():
            return Rarely(args[0], node.slow, args[2:], args[1])
        case _:
            raise TypeError(f"a {type(node).__name__} has no arguments to replace")


def transform(
    roots: Sequence[Expr], change: Callable[[Expr, tuple[Expr, ...]], Expr | None]
) -> list[Expr]:
    """The formulas, with `change(node, its new arguments)` for each node where that is not None."""
    new: dict[Expr, Expr] = {}
    for node in postorder(roots):
        args = tuple([new[arg] for arg in node.args])
        if (changed := change(node, args)) is not None:
            new[node] = changed
        elif args == node.args:
            new[node] = node
        else:
            new[node] = _with_args(node, args)
    return [new[root] for root in roots]


def substitute(roots: Sequence[Expr], mapping: Mapping[Expr, Expr]) -> list[Expr]:
    """The formulas with other indices in the place of these variables, all at once."""
    changes: dict[Expr, Expr] = {
        old: new for old, new in mapping.items() if isinstance(old, Var) and old != new
    }
    if not any(old in root.vars for old in changes for root in roots):
        return list(roots)
    return transform(roots, lambda node, _: changes.get(node))


def adjacency_test(
    roots: Sequence[Expr], offsets: Sequence[Expr] = ()
) -> Callable[[Expr, Var], bool]:
    """A test of whether two indices only ever appear as `outer * inner.extent + inner`."""
    used = [
        node.args[0]
        for node in postorder([*roots, *offsets])
        if isinstance(node, (Load, Clamp, Within))
    ]
    forms = [terms(index)[0] for index in (*used, *offsets)]
    return lambda outer, inner: all(
        f.get(outer, 0) == f.get(inner, 0) * inner.extent for f in forms
    )


def loads(roots: Iterable[Expr]) -> list[Load]:
    """Every load in these formulas, in the order of `postorder`."""
    return [node for node in postorder(roots) if isinstance(node, Load)]
