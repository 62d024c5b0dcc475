"""What compiling gives: machine code, and all else that it takes to load and call that."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from unified.core.handles import Array
from unified.graph.ir import Node

#: A call back into Python runs a node's kernel, or reads a profile's clock. None looks for Ctrl-C.
Callback: TypeAlias = Node | Callable[[], None] | None


class Binary(NamedTuple):
    """A compiled graph. It has no address in it, so another process can load it too."""

    #: One or two object files.
    code: Sequence[bytes]
    #: The C functions of other libraries that it calls, by their names in `externals`.
    externals: Sequence[str]
    #: The arrays that `%constants` points to.
    constants: Sequence[Array]
    #: By the number that `%callback` is called with: its purpose, and how many addresses it takes.
    callbacks: Sequence[tuple[Callback, int]]
    #: As in the `Plan`.
    recycled_outputs: Sequence[int]
    new_outputs: Sequence[int]
    scratch_bytes: int
    is_threaded: bool
    host_ops: Sequence[str]
    #: Whether a call releases the interpreter lock.
    is_long: bool
    #: Whether it was compiled without guards, and so may raise `GuardsNeededError`.
    is_optimistic: bool = False
