"""Rewriting statements. Each branch and loop body becomes a function, and each jump a flag.

A block shares the variables of the function around it, so a hook can run it, or trace it and then
put the variables back. `break` sets the flag of its loop, and what would follow it becomes a branch
on that flag.
"""

import ast
from collections.abc import Iterable, Sequence, Set
from typing import cast

from attrs import frozen

from unified.frontend.source import names
from unified.frontend.source.expressions import OPERATORS, ExpressionRewriter
from unified.frontend.source.jumps import jumps_in, nest_after_jumps, reaches_end
from unified.frontend.source.liveness import Liveness
from unified.frontend.source.syntax import (
    BLOCK,
    assign,
    cells_of,
    define,
    hook,
    hook_named,
    later,
    load,
    located,
    refusal,
    signature,
    strings,
)

_RESULT, _RETURNED = "__result", "__returned"
_TRUE, _FALSE, _NONE = ast.Constant(True), ast.Constant(False), ast.Constant(None)


@frozen
class _LoopFlags:
    #: The names that say that the loop is over, and that the rest of this step is left out.
    broke: str
    continued: str


def _is_unpacking(target: ast.expr) -> bool:
    return isinstance(target, ast.Tuple | ast.List)


def _nesting(target: ast.expr) -> ast.expr:
    """The shape of a target, as nested tuples. A starred item is `...`."""
    if isinstance(target, ast.Tuple | ast.List):
        return ast.Tuple(list(map(_nesting, target.elts)), ast.Load())
    return ast.Constant(... if isinstance(target, ast.Starred) else None)


