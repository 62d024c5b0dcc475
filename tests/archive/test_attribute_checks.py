"""An op's definition says which of its uses a file may hold."""

import numpy as np
import pytest

from unified.core.attributes import Attribute, check_axis, check_flag
from unified.core.errors import FileFormatError
from unified.core.opdef import OPS, OpDef
from unified.core.process.lazy import load_everything
from unified.core.spec import TensorSpec

FLOATS, INTEGERS = [TensorSpec((3,), float)], [TensorSpec((3,), int)]
ATTRIBUTES = {"axis": Attribute(check_axis), "flip": Attribute(check_flag, default=False)}


def op_with(attributes=ATTRIBUTES, **traits):
    return OpDef("Example", lambda x, **_: x, lambda x, **_: x, attributes=attributes, **traits)


def test_attributes_are_completed_and_made_plain():
    plain = op_with().check_for_file(FLOATS, {"axis": np.int32(0)})
    assert plain == {"axis": 0, "flip": False}
    assert type(plain["axis"]) is int


def test_checks_run_only_for_files():
    op = op_with(accepts=lambda x, **_: x.dtype.kind == "f")
    assert op.output_specs(INTEGERS, op.bind({"axis": 99})) == tuple(INTEGERS)
    with pytest.raises(FileFormatError, match="its attribute 'axis': 99 is not from -64 to 63"):
        op.check_for_file(FLOATS, {"axis": 99})
    with pytest.raises(FileFormatError, match="it cannot take the operands"):
        op.check_for_file(INTEGERS, {"axis": 0})


def test_an_attribute_without_a_check_has_no_form_in_a_file():
    with pytest.raises(FileFormatError, match="its attribute 'axis' has no form in a file"):
        op_with({"axis": Attribute()}).check_for_file(FLOATS, {"axis": 0})


def test_only_ops_that_hold_python_objects_lack_checks():
    load_everything()
    unchecked = {
        name
        for name, op in OPS.items()
        if any(attribute.check is None for attribute in (op.attributes or {}).values())
    }
    assert unchecked - {"Solver", "DeferredSolver"} == {
        "Call",
        "CustomGradient",
        "Enqueue",
        "Dequeue",
        "CloseQueue",
    }
