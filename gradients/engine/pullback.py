"""Reverse mode on flat lists of tensors: the one mechanism under `grad`, `vjp` and subgraphs."""

from collections.abc import Callable, Sequence

from unified.core.handles import Handle, Token
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import boxes
from unified.gradients.reverse_rules import Derivatives, RuleTable
from unified.gradients.tape import Tape


class Pullback:
    """Runs `function(*inputs)` under a tape. Calling it then maps cotangents to gradients.

    `function` gets new boxes, and gives a sequence of tensors. Only the inputs in `needs` are
    differentiated.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Tensor]],
        inputs: Sequence[Tensor],
        needs: Sequence[bool] | None = None,
        *,
        registry: RuleTable | None = None,
        persistent: bool = False,
    ) -> None:
        fresh = boxes([tensor.handle for tensor in inputs])
        self._sources: list[list[Token]] = []
        self._tape = Tape(persistent)
        if registry is not None:
            self._tape._registry = registry
        with self._tape:
            for i, tensor in enumerate(fresh):
                wanted = needs is None or needs[i]
                self._sources.append([self._tape._watch(tensor)] if wanted else [])
            self._targets: list[Handle] = [tensor.handle for tensor in function(*fresh)]

    @property
    def outputs(self) -> list[Tensor]:
        """What the function gave, in new boxes."""
        return boxes(self._targets)

    @property
    def is_collective(self) -> bool:
        """Whether the outputs depend on other components of a parallel context."""
        from unified.distributed.collectives import is_collective

        return any(is_collective(op.definition, op.attrs) for op, *_ in self._tape._state.records)

    def __call__(
        self, cotangents: Derivatives, needs_mask: Sequence[bool] = (), totals: Derivatives = ()
    ) -> Derivatives:
        """A gradient or None for each input, added to its total if it has one.

        Those in `needs_mask` keep their masks.
        """
        masked = [
            token
            for tokens, wanted in zip(self._sources, needs_mask, strict=False)
            if wanted
            for token in tokens
        ]
        return self._tape._pull_back(self._targets, cotangents, self._sources, masked, totals)
