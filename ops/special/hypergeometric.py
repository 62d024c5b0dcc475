"""Hypergeometric functions. They have derivatives by their last argument alone."""

from unified.ops.special.entropy import weigh
from unified.ops.special.table import Binary, Quaternary, Ternary, row

hyp0f1: Binary = row(
    "Hyp0F1",
    "The confluent hypergeometric limit function.",
    v=None,
    z=lambda v, z: hyp0f1(v + 1, z) / v,
)
hyp1f1: Ternary = row(
    "Hyp1F1",
    "Kummer's confluent hypergeometric function.",
    a=None,
    b=None,
    x=lambda a, b, x: weigh(a / b, hyp1f1(a + 1, b + 1, x)),
)
hyperu: Ternary = row(
    "HyperU",
    "Tricomi's confluent hypergeometric function.",
    a=None,
    b=None,
    x=lambda a, b, x: weigh(-a, hyperu(a + 1, b + 1, x)),
)
hyp2f1: Quaternary = row(
    "Hyp2F1",
    "Gauss's hypergeometric function.",
    a=None,
    b=None,
    c=None,
    z=lambda a, b, c, z: weigh(a * b / c, hyp2f1(a + 1, b + 1, c + 1, z)),
)
