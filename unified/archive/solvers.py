"""The attributes of `Solver`: the name of the method, the user's function, and what was derived.

A solver runs differently for each derivative that is taken of it, so no one graph of it would do.
Loading traces the method again, and takes it through the same rules.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from unified.archive.document import Json
from unified.archive.limits import DEEPEST_SOLVER
from unified.archive.values import write_size
from unified.core import tree
from unified.core.attributes import expect, expect_type, one_of, or_none
from unified.core.context import Failure
from unified.core.dims import Bindings, Dim, evaluate
from unified.core.errors import FileFormatError
from unified.core.opdef import OPS, Attrs
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.gradients.masks import Masked
from unified.gradients.registry import GradientRegistry
from unified.gradients.reverse_rules import Op
from unified.graph.capture import trace
from unified.graph.ir import Graph
from unified.graph.passes.specialise import specialise
from unified.ops.batching.context import Lanes
from unified.solvers import solver_op
from unified.solvers.integrate import ode, passes
from unified.solvers.iterative import api as iterative
from unified.solvers.optimize import brent, newton, roots, secant
from unified.solvers.problem import Algorithm, AlgorithmKey, Equation
from unified.solvers.quadrature import adaptive
from unified.solvers.solver_op import DerivativeKey, MappedKey, Method, SizedKey

_ALGORITHMS: dict[str, Algorithm] = {
    "dormand_prince": ode.integrate,
    "explore": passes.explore,
    "retrace": passes.retrace,
    "newton": newton.newton,
    "brent": brent.brent,
    "implicit": roots.implicit,
    "secant": secant.secant,
    "implicit_elementwise": secant.implicit_elementwise,
    "gauss_kronrod": adaptive.gauss_kronrod,
    "krylov": iterative.search,
    "krylov_implicit": iterative.implicit,
}
_NAMES = {algorithm: name for name, algorithm in _ALGORITHMS.items()}
_TOO_DEEP = f"it has been differentiated or mapped more than {DEEPEST_SOLVER} times"


def write(
    attrs: Attrs, operands: Sequence[TensorSpec], write_graph: Callable[[Graph], Json]
) -> Json:
    """The attributes as JSON. A method's key says how it was made."""
    method: Method = attrs["method"]
    steps = []
    bindings: list[Bindings] = []  # What has been put in the place of unknown sizes, in turn.
    while isinstance(key := method.key, SizedKey | MappedKey | DerivativeKey):
        if isinstance(key, SizedKey):
            bindings.insert(0, dict(key.bindings))
        else:
            steps.append(
                _map_step(key, bindings) if isinstance(key, MappedKey) else _derive_step(key)
            )
        method = key.of
    expect(len(steps) <= DEEPEST_SOLVER, _TOO_DEEP)
    if not isinstance(key, AlgorithmKey) or key.algorithm not in _NAMES:
        raise FileFormatError("its method has no name")

    def write_equation(equation: Equation) -> Json:
        specs = [value.spec for value in equation.graph.parameters]
        graph = trace(equation.evaluate, specs, method.name).graph
        return write_graph(functools.reduce(specialise, bindings, graph))

    return {
        "name": method.name,
        "method": _NAMES[key.algorithm],
        "settings": cast(Json, dict(key.settings)),  # These algorithms have only integer ones.
        "function": write_equation(key.equation),
        **({"second": write_equation(key.second)} if key.second else {}),
        "steps": steps[::-1],
        "failure": attrs["failure"],
    }


def _map_step(key: MappedKey, bindings: Sequence[Bindings]) -> Json:
    lanes = tree.unflatten(key.structure, itertools.repeat(None))
    size = key.size
    for each in bindings:
        (size,) = evaluate([size], each)
    return ["map", write_size(size), [[x.batched, x.weak] for x in lanes]]


def _derive_step(key: DerivativeKey) -> Json:
    expect(
        key.registry is None or key.registry is GradientRegistry.default(),
        "it was differentiated with a registry of your own, whose rules are code",
    )
    # For each seed: 0 if there is none, 1 for a value, and 2 for a value and its mask.
    seeds = [len(tree.leaves(x)) for x in tree.unflatten(key.structure, itertools.repeat(0))[1]]
    return ["forward" if key.registry is None else "reverse", list(key.needs), seeds]


def read(
    data: Mapping[str, Any], operands: Sequence[TensorSpec], read_graph: Callable[[object], Graph]
) -> Attrs:
    """The inverse of `write`."""

    def read_equation(name: str) -> Equation:
        graph = read_graph(data[name])
        expect(len(graph.outputs) == 1, "its function should have one result")
        return Equation(graph)

    equation, algorithm = read_equation("function"), _ALGORITHMS[data["method"]]
    second = read_equation("second") if "second" in data else None
    settings = tuple(
        (name, expect_type(x, int)) for name, x in expect_type(data["settings"], dict).items()
    )
    expect(len(expect_type(data["steps"], list)) <= DEEPEST_SOLVER, _TOO_DEEP)
    method = AlgorithmKey(algorithm, equation, settings, second).method(
        expect_type(data["name"], str)
    )
    failure = cast(Failure, or_none(one_of("nan", "raise"))(data.get("failure")))
    return _replay_steps(method, data["steps"], operands, failure)


def _replay_steps(
    base: Method, steps: Sequence[object], specs: Sequence[TensorSpec], failure: Failure
) -> Attrs:
    """The attributes of the op that these steps make of a method."""

    def inner(operands: Sequence[TensorSpec]) -> Method:
        if not steps[:-1]:
            return base
        method: Method = _replay_steps(base, steps[:-1], operands, failure)["method"]
        return method

    def mapped(size: object, flags: Sequence[tuple[object, object]], *tensors: Tensor) -> None:
        lanes = [
            Lanes(x, expect_type(batched, bool), expect_type(weak, bool))
            for x, (batched, weak) in zip(tensors, flags, strict=True)
        ]
        each = [
            TensorSpec(x.shape, x.value.dtype, weak=x.weak if x.batched else spec.weak)
            for x, spec in zip(lanes, specs, strict=True)
        ]
        solver_op.map_solver(
            OPS["Solver"], Dim.from_data(size), *lanes, method=inner(each), failure=failure
        )

    def derived(
        rule: Callable[..., object], needs: list[bool], counts: Sequence[int], *tensors: Tensor
    ) -> None:
        inputs, rest = tensors[: len(needs)], iter(tensors[len(needs) :])
        seeds = [Masked(*itertools.islice(rest, count)) if count else None for count in counts]
        attrs = {"method": inner(specs[: len(needs)]), "failure": failure}
        rule(Op(OPS["Solver"], attrs, inputs, (), needs, (), GradientRegistry.default()), *seeds)

    record: Callable[..., object]
    match steps[-1:]:
        case []:
            record = functools.partial(solver_op.solve, base, failure=failure)
        case [["map", size, list(flags)]]:
            record = functools.partial(mapped, size, flags)
        case [["forward" | "reverse" as mode, list(needs), list(counts)]]:
            rule = (
                solver_op.push_forward_solver if mode == "forward" else solver_op.pull_back_solver
            )
            record = functools.partial(derived, rule, [expect_type(x, bool) for x in needs], counts)
        case _:
            raise FileFormatError(f"{steps[-1]!r:.60} is not something done to a solver")
    return trace(record, specs, base.name).graph.nodes[-1].attrs
