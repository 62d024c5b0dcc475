"""What travels to a worker, and what runs there."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle
from attrs import asdict

from unified.core.errors import UnifiedError
from unified.core.kernels import explained, run_kernel
from unified.core.opdef import Attrs, OpDef, adopt, find_op
from unified.core.origin import Origin, attributed_to
from unified.core.process.caches import cached_property
from unified.graph.derived import retraced
from unified.graph.executable import Executable
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph
from unified.graph.passes.simplify import remove_transparent_ops


def _users_op(fields: dict[str, Any]) -> OpDef:
    return adopt(OpDef(**fields))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends built-in ops by name, and leaves behind what only derivatives need."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, OpDef):
            fields = asdict(value, recurse=False)
            return (_users_op, (fields,)) if value.is_users else (find_op, (value.name,))
        if isinstance(value, Graph):
            plain = remove_transparent_ops(value)
            return Graph, (plain.name, plain.parameters, plain.nodes, plain.outputs)
        return super().reducer_override(value)


def _pickled(value: object) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class Kernel:
    """An op with its attributes."""

    def __init__(self, op: OpDef, attrs: Attrs) -> None:
        self._data = _pickled((op, attrs))

    def run(self, operands: Sequence[Any]) -> Sequence[Any]:
        """Its outputs."""
        op, settings = pickle.loads(self._data)
        try:
            return run_kernel(op, settings, operands)
        except (UnifiedError, OverflowError) as error:
            raise explained(op, error) from None


class Program:
    """A graph function, which each worker that has it compiles once."""

    def __init__(self, function: GraphFunction) -> None:
        self._data = _pickled((function.graph, function.implementation))

    def __getstate__(self) -> dict[str, bytes]:
        return {"_data": self._data}

    @cached_property
    def _executable(self) -> Executable:
        graph, implementation = pickle.loads(self._data)
        return retraced(graph, implementation)._executable

    def run(self, operands: Sequence[Any]) -> Sequence[Any]:
        """Its outputs."""
        return self._executable.run(*operands)


def itself(program: Program) -> Program:
    """The task whose result keeps a program on the cluster."""
    return program


def run(work: Kernel | Program, places: Sequence[int], origin: Origin | None, *sources: Any) -> Any:
    """One task. Each operand is at a place in the outputs of an earlier one."""
    with attributed_to(origin):
        return tuple(work.run([outputs[i] for outputs, i in zip(sources, places, strict=True)]))


def workers_awaited(key: object, dask_scheduler: Any) -> list[str]:
    """On the scheduler: the absent workers that keep a task from running."""
    if not dask_scheduler.workers:
        return ["any"]
    absent: list[str] = []
    seen, pending = set(), [dask_scheduler.tasks.get(key)]
    while pending:
        if (task := pending.pop()) is not None and task not in seen:
            seen.add(task)
            pending += task.waiting_on or ()
            absent += map(str, task.worker_restrictions or ()) if task.state == "no-worker" else ()
    return absent
