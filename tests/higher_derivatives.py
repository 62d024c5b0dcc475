"""The derivatives of an elementwise function, by us and by mpmath."""

import functools
import itertools

import mpmath as mp
from helpers import f64

import unified as un


def derivatives(f, order):
    """A function that gives the elementwise `f` and its derivatives up to this order."""

    def slope_of(g):
        return un.grad(lambda x: un.sum(g(x)))

    functions = list(itertools.accumulate(range(order), lambda g, _: slope_of(g), initial=f))
    return lambda x: [each(x) for each in functions]


@functools.cache
def exact(definition, points, order):
    with mp.workdps(130):
        return [f64([mp.diff(definition, x, n) for x in points]) for n in range(order + 1)]
