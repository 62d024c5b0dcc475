"""Truncated Taylor series in several variables: derivatives of a loop that no tape can see into."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

#: A NumPy array, or a back end's formula for one element.
Number: TypeAlias = Any
#: The power of each variable.
Powers: TypeAlias = tuple[int, ...]


def powers_up_to(orders: Powers) -> list[Powers]:
    """The powers that a series keeps, each after all that are lower."""
    return list(itertools.product(*[range(order + 1) for order in orders]))


class Series:
    """A function's Taylor coefficients, up to an order in each variable. A missing one is zero.

    In arithmetic, a `Number` has to stand on the right.
    """

    def __init__(self, orders: Powers, terms: Iterable[tuple[Powers, Number]]) -> None:
        self.orders = orders
        self.terms: dict[Powers, Number] = {}
        for powers, term in terms:
            self.terms[powers] = self.terms[powers] + term if powers in self.terms else term

    @classmethod
    def variables(cls, orders: Powers, values: Sequence[Number]) -> list["Series"]:
        """The series of each variable, around these values."""
        zero = (0,) * len(orders)
        return [
            cls(orders, [(zero, value), ((*zero[:i], 1, *zero[i + 1 :]), 1.0)][: 1 + order])
            for i, (order, value) in enumerate(zip(orders, values, strict=True))
        ]

    @property
    def value(self) -> Number:
        """The constant term."""
        return self.terms[(0,) * len(self.orders)]

    @property
    def derivative(self) -> Number:
        """The derivative of the highest order in every variable."""
        return self.terms.get(self.orders, 0.0) * math.prod(map(math.factorial, self.orders))

    def __add__(self, other: "Series | Number") -> "Series":
        terms = other.terms if isinstance(other, Series) else {(0,) * len(self.orders): other}
        return Series(self.orders, [*self.terms.items(), *terms.items()])

    def __neg__(self) -> "Series":
        return Series(self.orders, [(powers, -term) for powers, term in self.terms.items()])

    def __sub__(self, other: "Series | Number") -> "Series":
        return self + -other

    def __mul__(self, other: "Series | Number") -> "Series":
        if not isinstance(other, Series):
            return Series(self.orders, [(powers, x * other) for powers, x in self.terms.items()])
        pairs = itertools.product(self.terms.items(), other.terms.items())
        sums = [(tuple(map(operator.add, i, j)), x, y) for (i, x), (j, y) in pairs]
        return Series(
            self.orders, [(k, x * y) for k, x, y in sums if all(map(operator.le, k, self.orders))]
        )

    def reciprocal(self) -> "Series":
        """The series whose product with this one is 1."""
        zero, *higher = powers_up_to(self.orders)
        found = {zero: 1 / self.value}
        for powers in higher:
            rests = [(tuple(map(operator.sub, powers, i)), x) for i, x in self.terms.items()]
            if products := [found[rest] * x for rest, x in rests if rest in found]:
                found[powers] = -found[zero] * sum(products[1:], products[0])
        return Series(self.orders, found.items())
