"""Choosing few passes of a derivative from which all the entries of its pattern can be read.

Columns that share no row get one *colour*, and one forward pass gives their sum. The same goes for
rows and reverse passes. A few long rows would need a colour for each column, so they are set apart.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unified.core.handles import Array
from unified.ops.sparse.pattern import Pattern

#: The colour of a column or a row that no pass needs.
UNCOLOURED = -1


def colour_columns(pattern: Pattern) -> Array:
    """For each column in turn, the first colour that none of its rows has yet."""
    by_column = pattern.transposed.merging.pattern
    rows, taken = by_column.columns.tolist(), [0] * pattern.shape[0]  # A bit for each colour.
    colours = []
    for start, stop in itertools.pairwise(by_column.row_starts.tolist()):
        forbidden = 0
        for row in rows[start:stop]:
            forbidden |= taken[row]
        bit = ~forbidden & (forbidden + 1)
        for row in rows[start:stop]:
            taken[row] |= bit
        colours.append(bit.bit_length() - 1 if start < stop else UNCOLOURED)
    return np.array(colours, np.int64)


class Passes(NamedTuple):
    """The passes for a pattern, and where each entry is among their results."""

    #: For each forward pass, a row that is true at the columns which it moves.
    forward: Array
    #: The same for reverse passes and rows.
    reverse: Array
    #: Its position in all the results, forward ones first, laid end to end.
    positions: Array


def _seeds(colours: Array) -> Array:
    seeds: Array = colours == np.arange(colours.max(initial=UNCOLOURED) + 1)[:, None]
    return seeds


def _longest(lines: Array) -> int:
    return int(np.bincount(lines).max(initial=0))


def _choices_of_long_rows(pattern: Pattern) -> Iterator[Array]:
    """None of the rows, and then those over each of a falling series of lengths."""
    lengths = np.diff(pattern.row_starts)
    for power in range(int(lengths.max(initial=0)).bit_length(), -1, -1):
        yield lengths >= 2**power


def _split(pattern: Pattern, is_reverse: Array) -> Passes:
    """Reverse passes for the rows of these entries, and forward ones for the rest."""
    of_columns = colour_columns(pattern.taken(~is_reverse))
    of_rows = colour_columns(pattern.taken(is_reverse).transposed)
    (height, width), rows, columns = pattern.shape, pattern.rows, pattern.columns
    forward = _seeds(of_columns)
    in_reverse = len(forward) * height + of_rows[rows] * width + columns
    positions = np.where(is_reverse, in_reverse, of_columns[columns] * height + rows)
    return Passes(forward, _seeds(of_rows), positions)


def one_way(pattern: Pattern, *, reverse: bool) -> Passes:
    """Passes in one mode."""
    return _split(pattern, np.full(len(pattern), reverse))


def both_ways(pattern: Pattern) -> Passes:
    """Reverse passes for the long rows, where that saves any. Such a pass counts for two."""

    def least_cost(is_reverse: Array) -> int:
        return _longest(pattern.rows[~is_reverse]) + 2 * _longest(pattern.columns[is_reverse])

    choices = (is_long[pattern.rows] for is_long in _choices_of_long_rows(pattern))
    return _split(pattern, min(choices, key=least_cost))


def symmetric(pattern: Pattern) -> Passes:
    """Forward passes for a symmetric matrix, whose long rows are read from its long columns."""
    rows, columns, size = pattern.rows, pattern.columns, pattern.shape[0]

    def least_cost(is_long: Array) -> int:
        return _longest(rows[is_long[columns]]) + _longest(rows[~is_long[rows] & ~is_long[columns]])

    is_long = min(_choices_of_long_rows(pattern), key=least_cost)
    of_long = colour_columns(pattern.taken(is_long[columns]))
    of_short = colour_columns(pattern.taken(~is_long[rows] & ~is_long[columns]))
    colours = np.where(
        of_short == UNCOLOURED, of_long, of_short + of_long.max(initial=UNCOLOURED) + 1
    )
    is_mirrored = is_long[rows] & ~is_long[columns]
    positions = np.where(
        is_mirrored, colours[rows] * size + columns, colours[columns] * size + rows
    )
    return Passes(_seeds(colours), np.zeros((0, size), bool), positions)
