"""What the checker tells the user."""

import html
import math
import textwrap
from dataclasses import dataclass, replace
from typing import Literal

from unified.core.origin import Origin

Status = Literal["pass", "fail", "inconclusive"]

_COLOURS = {"pass": "#1a7f37", "fail": "#cf222e", "inconclusive": "#9a6700"}
_LABEL_WIDTH = 11


@dataclass(frozen=True)
class Mismatch:
    """A derivative that finite differences contradict."""

    __module__ = "unified.types"

    argument: str
    #: Its index, or None if none could be singled out; the values are then along a direction.
    element: tuple[int, ...] | None
    #: The element's own value.
    at: float
    analytic: float
    numerical: float
    #: The estimated error of `numerical`.
    error: float
    #: Whether the values are those of a randomly weighted sum of the outputs, not the plain sum.
    weighted: bool

    def _rows(self) -> list[tuple[str, str]]:
        if self.element is None:
            place = f"{self.argument}, along a random direction"
        else:
            place = (
                f"{self.argument}{f', element {list(self.element)}' if self.element else ''} = "
                f"{self.at:.9g}"
            )
        comparable = math.isfinite(self.analytic) and abs(self.numerical) > self.error
        ratio = (
            f"  ({self.analytic / self.numerical:.6g} times the numerical)" if comparable else ""
        )
        weighted = "  (outputs weighted at random)" if self.weighted else ""
        return [
            ("worst at", place),
            ("analytic", f"{self.analytic:.9g}{ratio}"),
            ("numerical", f"{self.numerical:.9g} +/- {self.error:.1g}{weighted}"),
        ]


@dataclass(frozen=True)
class Culprit:
    """The op or custom function whose derivative is wrong at the values that it saw."""

    __module__ = "unified.types"

    name: str
    origin: Origin | None
    mismatch: Mismatch | None
    #: What is wrong with it, in words.
    fault: str

    def _rows(self) -> list[tuple[str, str]]:
        line = [("called at", str(self.origin))] if self.origin else []
        return [
            ("culprit", f"{self.name}: {self.fault}"),
            *line,
            *(self.mismatch._rows() if self.mismatch else []),
        ]


@dataclass(frozen=True, repr=False)
class GradientReport:
    """The result of `un.check_gradients`. It is true only if `status` is "pass"."""

    __module__ = "unified"  # A pickle may be made of one before anything asks for this name.

    #: "pass", "fail" or "inconclusive".
    status: Status
    summary: str
    #: Kinks, domain edges, and whatever else qualifies the status.
    notes: tuple[str, ...] = ()
    mismatch: Mismatch | None = None
    culprit: Culprit | None = None
    #: How many times the function ran, not counting the search for a culprit.
    evaluations: int = 0

    def __bool__(self) -> bool:
        return self.status == "pass"

    def _with_notes(self, *notes: str) -> "GradientReport":
        return replace(self, notes=(*self.notes, *notes))

    def _sections(self) -> list[list[tuple[str, str]]]:
        parts = [part._rows() for part in (self.mismatch, self.culprit) if part]
        return [*parts, [("note", note) for note in self.notes]] if self.notes else parts

    def __repr__(self) -> str:
        blocks = [textwrap.fill(f"{self.status.upper()}: {self.summary}", 100)]
        for rows in self._sections():
            blocks.append("\n".join(f"  {label:<{_LABEL_WIDTH}}{text}" for label, text in rows))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        cell = 'style="text-align:left;padding:1px 12px 1px 0"'
        tables = [
            '<table style="margin:6px 0">'
            + "".join(
                f"<tr><th {cell}>{label}</th><td {cell}><code>{html.escape(text)}</code></td></tr>"
                for label, text in rows
            )
            + "</table>"
            for rows in self._sections()
        ]
        colour = _COLOURS[self.status]
        return (
            f'<div style="border-left:4px solid {colour};padding:2px 12px">'
            f'<b style="color:{colour}">{self.status.upper()}</b> '
            f"{html.escape(self.summary)}{''.join(tables)}</div>"
        )
