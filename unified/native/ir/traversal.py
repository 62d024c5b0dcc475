"""Walking through formulas, and rewriting them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from unified.native.ir.expr import (
    Affine,
    Call,
    Clamp,
    Const,
    Conversion,
    Expr,
    Function,
    Instruction,
    Intrinsic,
    Iterated,
    Load,
    Operation,
    Rarely,
    Select,
    UfuncCall,
    Var,
    Within,
    Wrap,
    select,
)
from unified.native.ir.indexing import affine, clamp, terms, within


def postorder(roots: Iterable[Expr], *, only_loading: bool = False) -> list[Expr]:
    """Every node, each after its arguments. `only_loading` skips arguments that have no loads."""
    done: dict[Expr, None] = {}
    for root in roots:
        # The path down from the root, with the arguments of each node that are yet to be seen.
        path = [(root, iter(root.args))]
        while path:
            node, remaining = path[-1]
            for arg in remaining:
                if only_loading and not arg.has_loads:
                    continue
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
        case Wrap():
            return Wrap(args[0], node.extent)
        case Function():
            return Function(node.expand, args)
        case UfuncCall():
            return UfuncCall(node.loop, node.part, args)
        case Iterated():
            return Iterated(node.step, args)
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


def with_loads_replaced(formula: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """The formula with others in the place of some of its loads."""
    new = dict(replacements)
    for node in postorder([formula], only_loading=True) if replacements else ():
        if node not in new and not new.keys().isdisjoint(node.args):
            new[node] = _with_args(node, tuple([new.get(arg, arg) for arg in node.args]))
    return new.get(formula, formula)


def expanded(roots: Sequence[Expr]) -> list[Expr]:
    """The formulas, with the instructions of each `Function` in its place."""
    return transform(
        roots, lambda node, args: node.expand(*args) if isinstance(node, Function) else None
    )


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
    nodes = [node for node in postorder([*roots, *offsets]) if not isinstance(node, Affine)]
    used = [*roots, *offsets, *(arg for node in nodes for arg in node.args)]
    forms = [terms(index)[0] for index in used if isinstance(index, (Var, Affine))]
    return lambda outer, inner: all(
        f.get(outer, 0) == f.get(inner, 0) * inner.extent for f in forms
    )


def loads(roots: Iterable[Expr]) -> list[Load]:
    """Every load in these formulas, in the order of `postorder`."""
    return [node for node in postorder(roots, only_loading=True) if isinstance(node, Load)]


def label(node: Expr) -> Hashable:
    """What tells a node from others of its class and dtype that have the same arguments."""
    match node:
        case Const():
            return node.value.tobytes()
        case Affine():
            return node.weights, node.constant
        case Load():
            return node.buffer
        case Clamp() | Within() | Wrap():
            return node.extent
        case Operation():
            return node.name
        case UfuncCall():
            return node.loop, node.part
        case Select():
            return None
        case Function():
            return node.expand
        case _:
            return node


class Numbering:
    """Gives two formulas the same number if they are built alike, and so have the same value."""

    def __init__(self) -> None:
        self._numbers: dict[Expr, int] = {}
        self._by_structure: dict[Hashable, int] = {}

    def __call__(self, formula: Expr) -> int:
        """The formula's number."""
        numbers, known = self._numbers, self._by_structure
        for node in () if formula in numbers else postorder([formula]):
            structure: Hashable = (
                type(node).__name__,
                node.dtype,
                label(node),
                *[numbers[x] for x in node.args],
            )
            numbers[node] = known.setdefault(structure, len(known))
        return numbers[formula]
