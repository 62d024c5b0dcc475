"""All that converted code calls. `source` writes calls of these names, as `__unified__.name`."""

import sys

from unified.frontend.control.branches import choose as choose
from unified.frontend.control.conditions import (
    any_flag as any_flag,
    known_truth as known_truth,
    negation as negation,
)
from unified.frontend.control.errors import (
    NOT_CAUGHT as NOT_CAUGHT,
    Catching as Catching,
    make_error as make_error,
)
from unified.frontend.control.messages import arguments as arguments, printable as printable
from unified.frontend.control.variables import (
    load as load,
    new_cells as new_cells,
    result as result,
    will_rebind as will_rebind,
)
from unified.frontend.python.attributes import (
    Attributes as Attributes,
    get_attribute as get_attribute,
)
from unified.frontend.python.builtin_functions import fold_comprehension as fold_comprehension
from unified.frontend.python.calls import (
    apply as apply,
    call as call,
    manager as manager,
    match_subject as match_subject,
    show as show,
)
from unified.frontend.python.items import Items as Items, get_item as get_item
from unified.frontend.python.iteration import (
    call_for_loop as call_for_loop,
    collect as collect,
    for_loop as for_loop,
    iterate as iterate,
    unpack as unpack,
    while_loop as while_loop,
)
from unified.frontend.python.operators import (
    and_ as and_,
    binary as binary,
    branch as branch,
    compare as compare,
    fetch as fetch,
    in_place as in_place,
    or_ as or_,
    truth as truth,
    unary as unary,
    update as update,
)
from unified.frontend.source.building import hooks_cell
from unified.frontend.values.known import hashable as hashable
from unified.frontend.values.session import new as new
from unified.frontend.values.slots import UNBOUND as UNBOUND

make_slice = slice

hooks_cell.cell_contents = sys.modules[__name__]
