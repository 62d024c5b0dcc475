"""Text that shows traced values: what is printed, and the messages of errors."""

import builtins
import re
from collections.abc import Callable, Iterator, Sequence

from attrs import frozen

from unified.core import tree
from unified.core.context import current_frame
from unified.core.interrupts import contextmanager
from unified.core.tensor import Tensor
from unified.frontend.values.arrays import operand
from unified.frontend.values.known import as_python, constant, has_value
from unified.frontend.values.ragged import Ragged, unsupported
from unified.frontend.values.session import current_session, refuse_side_effect
from unified.frontend.values.slots import Value
from unified.ops.effects.printing import debug_print
from unified.ops.math.rounding import trunc

_BLANK = re.compile(r"<traced value (\d+):([^{}]*?):>")
_PERCENT_FIELD = re.compile(r"%([-+ 0#]*\d*(?:\.\d+)?)([a-zA-Z%])")


@frozen(repr=False)
class Blank:
    """Stands for a traced value in text, and leaves a mark there."""

    number: int

    def __format__(self, layout: str) -> str:
        return f"<traced value {self.number}:{layout}:>"

    def __repr__(self) -> str:
        return format(self)


@contextmanager
def leaving_blanks() -> Iterator[list[Tensor]]:
    """In the block, traced values may be written into text. The list collects them."""
    session = current_session()
    before, shown = session.shown, list[Tensor]()
    try:
        session.shown = shown
        yield shown
    finally:
        session.shown = before


def printable(value: Value) -> Value:
    """What to format in the place of a value."""
    value = operand(value)
    if type(value) in (list, tuple, dict):
        return tree.map(lambda leaf: leaf if leaf is value else printable(leaf), value)
    if isinstance(value, Ragged):
        raise unsupported("text")
    if not isinstance(value, Tensor):
        return value
    if has_value(value):
        return as_python(value)
    if (shown := current_session().shown) is None:
        constant(value, "a value in text, other than that of a print or an error,")
    assert shown is not None
    shown.append(value)
    return Blank(len(shown) - 1)


def _truncated(blank: Blank) -> Value:
    """What stands for the whole part of a value. `%d` cuts off what `.0f` would round."""
    shown = current_session().shown
    assert shown is not None
    number = shown[blank.number]
    if number.dtype.kind != "f":
        return blank
    return printable(trunc(number) + 0.0)  # The sum turns -0 into 0.


def percent_format(template: str, values: Value) -> str:
    """`template % values`."""
    values = printable(values)
    if not any(isinstance(x, Blank) for x in tree.leaves(values)) or isinstance(values, dict):
        return template % values  # type: ignore[no-any-return]
    remaining = iter(values if isinstance(values, tuple) else [values])

    def fill(field: re.Match[str]) -> str:
        layout, kind = field.groups()
        if kind == "%":
            return kind
        if not isinstance(value := next(remaining), Blank):
            return field[0] % (value,)
        layout = layout.replace("-", "<")
        if kind in "di":
            value = _truncated(value)
        return format(value, layout + {"s": "", "r": "", "d": ".0f", "i": ".0f"}.get(kind, kind))

    return _PERCENT_FIELD.sub(fill, template)


def as_template(text: str, shown: Sequence[Tensor]) -> tuple[str, list[Tensor]]:
    """Text with blanks as a template for `str.format`, and the values for its fields."""
    tensors = [shown[int(number)] for number, _ in _BLANK.findall(text) if int(number) < len(shown)]
    escaped = text.replace("{", "{{").replace("}", "}}")
    template = _BLANK.sub(lambda x: f"{{:{x[2]}}}" if int(x[1]) < len(shown) else x[0], escaped)
    return template, tensors


def arguments(*args: Value, **options: Value) -> tuple[Sequence[Value], dict[str, Value]]:
    """Those of a call, gathered."""
    return args, options


def print_when_run(given: Callable[[], tuple[Sequence[Value], dict[str, Value]]]) -> None:
    """`print`, which in a graph happens each time that it runs."""
    with leaving_blanks() as shown:
        args, options = given()
        args = list(map(printable, args))
    is_plain = options.get("file") is None and options.get("end") in (None, "\n")
    if current_frame().has_values or not (is_plain or shown):
        refuse_side_effect("prints to a file, or with another end of line")
        builtins.print(*args, **options)
    elif is_plain:
        separator = " " if options.get("sep") is None else options["sep"]
        template, tensors = as_template(separator.join(map(str, args)), shown)
        debug_print(template, *tensors)
    else:
        constant(shown[0], "a value that is printed to a file, or with another end of line,")
