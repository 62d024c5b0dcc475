"""The kinds of rule for ops that read or write a part of an array.

They cost the size of that part. So masks go through the same ops as values do, as booleans, and
the gradient of a read is added into the array's gradient where that lies.
"""

from attrs import evolve

from unified.gradients.masks import Masked, as_mask
from unified.gradients.reverse_rules import Derivatives, Op, Rule


class IndexingRule(Rule):
    """A rule that only moves and adds the cotangent's elements, and takes booleans too."""

    def pull_back(self, op: Op, cotangents: Derivatives) -> Derivatives:
        """The gradients with their masks."""
        (g,) = cotangents
        assert g is not None
        gradients = self(op, g.value)
        if any(op.needs_mask) and (g.live is not None or not op.attrs.get("accumulate")):
            masks = self(evolve(op, needs=op.needs_mask), as_mask(g))
        else:
            masks = [None] * len(gradients)
        return [None if x is None else Masked(x, m) for x, m in zip(gradients, masks, strict=True)]


class ReadingRule(IndexingRule):
    """The rule of a read. After the cotangent, its function takes a total to add to."""

    accumulates = True

    def pull_back(self, op: Op, cotangents: Derivatives) -> Derivatives:
        """The gradient of what was read from, added to its total."""
        (g,), total = cotangents, op.totals[0] if op.totals else None
        if total is None:
            return super().pull_back(op, cotangents)
        assert g is not None
        value, live = self.function(op, g.value, total.value)[0], None
        if op.needs_mask[0]:
            live = self.function(op, as_mask(g), total.live)[0]
        return [Masked(value, live), *op.totals[1:]]
