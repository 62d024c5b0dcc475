"""What a record is, and the common kinds."""

from collections.abc import Callable

import attrs
import numpy as np

import unified as un

FLOATS = ("float32", "float64")
INTEGERS = ("int8", "int64", "uint16")
NUMBERS = (*FLOATS, *INTEGERS)
COMPLEX = ("complex64", "complex128")
POSITIVE = (0.2, 3)
EVERYTHING = (*NUMBERS, "bool")


@attrs.frozen
class Record:
    #: Applies the op to tensors.
    call: Callable
    #: Gives the same from NumPy arrays, independently.
    reference: Callable
    #: For each sample, the shape of each operand.
    shapes: list
    #: Calls that must raise: `(the built-in error, a function of no arguments)`.
    bad: list
    dtypes: tuple = EVERYTHING
    #: The range in which it is smooth; integers are drawn from its part that they can hold.
    domain: tuple = (-3, 3)
    #: Whether every mode gives the same bits.
    exact: bool = True
    #: Whether its derivatives are zero by definition, and not by calculus.
    cuts_derivatives: bool = False
    has_forward_form: bool = True
    #: If not `exact`: how many roundings of the largest element the results may differ by.
    roundings: float = 8
    #: Whether NaN and infinities are among the values that it takes.
    takes_special_values: bool = True
    #: What native code leaves to NumPy for its first dtype. docs/reference/limits.md lists these.
    host_ops: frozenset = frozenset()


def op(name, **attributes):
    """Applies an op through the interfaces."""

    def call(*tensors):
        operation = un.current_context().create_operation(name, **attributes)
        outputs = [
            un.Tensor(h) for h in operation.execute(*(un.asarray(x).handle for x in tensors))
        ]
        return outputs[0] if len(outputs) == 1 else outputs

    return call


def assigned(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def added_at(x, index, values):
    x = x.copy()
    np.add.at(x, index, values)
    return x


def unary(call, reference, **options):
    bad = [(TypeError, lambda: call("text")), *options.pop("bad", [])]
    return Record(call, reference, [[()], [(37,)], [(2, 0)], [(2, 1, 3)]], bad, **options)


def binary(call, reference, **options):
    shapes = [[(), ()], [(37,), (37,)], [(3, 1), (2, 1, 4)], [(2, 3), ()], [(0,), (2, 1)]]
    mismatch = (ValueError, lambda: call(np.ones(2, int), np.ones(3, int)))
    return Record(call, reference, shapes, [mismatch, *options.pop("bad", [])], **options)


def reduction(call, reference, *, axes=(None, 0, -1, (0, 2)), **options):
    def every_way(function):
        return lambda x: [function(x, axis=a, keepdims=k) for a in axes for k in (False, True)]

    shapes = [[(2, 3, 4)], [(1, 1, 1)], [(3, 1, 37)], *options.pop("shapes", [])]
    bad = [(ValueError, lambda: call(np.ones(2), axis=1)), *options.pop("bad", [])]
    return Record(every_way(call), every_way(reference), shapes, bad, **options)


def extreme(call, reference, **options):
    return reduction(call, reference, bad=[(ValueError, lambda: call(np.ones(0)))], **options)


def math(call, reference, **options):
    return unary(call, reference, dtypes=(*FLOATS, "int64", "int8"), exact=False, **options)
