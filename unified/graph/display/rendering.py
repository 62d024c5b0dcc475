"""Turning a drawing into a picture, with Graphviz's `dot` program."""

import os
from collections.abc import Sequence
from pathlib import Path

import graphviz

from unified.core.errors import ArgumentError, MissingProgramError
from unified.graph.display.drawing import to_dot
from unified.graph.ir import Graph

_FORMATS = ("svg", "png", "pdf", "dot")
_HOW_TO_GET_DOT = (
    "pictures need Graphviz's `dot` program on the PATH. Install it with `apt install graphviz`, "
    "`brew install graphviz`, `conda install graphviz` or `winget install graphviz`"
)


def _picture(source: str, kind: str) -> bytes:
    try:
        return bytes(graphviz.pipe("dot", kind, source.encode()))
    except graphviz.ExecutableNotFound:
        raise MissingProgramError(f"{_HOW_TO_GET_DOT}. A .dot file needs none") from None


def write_picture(source: str, path: str | os.PathLike[str]) -> None:
    """Write DOT text to a file, in the format that its suffix names."""
    if (kind := Path(path).suffix[1:].lower()) not in _FORMATS:
        raise ArgumentError(
            f"a picture's name ends in .{', .'.join(_FORMATS)}, but this is {os.fspath(path)!r}"
        )
    Path(path).write_bytes(source.encode() if kind == "dot" else _picture(source, kind))


def notebook_bundle(graph: Graph, names: Sequence[str]) -> dict[str, str]:
    """What a notebook shows of a graph: its picture, or its listing if there can be none."""
    try:
        return {"image/svg+xml": _picture(to_dot(graph, names), "svg").decode()}
    except MissingProgramError:
        return {"text/plain": f"{graph}\n({_HOW_TO_GET_DOT})"}