class FunctionRewriter(ExpressionRewriter):
    """Rewrites one function. A generator keeps Python's control flow, as it has to `yield`."""

    def __init__(
        self, function: ast.FunctionDef, filename: str, free: Set[str], method_of: str | None = None
    ) -> None:
        """`method_of` names the object of `super()`, if that is not the first parameter."""
        self._function, self._body = function, nest_after_jumps(function.body)
        self._parameters = names.parameters(function.args)
        self._globals = names.declared(self._body, ast.Global)
        self._nonlocals = names.declared(self._body, ast.Nonlocal)
        self._locals = {*names.bound(self._body), *self._parameters}
        self._locals -= self._globals | self._nonlocals
        variables = {x for x in (*free, *self._locals) if not x.startswith("__")} - self._globals
        super().__init__(filename, variables, method_of or next(iter(self._parameters), None))
        self._liveness = Liveness(self._body)
        self._is_generator = names.is_generator(self._body)
        self._loops: list[_LoopFlags] = []
        #: For each block that has become a function, the variables that it binds.
        self._bound_in: dict[str, set[str]] = {}

    def rewritten(self) -> ast.FunctionDef:
        """The function, with every operation calling a hook."""
        may_end = ast.Constant(reaches_end(self._body))
        shared = names.rebound_by_inner_functions(self._body) & self._locals
        body = self._block(self._body)
        unbound = self._locals.difference(self._parameters) | {_RESULT}
        start: list[ast.stmt] = [
            assign(unbound, hook_named("UNBOUND")),
            assign([_RETURNED], _FALSE),
        ]
        if shared:
            start.append(ast.Expr(hook("new_cells", cells_of(shared))))
        if keywords := self._function.args.kwarg:
            start.append(ast.Expr(hook("new", load(keywords.arg))))
        if not self._is_generator:
            body.append(ast.Return(hook("result", load(_RESULT), may_end)))
        body = [*self._declarations(self._nonlocals), *start, *body]
        return located(define(self._function.name, self._function.args, body), self._function)

    def inner_function(self, function: ast.FunctionDef) -> ast.FunctionDef:
        """A function of our own making, rewritten."""
        inner = FunctionRewriter(function, self.filename, self.variables, self._first_parameter)
        return inner.rewritten()

    # Blocks

    def _declarations(self, shared: Set[str]) -> list[ast.stmt]:
        """What a function starts with that binds these variables of the functions around it."""
        lines: list[ast.stmt] = [ast.Nonlocal(sorted(shared))] if shared else []
        if self._globals:
            lines.append(ast.Global(sorted(self._globals)))
        if self._globals or self._nonlocals:
            outer = cells_of(self._nonlocals), strings(self._globals)
            lines.append(ast.Expr(hook("will_rebind", *outer)))
        return lines

    def _block(self, block: Sequence[ast.stmt]) -> list[ast.stmt]:
        lines: list[ast.stmt] = []
        for position, statement in enumerate(block, 1):
            jumps = set() if self._is_generator else jumps_in([statement])
            lines += self._statement(statement)
            if jumps and (rest := block[position:]):
                return lines + self._unless(self._flags_set_by(jumps), rest)
        return lines

    def _statement(self, statement: ast.stmt) -> list[ast.stmt]:
        outer, self.definitions = self.definitions, []
        rewrite = getattr(self, f"_rewrite_{type(statement).__name__.lower()}", None)
        lines = rewrite(statement) if rewrite else [cast(ast.stmt, self.generic_visit(statement))]
        lines, self.definitions = [*self.definitions, *lines], outer
        # An error then points at the first line of a compound statement, and not at all of it.
        header = getattr(statement, "test", None) or getattr(statement, "iter", statement)
        return [located(line, header) for line in lines]

    def _as_function(self, lines: list[ast.stmt], *parameters: str) -> ast.expr:
        """Define a function that runs these rewritten lines, and give its name."""
        if not lines:
            return _NONE
        bound = names.bound(lines)
        inner = [self._bound_in.get(name, set()) for name in bound]
        shared = {name for name in bound.union(*inner) if not name.startswith(BLOCK)}
        shared -= self._globals
        self._locals |= shared - self._nonlocals
        self._bound_in[name := self.new_name()] = shared
        body = [*self._declarations(shared | self._nonlocals), *lines]
        self.definitions.append(define(name, signature(*parameters), body))
        return load(name)

    def _variables(self, blocks: Iterable[ast.expr], live: Set[str]) -> list[ast.expr]:
        """The cells that these blocks bind, and the names of those that matter after them."""
        bound = {name for x in blocks for name in self._bound_in.get(getattr(x, "id", ""), ())}
        flags = {name for loop in self._loops for name in (loop.broke, loop.continued)}
        bound -= self._nonlocals
        return [cells_of(bound), strings(bound & {*live, *flags, _RESULT, _RETURNED})]

    def _branch(
        self, test: ast.expr, body: Sequence[ast.stmt], orelse: Sequence[ast.stmt], live: Set[str]
    ) -> ast.stmt:
        sides = [self._as_function(self._block(side)) for side in (body, orelse)]
        return ast.Expr(hook("branch", test, *sides, *self._variables(sides, live)))

    def _flags_set_by(self, jumps: Set[type[ast.stmt]]) -> list[str]:
        if not self._loops:
            return [_RETURNED]
        loop = self._loops[-1]
        return [loop.continued if jump is ast.Continue else loop.broke for jump in jumps]

    def _unless(self, flags: Iterable[str], block: Sequence[ast.stmt]) -> list[ast.stmt]:
        """Run a block unless one of these flags is set."""
        outer, self.definitions = self.definitions, []
        test = hook("any_flag", *map(load, sorted(set(flags))))
        line = self._branch(test, [], block, self._liveness.after_block[block[0]])
        lines, self.definitions = [*self.definitions, line], outer
        return [located(line, block[0]) for line in lines]

    # Control flow

    def _rewrite_if(self, node: ast.If) -> list[ast.stmt]:
        if self._is_generator:
            test = self.known_condition(node.test)
            return [ast.If(test, self._block(node.body), self._block(node.orelse))]
        live = self._liveness.after[node]
        return [self._branch(self.condition(node.test), node.body, node.orelse, live)]

    def _rewrite_for(self, node: ast.For) -> list[ast.stmt]:
        items, item = self.iterable(node.iter), self.new_name()
        first = ast.fix_missing_locations(
            located(ast.Assign([node.target], load(item)), node.target)
        )
        if not self._is_generator:
            return self._loop(node, "for_loop", items, [first], item)
        body, orelse = self._block([first, *node.body]), self._block(node.orelse)
        return [ast.For(ast.Name(item, ast.Store()), hook("iterate", items), body, orelse)]

    def _rewrite_while(self, node: ast.While) -> list[ast.stmt]:
        if self._is_generator:
            test = self.known_condition(node.test)
            return [ast.While(test, self._block(node.body), self._block(node.orelse))]
        test = self._as_function([located(ast.Return(self.condition(node.test)), node.test)])
        return self._loop(node, "while_loop", test, [])

    def _loop(
        self,
        node: ast.For | ast.While,
        name: str,
        over: ast.expr,
        first: list[ast.stmt],
        *item: str,
    ) -> list[ast.stmt]:
        flags = _LoopFlags(self.new_name("__broke"), self.new_name("__continued"))
        may_end_early = bool(jumps_in(node.body) - {ast.Continue})
        self._loops.append(flags)
        lines = [assign([flags.continued], _FALSE), *self._block([*first, *node.body])]
        self._loops.pop()
        step = self._as_function(lines, *item)
        variables = self._variables([over, step], self._liveness.after[node] | {flags.broke})
        loop = hook(name, over, step, *variables, later(load(flags.broke)))
        lines = [assign([flags.broke], _FALSE), ast.Expr(loop)]
        if may_end_early and node.orelse:
            return lines + self._unless([flags.broke], node.orelse)
        return lines + self._block(node.orelse)

    def _rewrite_break(self, node: ast.Break) -> list[ast.stmt]:
        return [node if self._is_generator else assign([self._loops[-1].broke], _TRUE)]

    def _rewrite_continue(self, node: ast.Continue) -> list[ast.stmt]:
        return [node if self._is_generator else assign([self._loops[-1].continued], _TRUE)]

    def _rewrite_return(self, node: ast.Return) -> list[ast.stmt]:
        value = self.expression(node.value) if node.value else _NONE
        if self._is_generator:
            return [ast.Return(value)]
        flags = [_RETURNED, *(loop.broke for loop in self._loops)]
        return [assign([_RESULT], value), assign(flags, _TRUE)]

    # Errors

    def _rewrite_raise(self, node: ast.Raise) -> list[ast.stmt]:
        error = node.exc and hook("make_error", later(self.expression(node.exc)))
        return [ast.Raise(error, node.cause and self.expression(node.cause))]

    def _rewrite_assert(self, node: ast.Assert) -> list[ast.stmt]:
        error = ast.Call(load("AssertionError"), [node.msg] if node.msg else [], [])
        check = located(ast.If(node.test, [ast.Pass()], [ast.Raise(error, None)]), node)
        self._liveness.after[check] = self._liveness.after_block[node] | names.bound([node.test])
        return self._rewrite_if(ast.fix_missing_locations(check)) if __debug__ else [ast.Pass()]

    def _rewrite_try(self, node: ast.Try) -> list[ast.stmt]:
        if jumps_in(node.finalbody):
            raise refusal(self.filename, node, "move the jump out of this `finally` clause")
        jumps = set() if self._is_generator else jumps_in(node.body)
        body, handlers = self._block(node.body), []
        for handler in node.handlers:
            kind = self.expression(handler.type or load("BaseException"))
            handlers.append(ast.ExceptHandler(kind, handler.name, self._block(handler.body)))
        if handlers:
            kinds = later(ast.Tuple([each.type for each in handlers if each.type], ast.Load()))
            body = [ast.With([ast.withitem(hook("Catching", kinds))], body)]
            handlers.insert(0, ast.ExceptHandler(hook_named("NOT_CAUGHT"), None, [ast.Raise()]))
        if node.orelse and jumps:
            orelse = self._unless(self._flags_set_by(jumps), node.orelse)
        else:
            orelse = self._block(node.orelse)
        return [ast.Try(body, handlers, orelse, self._block(node.finalbody))]

    def _rewrite_trystar(self, node: ast.TryStar) -> list[ast.stmt]:
        raise refusal(self.filename, node, "`except*` cannot be converted; use a plain `except`")

    def _rewrite_with(self, node: ast.With) -> list[ast.stmt]:
        for item in node.items:
            item.context_expr = hook("manager", self.expression(item.context_expr))
            item.optional_vars = item.optional_vars and self.expression(item.optional_vars)
        return [ast.With(node.items, self._block(node.body))]

    def _rewrite_match(self, node: ast.Match) -> list[ast.stmt]:
        for case in node.cases:
            case.guard = case.guard and self.known_condition(case.guard)
            case.body = self._block(case.body)
        return [ast.Match(hook("match_subject", self.expression(node.subject)), node.cases)]

    # Binding

    def _rewrite_assign(self, node: ast.Assign) -> list[ast.stmt]:
        value, lines = self.expression(node.value), list[ast.stmt]()
        if len(node.targets) > 1:
            lines.append(assign([name := self.new_name()], value))
            value = load(name)
        for target in node.targets:
            given = hook("unpack", value, _nesting(target)) if _is_unpacking(target) else value
            lines.append(ast.Assign([self.expression(target)], given))
        return lines

    def _rewrite_annassign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value is None:
            return [ast.Pass()]
        return self._rewrite_assign(ast.Assign([node.target], node.value))

    def _rewrite_augassign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target, name = node.target, ast.Constant(OPERATORS[type(node.op)])
        if isinstance(target, ast.Name):
            old = self.expression(located(load(target.id), target))
            return [ast.Assign([target], hook("in_place", name, old, self.expression(node.value)))]
        place = hook("fetch", *self.attribute_or_item(target))
        return [ast.Expr(hook("update", name, place, self.expression(node.value)))]

    def _rewrite_delete(self, node: ast.Delete) -> list[ast.stmt]:
        lines: list[ast.stmt] = []
        for target in node.targets:
            if isinstance(target, ast.Name) and target.id in self._locals:
                lines.append(ast.Expr(self.expression(located(load(target.id), target))))
                lines.append(assign([target.id], hook_named("UNBOUND")))
            else:
                lines.append(ast.Delete([self.expression(target)]))
        return lines

    def _rewrite_global(self, node: ast.Global | ast.Nonlocal) -> list[ast.stmt]:
        return [ast.Pass()]  # Each function that we make starts with these.

    _rewrite_nonlocal = _rewrite_global

    def _rewrite_functiondef(self, node: ast.FunctionDef) -> list[ast.stmt]:
        self.rewrite_defaults(node.args)
        return [node]

    def _rewrite_classdef(self, node: ast.stmt) -> list[ast.stmt]:
        return [node]

    _rewrite_asyncfunctiondef = _rewrite_classdef
