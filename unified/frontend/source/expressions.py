"""Rewriting expressions, so that each operation calls a hook."""

import ast
import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from typing import cast

from unified.frontend.source import names
from unified.frontend.source.syntax import (
    BLOCK,
    assign,
    define,
    hook,
    is_hook,
    later,
    load,
    located,
    refusal,
    signature,
)

#: The name of each operator in the module `operator`.
OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.MatMult: "matmul", ast.BitXor: "xor"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"},
}
#: What a `for` can take apart, so as to find the item of any step.
_ITERATORS = {"zip", "enumerate", "reversed", "product", "ndindex", "ndenumerate", "count"}
_ITEMS, _STATE, _ADD = "__items", "__state", "__add"


def _can_be_deferred(*nodes: ast.expr) -> bool:
    """Whether the code would mean the same in a function of its own."""
    tied = (ast.NamedExpr, ast.Yield, ast.YieldFrom)
    return not any(isinstance(node, tied) for node in names.walk_scope(nodes))


def _with_hashable_keys(node: ast.AST) -> None:
    """If it makes a dict or a set, let Python see the values of the keys or the members."""
    match node:
        case ast.Dict():
            node.keys = [key and hook("hashable", key) for key in node.keys]
        case ast.Set():
            node.elts = [
                x if isinstance(x, ast.Starred) else hook("hashable", x) for x in node.elts
            ]
        case ast.DictComp():
            node.key = hook("hashable", node.key)
        case ast.SetComp():
            node.elt = hook("hashable", node.elt)


