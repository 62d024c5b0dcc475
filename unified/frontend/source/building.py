"""Making the converted version of a function."""

from types import CellType, CodeType, FunctionType

from unified.core.process.caches import Cache
from unified.frontend.source.finding import COMPILED, compile_function, find_source
from unified.frontend.source.statements import FunctionRewriter
from unified.frontend.source.syntax import HOOKS

#: Holds the module `frontend.hooks`, whose own functions convert what they are asked to call.
hooks_cell = CellType()

_MOST_FUNCTIONS = 4096
_converted: Cache[CodeType] = Cache(_MOST_FUNCTIONS)


def is_converted(code: CodeType) -> bool:
    """Whether this is code that we have written."""
    return HOOKS in code.co_freevars


def _renamed(code: CodeType, original: CodeType) -> CodeType:
    """Our code, and the blocks in it, under the name by which the user knows it."""
    constants = [_renamed(x, original) if isinstance(x, CodeType) else x for x in code.co_consts]
    if is_converted(code) or code.co_name == COMPILED:
        name, qualified = original.co_name, original.co_qualname
    else:
        name, qualified = code.co_name, f"{original.co_qualname}.<locals>.{code.co_name}"
    return code.replace(co_name=name, co_qualname=qualified, co_consts=tuple(constants))


def converted(function: FunctionType) -> FunctionType:
    """A function with the same globals, closure and defaults, whose operations call the hooks."""
    original = function.__code__
    free = original.co_freevars
    if (code := _converted.get(key := (original, original.co_filename))) is None:
        source = find_source(original, function.__globals__)
        rewritten = FunctionRewriter(source, original.co_filename, {*free}).rewritten()
        code = _renamed(compile_function(rewritten, original, [*free, HOOKS]), original)
        _converted.put(key, code)
    cells = dict(zip(free, function.__closure__ or (), strict=True), **{HOOKS: hooks_cell})
    closure = tuple([cells[name] for name in code.co_freevars])
    result = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result
