"""The writes of a traced function to NumPy arguments: passed back if it is converted, else lost."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from unified.core.errors import ArgumentError
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.warnings import LostWriteWarning, warn
from unified.function.call import Call, Parameter
from unified.function.signature import Parameters
from unified.state.carrying import STATE


def arrays_written(call: Call, written: Iterable[int]) -> dict[int, Array]:
    """By position among the graph's parameters, the NumPy arguments that it writes to."""
    pairs = zip(call.leaves, call.roles, strict=True)
    given = enumerate(leaf for leaf, role in pairs if isinstance(role, Parameter))
    arrays = {position: leaf for position, leaf in given if isinstance(leaf, np.ndarray)}
    targets = {position: arrays[position] for position in written if position in arrays}
    for position, target in targets.items():
        if not target.flags.writeable:
            raise ArgumentError("this function writes to an argument that is a read-only array")
        if any(i != position and np.shares_memory(target, x) for i, x in arrays.items()):
            raise ArgumentError(
                "this function writes to an array that overlaps another of its arguments, and was "
                "traced for separate ones; pass the whole array and slice it inside, or pass a copy"
            )
    return targets


def write_to_arrays(arrays: Mapping[int, Array], tensors: Sequence[Tensor]) -> None:
    """Give these arguments the last values of the tensors that stood for them."""
    for position, array in arrays.items():
        array[...] = np.asarray(tensors[position])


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
                "Use un.convert, pass a tensor, or return the new value and write to a .copy()",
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
