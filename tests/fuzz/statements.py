"""The statements of random programs.

Each takes a `Writer`. It gives an expression, or lines that assign to `NEW`, and whether every mode
must compute the same bits from the same operands.
"""

import textwrap

from fuzz.complex_statements import complex_detour
from fuzz.library_statements import LIBRARY

DTYPES = ["float64"] * 4 + ["float32"] * 3 + ["int64", "int32", "int8", "uint8", "uint64", "bool"]
COMPLEX_DTYPES = ["complex128", "complex128", "complex64"]


def arithmetic(w):
    x, operator = w.pick()[0], w.random.choice("+-**/")
    if operator == "/" and w.smooth:
        return f"{w.operand()} / (1 + {x} * {x})", True
    return w.random.choice(
        [f"{x} {operator} {w.operand()}", f"({w.operand()}) {operator} {x}"]
    ), True


def math_function(w):
    x = w.pick()[0]
    positive = f"(0.5 + {x} * {x})" if w.smooth else x
    templates = [
        *(f"un.{name}({x})" for name in ("exp", "expm1", "tanh")),
        *(f"un.{name}(un.tanh({x}) * 4)" for name in ("sin", "cos")),
        *(f"un.{name}({positive})" for name in ("log", "log1p", "sqrt")),
        f"{x} ** {w.random.choice([2, 3])}",
        f"{positive} ** {w.random.choice([0.5, -1.0, 1.5])}",
        f"un.logaddexp({x}, {w.operand()})",
        f"un.nn.{w.random.choice(['softmax', 'log_softmax'])}({x})",
    ]
    return w.random.choice(templates), False


def selection(w):
    x, y = w.pick(exact=True)[0], w.operand(exact=True)
    # Which zero is the larger of 0 and -0 is not defined, and adding 0 hides it.
    templates = [
        f"un.maximum({x}, {y}) + 0",
        f"un.minimum({y}, {x}) + 0",
        f"un.nn.relu({x}) + 0",
        f"abs({x})",
        f"un.where({x} > 0.3, {w.pick()[0]}, {w.operand()})",
    ]
    return w.random.choice(templates), True


def reduction(w):
    name = w.random.choice(["sum", "sum", "mean", "prod", "max", "min"])
    x, value = w.pick(exact=name in ("max", "min"))
    x = f"un.minimum(un.maximum({x}, 0.75), 1.25)" if name == "prod" and value.size > 9 else x
    call = f"un.{name}({x}, axis={w.axes(value.ndim)}, keepdims={w.random.random() < 0.5})"
    return f"{call} + 0", name in ("max", "min")


def view(w):
    x, value = w.pick()
    order = tuple(w.random.sample(range(value.ndim), value.ndim))
    shape = w.random.choice(
        [(-1,), value.shape[::-1], (*value.shape[:1], 1, -1), (-1, *value.shape[-1:])]
    )
    templates = [
        f"un.permute_dims({x}, {order})",
        f"un.reshape({x}, {shape})",
        f"un.broadcast_to({x}, {(2, *value.shape)})",
        f"un.concat([{x}, {w.pick()[0]}], axis={w.random.choice([0, -1, None])})",
        f"un.stack([{x}, -{x}], axis={w.random.randint(0, value.ndim)})",
    ]
    return w.random.choice(templates), True


def indexing(w):
    x, value = w.pick()
    return f"{x}[{w.index(value.shape)}]", True


def assignment(w):
    x, value = w.pick()
    index, operator = w.index(value.shape), w.random.choice(["=", "=", "+=", "*="])
    source = w.random.choice([w.operand(exact=value.dtype.kind != "f"), f"{x}[{index}][::-1]"])
    through = w.random.choice([f"NEW[{index}]", f"NEW.T.T[{index}]"])
    return f"NEW = un.asarray({x}, copy=True); {through} {operator} {source}", True


def matrix_product(w):
    x, y = w.pick()[0], w.pick()[0]
    return w.random.choice(
        [f"{x} @ {y}", f"{x} @ {y}.mT", f"{x}.mT @ {y}", f"{x}.T @ {x}"]
    ) + " + 0", False


def control_flow(w):
    """A branch, loop or transform around one more statement, in which `x` is a new name."""
    x = w.pick(exact=True)[0]
    kinds = [
        arithmetic,
        math_function,
        selection,
        reduction,
        indexing,
        matrix_product,
        control_flow,
        *LIBRARY,
    ]
    inner = w.random.choice(kinds)(w)[0]
    if not w.can_be_traced(inner):  # Eager would not meet the error in a branch that it skips.
        return inner, False
    # Bounded, and of the carry's shape and dtype.
    mean = f"un.mean(un.astype(un.real({inner}), un.float64))"
    update = f"un.astype({x} / 2 + un.tanh({mean}), {x}.dtype)"
    start, steps = f"un.asarray({x})", f"1 + (un.sum({x} > 0.3) % 3)"
    templates = [
        f"un.cond(un.any({x} > 0.3), lambda {x}: {update}, lambda {x}: {x} * {x}, {start})",
        f"un.scan(lambda {x}, _: ({update}, {x}), {start}, length={w.random.randint(0, 3)})"
        f"[{w.random.randint(0, 1)}]",
        f"un.scan(lambda {x}, k: ({update}, {x} * k), {start}, un.arange(2), reverse=True)[1]",
        f"un.while_loop(lambda s: s[0] > 0, lambda s: (s[0] - 1, (lambda {x}: {update})(s[1])), "
        f"({steps}, {start}))[1]",
        f"un.checkpoint(lambda {x}: {inner})({start})",
        f"un.vmap(lambda {x}: {inner})(un.stack([{x}, {x}]))",
    ]
    return w.random.choice(templates), False


