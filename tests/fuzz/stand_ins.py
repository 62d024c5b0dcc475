"""Our control flow and transforms in plain Python, for running a program on NumPy alone.

They copy where ours are meant to: a loop's carry and rows, and every result.
"""

import numpy as np


def copied(value):
    if isinstance(value, tuple):
        return tuple(map(copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def above(x):
    """The only comparison that the programs make of computed numbers."""
    return x > 0.123


def function(f):
    return lambda *args: np.array(f(*args))


def checkpoint(f):
    return lambda *args: copied(f(*args))


def scan(step, carry, rows):
    outputs = []
    for row in rows.copy():
        carry, output = step(copied(carry), copied(row))
        outputs.append(copied(output))
    return copied(carry), np.array(outputs)


def while_loop(goes_on, body, carry):
    while goes_on(carry):
        carry = body(copied(carry))
    return copied(carry)


def cond(predicate, if_true, if_false, *operands):
    return copied((if_true if predicate else if_false)(*operands))


NAMES = {
    "xp": np,
    "function": function,
    "checkpoint": checkpoint,
    "scan": scan,
    "while_loop": while_loop,
    "cond": cond,
}
