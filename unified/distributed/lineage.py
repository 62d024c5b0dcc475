"""How much Dask's scheduler remembers of a value, and when to make it forget.

To compute a lost value again, the scheduler keeps every task that led to it, with the arrays that
were sent along. In a training run that is every step so far. So once those outweigh the value, a
task that simply holds the value takes their place. It can be run again too, unlike scattered data.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from attrs import mutable

#: About what the scheduler keeps for one task.
_TASK_BYTES = 16 << 10
#: Forgetting costs about as much as three tasks, so it waits for 128 small ones.
_LEAST_BYTES = 128 * _TASK_BYTES

#: The size in bytes of each thing that the scheduler keeps for a task, by a token for it.
History: TypeAlias = Mapping[object, int]


@mutable(eq=False)
class Task:
    """The outputs of one op on the cluster. All the handles to them share this."""

    future: Any
    #: The worker that it has to run on, if any.
    worker: str | int | None
    output_bytes: int
    history: History
    #: The arrays that were sent with it. Only the first use counts them, as a data set that serves
    #: every step is kept once.
    sent_bytes: int
    is_used: bool = False

    def is_worth_forgetting(self) -> bool:
        """Whether, before this use, the value should take the place of its history."""
        most = max(_LEAST_BYTES, 2 * self.output_bytes)
        # A constant just below the limit would put the result of each of its uses over it.
        return sum(self.history.values()) >= (most // 2 if self.is_used else most)

    def replace(self, future: Any) -> None:
        """From now on, use a task that was sent the outputs."""
        self.future, self.history, self.sent_bytes = future, {}, 0


def history_after(operands: Sequence[Task]) -> History:
    """Note a use of these tasks, and give the history of the task that uses them."""
    history = {object(): _TASK_BYTES + sum(x.sent_bytes for x in operands if not x.is_used)}
    for task in operands:
        history.update(task.history)
        task.is_used = True
    return history
