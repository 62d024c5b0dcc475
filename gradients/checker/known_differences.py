"""Noticing that a run meets one of the differences from NumPy that the manual lists."""

import sys
from collections.abc import Container, Sequence
from types import FrameType

import numpy as np
from attrs import frozen

from unified.core.context import AbstractOperation
from unified.core.handles import Array, ArrayHandle, Handle
from unified.core.opdef import Attrs, OpDef
from unified.core.origin import is_plumbing
from unified.core.wrapping import InspectingContext

_WITH_SPECIAL_VALUES = {"FloorDiv": "//", "Pow": "**"}
_WITH_COMPLEX_SPECIAL_VALUES = ("Expm1", "Tanh", "Sign")
# NumPy's `pinv` drops singular values below this share of the largest.
_NUMPY_CUTOFF = 1e-15


def _is_inside(names: Container[str]) -> bool:
    """Whether the user has called one of these functions, which are made of ordinary ops."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_plumbing(frame):
        if frame.f_code.co_name in names:
            return True
        frame = frame.f_back
    return False


def _has_ties(x: Array) -> bool:
    ordered = np.sort(x)
    return bool((ordered[..., 1:] == ordered[..., :-1]).any() or np.isnan(x).any())


def _has_extreme_squares(x: Array) -> bool:
    if x.dtype.kind not in "fc":
        return False
    squares = np.square(np.abs(x[np.isfinite(x) & (x != 0)]))
    return bool(np.isinf(squares.sum()) or (squares < np.finfo(x.dtype).tiny).any())


def _is_nearly_singular(x: Array) -> bool:
    if not (x.size and np.isfinite(x).all()):
        return False
    values = np.linalg.svd(x, compute_uv=False)
    cutoff = max(_NUMPY_CUTOFF, max(x.shape[-2:]) * float(np.finfo(x.dtype).eps))
    return bool((values[..., -1] <= 2 * cutoff * values[..., 0]).any())


def _known_difference(name: str, operands: Sequence[Array], result: Array) -> str | None:
    x = operands[0]
    is_complex, is_finite = x.dtype.kind == "c", all(np.isfinite(y).all() for y in operands)
    if name in _WITH_SPECIAL_VALUES and any(np.isinf(y).any() for y in operands):
        return f"{_WITH_SPECIAL_VALUES[name]} of an infinity"
    if name in _WITH_COMPLEX_SPECIAL_VALUES and is_complex and not is_finite:
        return f"{name.lower()} of a complex infinity or NaN"
    if name == "ArgSort" and _has_ties(x):
        return "argsort with ties"
    if name == "Eig" or (name in ("Eigh", "Svd") and is_complex):
        return f"the complex results of {name.lower()}"
    if name == "Pinv" and _is_nearly_singular(x):
        return "pinv or lstsq of a matrix without full rank"
    if name == "Sum" and not result.all() and _is_inside({"_mean_square"}):
        return "std or var of constant data"
    if (name == "Norm" or _is_inside({"std"})) and _has_extreme_squares(x):
        return "std or a norm whose squares overflow or underflow"
    return None


@frozen(eq=False)
class _NoticingOperation(AbstractOperation):
    outer: AbstractOperation
    op: OpDef
    found: list[str]

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        results = self.outer.execute(*handles)
        if handles and results and all(isinstance(x, ArrayHandle) for x in (*handles, results[0])):
            operands = [x.numpy() for x in handles]
            if known := _known_difference(self.op.name, operands, results[0].numpy()):
                self.found.append(known)
        return results


class NoticingContext(InspectingContext):
    """Lists in `found` the known differences that apply to the values which its ops see."""

    def __init__(self, found: list[str]) -> None:
        super().__init__()
        self._found = found

    def in_subgraphs(self) -> type[InspectingContext]:
        """There are no values to look at there."""
        return InspectingContext

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """The op, which looks at its operands."""
        return _NoticingOperation(self.outer_operation(op, attrs), op, self._found)
