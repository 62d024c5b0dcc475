"""Which of the arrays that pass through a graph are the same as each other, or as older ones.

They pass by value, so each comes out with memory of its own. A traced flag then says whether it is
really another array, as after `u, w = w, u`, and writes to either go to both if so. Where nothing
reads the other again, those writes are dead code.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from unified.core import tree
from unified.core.context import current_frame
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor
from unified.core.tensor.views import View, overlap
from unified.frontend.values.arrays import link, partners
from unified.frontend.values.windows import Path

#: The position of an array, and that of an earlier one or else an older root.
Pair: TypeAlias = tuple[int, int | tree.Identity]
#: For each pair that may share memory, a flag that says whether the two are the same array. None
#: if they may overlap in some other way.
Sharing: TypeAlias = Mapping[Pair, Tensor | None]
#: The same without the flags: whether each pair has one.
Pairs: TypeAlias = Mapping[Pair, bool]


def _may_overlap(one: Path, other: Path) -> bool:
    scope = current_frame().scope
    views = [View(*path, scope) if path[1] else None for path in (one, other)]
    return overlap(one[0], views[0], other[0], views[1])


def sharing_of(arrays: Sequence[Path | None], *, in_region: bool = True) -> Sharing:
    """How these arrays share memory. Unless `in_region`, they all count as older ones."""
    scope, found = current_frame().scope, dict[Pair, Tensor | None]()
    earlier: dict[int, list[tuple[int, Path]]] = {}
    for position, path in enumerate(arrays):
        if path is None:
            continue
        root, steps = path
        for other, flag in [
            (root, as_tensor(np.True_)),
            *((x, y.is_same) for x, y in partners(root)),
        ]:
            if not (in_region and scope.owns(other)):
                found[position, tree.Identity(other)] = None if steps else flag
            for before, its_path in earlier.get(id(other), ()):
                if other is root and [*steps] == [*its_path[1]]:
                    found[position, before] = flag
                elif other is not root or _may_overlap(path, its_path):
                    found[position, before] = None if steps or its_path[1] else flag
        earlier.setdefault(id(root), []).append((position, path))
    return found


def pairs_in(*sharings: Sharing, so_far: Pairs | None = None) -> Pairs:
    """The pairs of all of these."""
    pairs = dict(so_far or {})
    for sharing in sharings:
        pairs |= {
            pair: pairs.get(pair, True) and flag is not None for pair, flag in sharing.items()
        }
    return pairs


def flags_of(sharing: Sharing, pairs: Pairs) -> list[Tensor]:
    """A flag for each pair that has one."""
    flags = (sharing.get(pair) for pair, has_flag in pairs.items() if has_flag)
    return [as_tensor(np.False_) if flag is None else flag for flag in flags]


def link_all(
    arrays: Sequence[Tensor], pairs: Pairs, flags: Iterator[Tensor], only: Sharing | None = None
) -> None:
    """Link the arrays that have come out of a graph; if it is sure to have run, `only` some."""
    for pair, has_flag in pairs.items():
        flag, (position, other) = next(flags) if has_flag else None, pair
        if only is None or pair in only:
            link(arrays[position], arrays[other] if isinstance(other, int) else other.value, flag)
