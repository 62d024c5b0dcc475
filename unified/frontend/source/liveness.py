"""Which names may still be read after a statement. Only those have to come out of a graph."""

import ast
from collections.abc import Sequence
from typing import TypeAlias

from attrs import evolve, frozen

from unified.frontend.source import names
from unified.frontend.source.jumps import jumps_in

Live: TypeAlias = frozenset[str]


@frozen
class _Exits:
    """The names that are live where control may go from the middle of a block."""

    #: Everywhere: those that an inner function uses, or the handler of an exception.
    always: Live
    at_break: Live = frozenset()
    at_continue: Live = frozenset()

    def reached_from(self, block: Sequence[ast.stmt]) -> Live:
        jumps, live = jumps_in(block), self.always
        live |= self.at_break if ast.Break in jumps else set()
        return live | (self.at_continue if ast.Continue in jumps else set())


class Liveness:
    """The live names at the places where the branches and loops of one function meet again."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        #: After an `if`, or where a jump in it goes. For a loop, between its steps and after it.
        self.after: dict[ast.stmt, Live] = {}
        #: For any statement, the same of the block that it stands in.
        self.after_block: dict[ast.stmt, Live] = {}
        self._block(body, frozenset(), _Exits(frozenset(names.captured(body))))

    def _block(self, block: Sequence[ast.stmt], live: Live, exits: _Exits) -> Live:
        """What is live before the block, if `live` is after it."""
        self.after_block |= dict.fromkeys(block, live | exits.reached_from(block))
        for statement in reversed(block):
            live = self._statement(statement, live, exits) | exits.always
        return live

    def _statement(self, statement: ast.stmt, live: Live, exits: _Exits) -> Live:
        match statement:
            case ast.Break():
                return exits.at_break
            case ast.Continue():
                return exits.at_continue
            case ast.Return() | ast.Raise():
                return frozenset(names.read([statement]))
            case ast.If(test, body, orelse):
                self.after[statement] = live | exits.reached_from([statement])
                either = self._block(body, live, exits) | self._block(orelse, live, exits)
                return either | names.read([test])
            case ast.For() | ast.While():
                return self._loop(statement, live, exits)
            case ast.Try() | ast.With() | ast.Match():
                return self._with_clauses(statement, live, exits)
            case ast.Assign(targets):
                live -= names.bound(targets)
        return live | names.read([statement])

    def _loop(self, loop: ast.For | ast.While, live: Live, exits: _Exits) -> Live:
        head = self._block(loop.orelse, live, exits)
        if isinstance(loop, ast.While):
            head |= names.read([loop.test])
        while True:
            needed = self._block(loop.body, head, _Exits(exits.always, live, head))
            if isinstance(loop, ast.For):
                needed = needed - names.bound([loop.target]) | names.read([loop.target])
            if needed <= head:
                break
            head |= needed
        self.after[loop] = head | live | exits.always
        return head | names.read([loop.iter]) if isinstance(loop, ast.For) else head

    def _with_clauses(self, statement: ast.stmt, live: Live, exits: _Exits) -> Live:
        """An exception may lead from anywhere in a block to another clause, or past them all."""
        clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
        others = [getattr(statement, name, []) for name in ("orelse", "finalbody")]
        later = names.read([*clauses, *others[0], *others[1]])
        inner = evolve(exits, always=exits.always | live | later)
        blocks = [getattr(statement, "body", []), *(clause.body for clause in clauses), *others]
        header = [*getattr(statement, "items", ()), getattr(statement, "subject", ast.Pass())]
        needed = [self._block(block, inner.always, inner) for block in blocks]
        return inner.always.union(names.read(header), *needed)