class ExpressionRewriter(ast.NodeTransformer, ABC):
    """Rewrites the expressions of one function. Inner functions are converted when called."""

    def __init__(self, filename: str, variables: Set[str], first_parameter: str | None) -> None:
        self.filename, self._first_parameter = filename, first_parameter
        #: The local and free variables, which may hold what stands for "not bound".
        self.variables = variables
        #: Functions that have to be defined ahead of the statement that is being rewritten.
        self.definitions: list[ast.stmt] = []
        self._numbers = itertools.count()
        self._in_plain_comprehension = False

    @abstractmethod
    def inner_function(self, function: ast.FunctionDef) -> ast.FunctionDef:
        """A function of our own making, rewritten."""

    def new_name(self, prefix: str = BLOCK) -> str:
        """A name that no other code uses."""
        return f"{prefix}{next(self._numbers)}"

    def expression(self, node: ast.expr) -> ast.expr:
        """The rewritten expression."""
        return cast(ast.expr, self.visit(node))

    def visit(self, node: ast.AST) -> ast.AST:
        """The rewritten node, in the place of the old one."""
        result: ast.AST = super().visit(node)
        return located(result, node) if hasattr(node, "lineno") else result

    def _each(self, nodes: Sequence[ast.expr]) -> list[ast.expr]:
        return list(map(self.expression, nodes))

    # Names, items and attributes

    def visit_Name(self, node: ast.Name) -> ast.expr:  # noqa: D102
        if isinstance(node.ctx, ast.Load) and node.id in self.variables:
            return hook("load", node, ast.Constant(node.id))
        return node

    def attribute_or_item(self, node: ast.Attribute | ast.Subscript) -> tuple[ast.expr, ast.expr]:
        """What holds the place that the node names, and its key there."""
        if isinstance(node, ast.Attribute):
            return hook("Attributes", self.expression(node.value)), ast.Constant(node.attr)
        return hook("Items", self.expression(node.value)), self.expression(node.slice)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:  # noqa: D102
        if isinstance(node.ctx, ast.Load):
            return hook("get_attribute", self.expression(node.value), ast.Constant(node.attr))
        return ast.Subscript(*self.attribute_or_item(node), node.ctx)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:  # noqa: D102
        if isinstance(node.ctx, ast.Load):
            return hook("get_item", *self._each([node.value, node.slice]))
        return ast.Subscript(*self.attribute_or_item(node), node.ctx)

    def visit_Slice(self, node: ast.Slice) -> ast.expr:  # noqa: D102
        bounds = [x or ast.Constant(None) for x in (node.lower, node.upper, node.step)]
        return hook("make_slice", *self._each(bounds))

    def visit_Starred(self, node: ast.Starred) -> ast.expr:  # noqa: D102
        value = self.expression(node.value)
        is_load = isinstance(node.ctx, ast.Load)
        return ast.Starred(hook("iterate", value) if is_load else value, node.ctx)

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.expr:  # noqa: D102
        return ast.YieldFrom(hook("iterate", self.expression(node.value)))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:  # noqa: D102
        self.generic_visit(node)
        node.value = hook("printable", node.value)
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:  # noqa: D102
        self.rewrite_defaults(node.args)
        return node

    def rewrite_defaults(self, arguments: ast.arguments) -> None:
        """Of an inner function, only these run here."""
        arguments.defaults = self._each(arguments.defaults)
        arguments.kw_defaults = [x and self.expression(x) for x in arguments.kw_defaults]

    def visit_List(self, node: ast.List | ast.Dict | ast.Set) -> ast.expr:  # noqa: D102
        _with_hashable_keys(self.generic_visit(node))
        is_target = isinstance(node, ast.List) and not isinstance(node.ctx, ast.Load)
        return node if is_target else hook("new", node)

    visit_Dict = visit_Set = visit_List  # noqa: N815

    # Operators

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:  # noqa: D102
        name = ast.Constant(OPERATORS[type(node.op)])
        return hook("binary", name, *self._each([node.left, node.right]))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:  # noqa: D102
        if isinstance(node.op, ast.Not):
            return hook("negation", self.condition(node.operand))
        if isinstance(node.operand, ast.Constant):
            return node
        return hook("unary", ast.Constant(OPERATORS[type(node.op)]), self.expression(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:  # noqa: D102
        if not _can_be_deferred(*node.comparators[1:]):
            raise refusal(
                self.filename, node, "split this chain of comparisons, as it binds a name"
            )
        left, right, *others = self._each([node.left, *node.comparators])
        first, *rest = (ast.Constant(OPERATORS[type(op)]) for op in node.ops)
        links = [
            ast.Tuple([*pair], ast.Load()) for pair in zip(rest, map(later, others), strict=True)
        ]
        return hook("compare", first, left, right, *links)

    def condition(self, node: ast.expr) -> ast.expr:
        """The truth of an expression, which may be traced."""
        if isinstance(node, ast.BoolOp):
            return located(self._short_circuit(node, as_condition=True), node)
        return located(hook("truth", self.expression(node)), node)

    def known_condition(self, node: ast.expr) -> ast.expr:
        """The truth of an expression, where Python itself has to branch on it."""
        return hook("known_truth", self.condition(node))

    def _short_circuit(self, node: ast.BoolOp, *, as_condition: bool) -> ast.expr:
        if not _can_be_deferred(*node.values[1:]):
            rewrite = self.known_condition if as_condition else self.expression
            return ast.BoolOp(node.op, list(map(rewrite, node.values)))
        *firsts, result = map(self.condition if as_condition else self.expression, node.values)
        for first in reversed(firsts):
            result = hook("and_" if isinstance(node.op, ast.And) else "or_", first, later(result))
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:  # noqa: D102
        return self._short_circuit(node, as_condition=False)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:  # noqa: D102
        if not _can_be_deferred(node.body, node.orelse):
            return ast.IfExp(self.known_condition(node.test), *self._each([node.body, node.orelse]))
        sides = map(later, self._each([node.body, node.orelse]))
        return hook("choose", self.condition(node.test), *sides)

    # Calls

    def visit_Call(self, node: ast.Call) -> ast.expr:  # noqa: D102
        name, is_bare = names.callee_name(node), isinstance(node.func, ast.Name)
        if is_hook(node):
            node.args = self._each(node.args)
            return node
        if is_bare and name not in self.variables:
            self._refuse_reflection(node)
            if name == "super" and not node.args and self._first_parameter:
                return ast.Call(node.func, [load("__class__"), load(self._first_parameter)], [])
        is_deferred = _can_be_deferred(node)
        callee = self.expression(node.func)
        keywords = [ast.keyword(each.arg, self.expression(each.value)) for each in node.keywords]
        if name in names.FOLDS and node.args and self._can_be_a_loop(first := node.args[0]):
            stops = name in ("any", "all") and isinstance(first, ast.GeneratorExp)
            loop, rest = self._as_loop(first, stops=stops), self._each(node.args[1:])
            return hook("fold_comprehension", callee, *loop, *rest, keywords=keywords)
        if is_bare and name == "print" and is_deferred:
            given = hook("arguments", *self._each(node.args), keywords=keywords)
            return hook("show", callee, later(given))
        return hook("call", callee, *self._each(node.args), keywords=keywords)

    def _refuse_reflection(self, call: ast.Call) -> None:
        name = names.callee_name(call)
        if (name, len(call.args)) in (("locals", 0), ("vars", 0), ("eval", 1), ("exec", 1)):
            raise refusal(
                self.filename,
                call,
                f"{name}() cannot see the variables of converted code; pass them in a dict",
            )

    def iterable(self, node: ast.expr) -> ast.expr:
        """What a `for` runs over. Nothing else can hold an iterator that is made right there."""
        if not (isinstance(node, ast.Call) and names.callee_name(node) in _ITERATORS):
            return self.expression(node)
        keywords = [ast.keyword(each.arg, self.expression(each.value)) for each in node.keywords]
        callee, arguments = self.expression(node.func), map(self.iterable, node.args)
        return located(hook("call_for_loop", callee, *arguments, keywords=keywords), node)

    # Comprehensions

    def _can_be_a_loop(self, node: ast.expr) -> bool:
        is_comprehension = isinstance(node, ast.ListComp | ast.GeneratorExp)
        return is_comprehension and _can_be_deferred(node) and not self._in_plain_comprehension

    def _as_loop(self, node: ast.expr, *, stops: bool = False) -> tuple[ast.expr, ast.expr]:
        """A function that folds a comprehension's items, and the first thing that it runs over.

        With `stops`, it ends as soon as the state is true.
        """
        assert isinstance(node, ast.ListComp | ast.GeneratorExp)
        body: list[ast.stmt] = [assign([_STATE], hook("apply", load(_ADD), load(_STATE), node.elt))]
        if stops:
            body.append(ast.If(load(_STATE), [ast.Return(load(_STATE))], []))
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = [ast.If(test, body, [])]
            items = load(_ITEMS) if clause is node.generators[0] else clause.iter
            body = [ast.For(clause.target, items, body, [])]
        name, parameters = self.new_name(), signature(_ITEMS, _STATE, _ADD)
        function = located(define(name, parameters, [*body, ast.Return(load(_STATE))]), node)
        self.definitions.append(self.inner_function(ast.fix_missing_locations(function)))
        return load(name), self.iterable(node.generators[0].iter)

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:  # noqa: D102
        if self._can_be_a_loop(node):
            return hook("collect", *self._as_loop(node))
        return self.visit_GeneratorExp(node)

    def visit_GeneratorExp(  # noqa: D102
        self, node: ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp
    ) -> ast.expr:
        before, self._in_plain_comprehension = self._in_plain_comprehension, True
        _with_hashable_keys(self.generic_visit(node))
        self._in_plain_comprehension = before
        return hook("new", node)

    visit_SetComp = visit_DictComp = visit_GeneratorExp  # noqa: N815

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:  # noqa: D102
        items = hook("iterate", self.expression(node.iter))
        return ast.comprehension(node.target, items, [*map(self.known_condition, node.ifs)], 0)
