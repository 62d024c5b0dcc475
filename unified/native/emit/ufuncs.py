"""Writing calls of the C loops of ufuncs."""

from collections.abc import Sequence

from unified.native.emit.code import Code
from unified.native.target import externals
from unified.native.target.ufunc_loops import UfuncLoop, address_of


def _array(code: Code, kind: str, elements: Sequence[str | int]) -> str:
    array = code.allocate(f"[{len(elements)} x {kind}]")
    for i, element in enumerate(elements):
        code.do(f"store {kind} {element}, ptr {code.offset(array, kind, i)}")
    return array


def call_loop(
    code: Code,
    loop: UfuncLoop,
    operands: Sequence[str],
    sizes: Sequence[str | int],
    strides: Sequence[int],
) -> None:
    """Call a loop on the operands at these pointers."""
    function, data = (externals.symbol(loop.module, loop.name(x)) for x in ("loop", "data"))
    code.module.declare(f"declare void {function}(ptr, ptr, ptr, ptr)")
    if address_of(loop.module, loop.name("data")):
        code.module.declare(f"{data} = external global i8")
    else:
        data = "null"
    arrays = _array(code, "ptr", operands), _array(code, "i64", sizes), _array(code, "i64", strides)
    code.do(f"call void {function}({', '.join(f'ptr {x}' for x in (*arrays, data))})")


def call_on_one_element(code: Code, loop: UfuncLoop, inputs: Sequence[str], part: int) -> str:
    """One double of the results. `inputs` are typed scalars, of which a complex one takes two."""
    starts = [0]
    for letter in loop.types:
        starts.append(starts[-1] + (2 if letter == "D" else 1))
    memory = code.allocate(f"[{starts.pop()} x double]")
    for i, scalar in enumerate(inputs):
        code.do(f"store {scalar}, ptr {code.offset(memory, 'double', i)}")
    call_loop(
        code, loop, [code.offset(memory, "double", i) for i in starts], [1], [0] * len(starts)
    )
    return code.let(f"load double, ptr {code.offset(memory, 'double', len(inputs) + part)}")
