"""The exact slope of a random program, from NumPy alone.

Finite differences miss the slope of a sine whose argument has grown large. But the programs are
affine but for their sines and their comparisons. So one run notes those, and a second one, on other
inputs, takes each sine's tangent line and repeats each comparison's answer.
"""

import collections
import types

import numpy as np

from fuzz import stand_ins


def _results(program, inputs, sin, above):
    xp = types.SimpleNamespace(sin=sin, zeros=np.zeros, arange=np.arange, array=np.array)
    generate = program.load(stand_ins.NAMES | {"xp": xp, "above": above})
    return [np.array(x) for x in generate(*inputs)]


def slopes(program, direction):
    """The derivative of each result along a direction, which has an array for each input."""
    angles, answers = collections.deque(), collections.deque()

    def sin(x):
        angles.append(np.copy(x))
        return np.sin(x)

    def above(x):
        answers.append(answer := stand_ins.above(x))
        return answer

    def tangent_line(x):
        angle = angles.popleft()
        return np.sin(angle) + np.cos(angle) * (x - angle)

    moved = [np.array(x + d) for x, d in zip(program.inputs, direction, strict=True)]
    before = _results(program, program.inputs, sin, above)
    after = _results(program, moved, tangent_line, lambda x: answers.popleft())
    return [y - x for x, y in zip(before, after, strict=True)]
