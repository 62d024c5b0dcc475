"""Warning of the writes to its arguments that a traced function does not pass back."""

from collections.abc import Iterable

from unified.core.tensor import Tensor
from unified.core.warnings import LostWriteWarning, warn
from unified.function.call import Call, Parameter
from unified.function.signature import Parameters
from unified.state.carrying import STATE


def warn_of_lost_writes(
    name: str,
    parameters: Parameters,
    call: Call,
    written: Iterable[int],
    lost_updates: Iterable[int],
    changed_arguments: Iterable[int | str],
) -> None:
    """The first two are positions among the graph's parameters, and the last among arguments."""

    def warn_of(path: str, problem: str) -> None:
        if not path.startswith(STATE):  # What becomes of that is written back another way.
            warn(f"{name} {problem.replace('{}', path)}", LostWriteWarning)

    def path_of(position: int) -> str:
        pairs = zip(parameters.paths(call), call.roles, strict=True)
        return [path for path, role in pairs if isinstance(role, Parameter)][position]

    count = len(call.inputs)
    for position in written:
        if position < count and not isinstance(call.inputs[position], Tensor):
            warn_of(
                path_of(position),
                "writes to its argument {}, but un.function does not write back to a NumPy array. "
                "Pass a tensor, or return the new value and write to a .copy()",
            )
    for position in lost_updates:
        if position >= count or isinstance(call.inputs[position], Tensor):
            warn_of(
                path_of(position) if position < count else "a tensor from outside",
                "updates {}, which is a scalar. As in Python that only rebinds a name, and nothing "
                "uses the result. Return it, or make the scalar an array with un.array",
            )
    for place in changed_arguments:
        warn_of(
            parameters.label(place),
            "changes what its argument {} holds, but un.function does not write back to a list, a "
            "dict or a record. Return a new one, or write into its tensors: x[...] = value",
        )
