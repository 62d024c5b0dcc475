"""Which names a piece of code reads and binds."""

import ast
from collections.abc import Iterable, Iterator, Sequence

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def _children_in_scope(node: ast.AST) -> Iterable[ast.AST]:
    if isinstance(node, _FUNCTIONS):
        defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
        return [*getattr(node, "decorator_list", ()), *defaults]
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords]
    if isinstance(node, ast.comprehension):  # Its target belongs to the comprehension.
        return [node.iter, *node.ifs]
    return ast.iter_child_nodes(node)


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and those in them, but not the bodies of the functions and classes among them."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        pending += _children_in_scope(node)


def _bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            return name
        case ast.alias(name, alias):
            return alias or name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler():
            return node.name
        case ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
    return None


def bound(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that the code may bind or delete."""
    return set(filter(None, map(_bound_by, walk_scope(nodes))))


def read(nodes: Sequence[ast.AST]) -> set[str]:
    """The names that the code may read, also in the functions that it defines."""
    names = set()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names - _only_in_comprehensions(nodes)


def _only_in_comprehensions(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that are read only where a comprehension has bound them."""
    inside, outside = set[str](), set[str]()

    def visit(node: ast.AST, own: frozenset[str]) -> None:
        if isinstance(node, ast.Name):
            (inside if node.id in own else outside).add(node.id)
        if generators := getattr(node, "generators", None):
            visit(generators[0].iter, own)
            own |= bound(each.target for each in generators)
        for child in ast.iter_child_nodes(node):
            visit(child, own)

    for node in nodes:
        visit(node, frozenset())
    return inside - outside


def declared(nodes: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    """The names that the code declares global, or nonlocal."""
    return {name for node in walk_scope(nodes) if isinstance(node, kind) for name in node.names}


def parameters(arguments: ast.arguments) -> list[str]:
    """The names of a function's parameters."""
    groups = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs]
    return [each.arg for each in (*groups, arguments.kwarg) if each is not None]


def rebound_by_inner_functions(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that are declared nonlocal at any depth."""
    found = (inner for outer in nodes for inner in ast.walk(outer))
    return {name for node in found if isinstance(node, ast.Nonlocal) for name in node.names}


def captured(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that code defined here may use at some later time."""
    inner = list(walk_scope(nodes))
    # A generator that is handed straight to a function is nearly always used up by it.
    calls = (node for node in inner if isinstance(node, ast.Call))
    used_up = {call.args[0] for call in calls if call.args and callee_name(call) in FOLDS}
    names = set()
    for node in inner:
        if isinstance(node, _FUNCTIONS):
            body = node.body if isinstance(node.body, list) else [node.body]
            own = {*parameters(node.args), *bound(body)}
            names |= (read([node]) - own) | rebound_by_inner_functions([node])
        elif isinstance(node, ast.ClassDef | ast.GeneratorExp) and node not in used_up:
            names |= read([node])
    return names


#: The built-ins that take a comprehension apart item by item, so that it can be a loop.
FOLDS = frozenset({"sum", "min", "max", "any", "all", "list", "tuple", "prod", "fsum", "sorted"})


def callee_name(call: ast.Call) -> str | None:
    """The last name in what is called, as `sum` in `np.sum(x)`."""
    return getattr(call.func, "id", None) or getattr(call.func, "attr", None)


def is_generator(body: Iterable[ast.AST]) -> bool:
    """Whether a function with this body is a generator."""
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in walk_scope(body))