def float_cast(w):
    return f"un.astype({w.pick()[0]}, un.{w.random.choice(['float64', 'float32'])})", True


def jump(w):
    x, y = w.pick(exact=True)[0], w.operand(exact=True)
    templates = [
        *(f"{x} {operator} {y}" for operator in ("//", "%", "<", "<=", "==", "!=", "&", "|", "^")),
        *(
            f"un.{name}({x})"
            for name in ("sign", "floor", "isnan", "isinf", "any", "all", "argmax")
        ),
        *(f"un.{name}({x})" for name in ("ceil", "trunc", "rint", "isfinite", "argsort")),
        *(f"un.{name}({x}, {y})" for name in ("fmod", "nextafter", "left_shift", "right_shift")),
        f"un.searchsorted(un.sort({x}, axis=None), {y})",
        f"un.argmin({x}, axis=-1)",
        f"un.div_no_nan({y}, {x})",
        f"un.astype({x}, un.{w.random.choice(DTYPES)})",
        f"un.check_numerics({x}, 'checked')",
        f"un.stop_gradient({x})",
        f"~{x}",
    ]
    return w.random.choice(templates), True


def _moves(w, index):
    """Lines for the body of a loop with the carries `a` and `b`, an index `i` and a fixed `k`."""
    return [
        "a[i] = b[i - 1] / 2",
        "a[i] += a[0] * k[i]",
        "b[..., 0] = a[..., -1]",
        "a[1:] = a[:-1]",
        f"b[{index}] {w.random.choice(['=', '-='])} {w.random.choice('abk')}[{index}] / 2",
        "a, b = b, a",
        "a, b = b, a",
        "b = a.copy()",
        "b = k.copy()",
        "b = k.copy(); b[i] = a[i]",
        "y = a[i] * 2",
        "y = b.copy()",
        "y = a.copy(); y[i] = 0.5",
        "y = k * k",
        "a = a / 2 + k",
        "a = un.flip(a) - b / 2",
        "a = un.scatter_add(a, i, k[0])",
        "a = un.cond(i > 0, lambda a, b: un.scatter_add(a, i, 1), lambda a, b: b, a, b)",
    ]


def updating_loop(w):
    """A loop that assigns to its carries, swaps them or passes them on, beside invariant work."""
    shape = w.sizes(w.random.randint(1, 2))
    dtypes = COMPLEX_DTYPES if w.is_complex else ["float64", "float32"]
    dtype, exact = f"un.{w.random.choice(dtypes)}", w.random.random() < 0.7
    a, b, k = (f"un.astype({w.with_shape(shape)}, {dtype})" for _ in "abk")
    fixed = [*w.definitions.get(w.used[-1], ()), f"k = {k}"]
    index = w.index(shape)
    moves = w.random.choices(_moves(w, index), k=w.random.randint(1, 5))
    if not exact:
        square = f"un.astype({w.with_shape((shape[-1],) * 2)}, {dtype})"
        left = w.random.choice(["a", "b", "k"])
        moves.insert(w.random.randint(0, len(moves)), f"a = un.tanh({left} @ {square} / 9) + a / 2")
    for operand in [k, f"un.zeros({shape})[{index}]", *([] if exact else [square])]:
        if not w.can_be_traced(operand):  # Eager would not meet the error in a loop of no steps.
            return operand, False
    body = "\n".join(["a, b = carry", *fixed, "y = i", *moves, "return (a, b), y"])
    order = w.numbers.integers(0, shape[0], w.random.choice([1, 2, 3, 3, 0])).tolist()
    loops = [
        f"un.scan(step, start, np.array({order}, int), reverse={w.random.random() < 0.3})",
        f"un.while_loop(lambda s: s[1] < {len(order)}, "
        f"lambda s: (step(s[0], s[1] % {shape[0]})[0], s[1] + 1), (start, un.asarray(0)))",
    ]
    lines = [
        f"def step(carry, i):\n{textwrap.indent(body, '    ')}",
        f"start = {a}, {b}",
        f"parts = [*un.tree.leaves({w.random.choice(loops)}), start[0]]",
        f"NEW = un.concat(parts[{w.random.choice([':', ':3', ':2', ':1'])}], axis=None)",
    ]
    return "\n".join(lines), exact


SMOOTH_STATEMENTS = [
    *[arithmetic] * 4,
    *[math_function, indexing, view, reduction, updating_loop] * 2,
    selection,
    assignment,
    matrix_product,
    float_cast,
    control_flow,
    complex_detour,
    *LIBRARY,
]
ROUGH_STATEMENTS = [jump] * 4
#: The only ones that every mode computes alike on complex numbers.
MOVEMENTS = [view, indexing]
