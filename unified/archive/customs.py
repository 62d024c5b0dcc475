"""The attribute of `CustomGradient`: its backward function, as one graph.

That graph goes from the residuals, the outputs and their cotangents to the gradients that exist.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from unified.archive.document import Json, JsonObject
from unified.core import tree
from unified.core.attributes import expect, expect_type
from unified.core.errors import GradientError
from unified.core.opdef import Attrs
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.gradients.transforms.custom_op import Custom, Gradients
from unified.graph.capture import trace
from unified.graph.ir import Graph
from unified.graph.replay import call_graph
from unified.ops.control.definitions import check_specs, specs_of


def write(
    attrs: Attrs, operands: Sequence[TensorSpec], write_graph: Callable[[Graph], Json]
) -> Json:
    """The attributes as JSON."""
    custom: Custom = attrs["custom"]
    data: JsonObject = {
        name: getattr(custom, name) for name in ("name", "outputs", "inputs", "closed_over")
    }
    try:
        traced = trace(custom.flat_backward, custom.backward_specs(operands), custom.name)
    except Exception as error:
        # As in the function that is saved, this matters only if a gradient is asked for.
        return data | {"failure": str(error.args[0] if error.args else repr(error))}
    expect(not traced.captured, f"the backward function of {custom.name} reads an outer tensor")
    present = [g is not None for g in tree.unflatten(traced.structure, traced.graph.outputs)]
    return data | {"backward": write_graph(traced.graph), "present": present}


def read(
    data: Mapping[str, Any], operands: Sequence[TensorSpec], read_graph: Callable[[object], Graph]
) -> Attrs:
    """The inverse of `write`."""
    name = expect_type(data["name"], str)
    outputs, inputs, closed_over = counts = [
        expect_type(data[key], int) for key in ("outputs", "inputs", "closed_over")
    ]
    expect(min(counts) >= 0 and sum(counts) <= len(operands), "it has too few operands")
    if "failure" in data:
        failure = expect_type(data["failure"], str)

        def fail(*_: object) -> NoReturn:
            raise GradientError(f"the backward function of {name} could not be traced: {failure}")

        return {"custom": Custom(name, outputs, inputs, closed_over, fail)}
    graph, present = read_graph(data["backward"]), [expect_type(x, bool) for x in data["present"]]

    def backward(*given: Sequence[Tensor]) -> Gradients:
        found = iter(call_graph(graph, *(x for part in given for x in part)))
        return [next(found) if exists else None for exists in present]

    custom = Custom(name, outputs, inputs, closed_over, backward)
    differentiated = [x for x, has in zip(custom.split(operands)[0], present, strict=True) if has]
    check_specs(custom.backward_specs(operands), specs_of(graph.parameters), name)
    check_specs(specs_of(graph.outputs), differentiated, name)
    return {"custom": custom}
