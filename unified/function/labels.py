"""Carrying pandas' labels and missing values through a trace, which serves calls with any."""

import functools
from collections.abc import Mapping

from attrs import field, mutable

from unified.core import tree
from unified.core.handles import Handle
from unified.core.marks import is_internal, put_mark
from unified.core.tensor import Tensor
from unified.core.tensor.inputs import to_array
from unified.core.tensor.labels import (
    Checks,
    Fact,
    Labelled,
    Pending,
    changed,
    labels_of,
    merged,
)
from unified.core.tensor.tables import is_table


@mutable(eq=False)
class TracedLabels:
    """What a trace does with labels: the checks on its arguments, and the marks of its result."""

    checks: Checks = field(factory=Checks)
    #: By position among the leaves of the result.
    results: dict[int, Labelled] = field(factory=dict)

    def __bool__(self) -> bool:
        return bool(self.checks.waiting or self.results)

    def mark_parameter(self, handle: Handle, position: int, labelled: tuple[bool, ...]) -> None:
        """Give a parameter the labels of whatever is passed for it, on the axes that have some."""
        pending = functools.partial(Pending, self.checks, position)
        axes = tuple(pending(axis) if has else None for axis, has in enumerate(labelled))
        put_mark(handle, Labelled(axes, (pending(None),)))

    def note_result(self, result: object) -> None:
        """Keep the marks of what the function has returned."""
        for position, leaf in enumerate(tree.leaves(result)):
            if isinstance(leaf, Tensor) and (mark := labels_of(leaf._handle)):
                self.results[position] = mark
            elif is_table(leaf):
                self.results[position] = Labelled.of(leaf, to_array(leaf, copy=None))

    def check(self, given: Mapping[int, Labelled]) -> None:
        """Warn as the Python function would have, for arguments with these marks."""
        for check, facts, origin in () if is_internal.get() else self.checks.waiting.values():
            check([each for fact in facts for each in self._known(fact, given)], origin)

    def mark_result(self, result: object, given: Mapping[int, Labelled]) -> None:
        """Mark what a call gives, for arguments with these marks."""
        leaves = tree.leaves(result)
        for position, mark in self.results.items():
            axes = tuple(self._known(labels, given)[0] for labels in mark.axes)
            missing = merged(each for mask in mark.missing for each in self._known(mask, given))
            put_mark(leaves[position]._handle, Labelled(axes, missing))

    def _known(self, fact: Fact, given: Mapping[int, Labelled]) -> list[Fact]:
        """What a fact is in one call: one set of labels, or any number of masks."""
        if not isinstance(fact, Pending) or fact.checks is not self.checks:
            return [fact]
        mark = given[fact.position]
        found = mark.missing if fact.axis is None else [mark.axes[fact.axis]]
        return [functools.reduce(changed, fact.steps, each) for each in found]
