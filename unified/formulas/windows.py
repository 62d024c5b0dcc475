"""The geometry of a window that slides along one axis."""

import math


def span(count: int, gap: int) -> int:
    """The length from the first to the last of so many elements, `gap` apart."""
    return (count - 1) * gap + 1


def step_count(size: int, window: int, stride: int, dilation: int) -> int:
    """At how many places the window fits into an axis."""
    return max((size - span(window, dilation)) // stride + 1, 0)


def covered(steps: int, window: int, stride: int, dilation: int) -> int:
    """The length from the start of the first window to the end of the last."""
    return (steps - 1) * stride + span(window, dilation) if steps else 0


def phase_count(stride: int, dilation: int) -> int:
    """Elements of a window come to the same place only if they are a multiple of this apart."""
    return stride // math.gcd(stride, dilation)


def phase_lag(stride: int, dilation: int) -> int:
    """In how many steps an element comes to where the one `phase_count` further on was."""
    return dilation // math.gcd(stride, dilation)
