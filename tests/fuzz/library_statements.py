"""The statements of random programs that call the array library. See `statements`."""

import unified as un
from records import RECORDS, core
from unified.core.opdef import OPS, Kind
from unified.core.process import lazy


def inexact_elementwise_ops():
    """The record of each elementwise op that modes may round differently, by op type."""
    lazy.load_everything()
    return {
        name: record
        for name, record in RECORDS.items()
        if name in OPS and OPS[name].kind is Kind.ELEMENTWISE and not record.exact
    }


def _functions_of_one_operand(*namespaces):
    """Of those ops, the public functions with their domains. `statements` has the core ones."""
    paths = {}
    for namespace in namespaces:
        for name in sorted(namespace.__all__):
            path = f"{namespace.__name__}.{name}".replace("unified", "un", 1)
            paths.setdefault(id(getattr(namespace, name)), path)
    return {
        paths[id(record.call)]: record.domain
        for name, record in inexact_elementwise_ops().items()
        if OPS[name].arity == 1 and id(record.call) in paths and name not in core.RECORDS
    }


# The domain in the record of `cbrt` includes 0, where its slope is infinite.
FUNCTIONS = _functions_of_one_operand(un, un.nn) | {"un.cbrt": (1.2, 4)}
SPECIAL_FUNCTIONS = _functions_of_one_operand(un.special) | {"un.special.cbrt": (1.2, 4)}


def _within(domain, x, *, may_leave=False):
    """An expression of `x` in a record's domain. One that reaches 3 stands for a half-line."""
    low, high = domain
    if high < 3:
        return f"({(low + high) / 2:g} + un.tanh({x}) * {(high - low) / 2:g})"
    return x if low <= -3 or may_leave else f"({low + 0.3:g} + {x} * {x})"


def _floats(w, x):
    # NumPy would work on the smallest integers as float16.
    return x if w.smooth else f"({x} * 1.0)"


def elementwise_function(w):
    x = _floats(w, w.pick()[0])
    positive = f"(1.5 + {x} * {x})" if w.smooth else x
    templates = [
        *(f"{f}({_within(domain, x, may_leave=not w.smooth)})" for f, domain in FUNCTIONS.items()),
        *(f"un.{name}({w.operand()}, {positive})" for name in ("hypot", "atan2", "logaddexp2")),
        *(f"un.nn.{name}({x})" for name in ("silu", "gelu")),
    ]
    return w.random.choice(templates), False


def special_function(w):
    x, value = w.pick()
    x = _floats(w, x)
    positive = f"(0.5 + {x} * {x})"
    templates = [
        *(f"{f}({_within(domain, x)})" for f, domain in SPECIAL_FUNCTIONS.items()),
        *(f"un.special.{name}({x})" for name in ("log_expit", "i0", "i1")),
        f"un.special.polygamma(1, {positive})",
        f"un.special.xlogy({x}, {positive})",
        f"un.special.logsumexp({x}, axis={w.axes(value.ndim)})",
    ]
    return w.random.choice(templates), False


def _axis(w, value):
    return w.random.randrange(-value.ndim, value.ndim) if value.ndim else None


def ordering(w):
    x, value = w.pick(exact=True)
    axis = _axis(w, value)
    templates = [
        f"un.sort({x}, axis={axis}, descending={w.random.random() < 0.5})",
        f"un.top_k({x}.ravel(), {min(2, value.size)}).values",
        f"un.take_along_axis({x} * 2, un.argsort({x}, axis={axis}), axis={axis})",
        f"un.clip({x}, -1.1, 1.3)",
    ]
    return w.random.choice(templates) + " + 0", True


def running_total(w):
    x, value = w.pick()
    options = f"axis={_axis(w, value)}, include_initial={w.random.random() < 0.3}"
    templates = [
        f"un.cumulative_sum({x}, {options})",
        f"un.cumulative_prod({x}, {options})",
        f"un.diff({x}, axis={_axis(w, value) or 0})",
    ]
    return w.random.choice(templates), True


def rearrangement(w):
    x, value = w.pick()
    widths = [(w.random.randint(0, 3), w.random.randint(0, 3)) for _ in value.shape] or 1
    axis = w.random.choice([_axis(w, value), None])
    templates = [
        f"un.pad({x}, {widths})",
        f"un.pad({x}, {widths}, constant_values=2)",
        f"un.pad({x}, {widths}, {w.random.choice(['edge', 'reflect', 'wrap'])!r})",
        f"un.roll({x}, {w.random.randint(-4, 4)}, axis={axis})",
        f"un.flip({x}, axis={axis})",
        f"un.repeat({x}, 2, axis={axis})",
        f"un.{w.random.choice(['tril', 'triu'])}({x})",
    ]
    return w.random.choice(templates), True


def contraction(w):
    sizes = dict(zip("bijkl", w.sizes(5), strict=True))
    sizes["b"], sizes["l"] = min(sizes["b"], 3), min(sizes["l"], 4)

    def operands(*subscripts):
        return [w.with_shape(tuple(sizes[letter] for letter in each)) for each in subscripts]

    kind = w.random.choice(["einsum", "tensordot", "matmul", "matmul"])
    if kind == "tensordot":
        a, b = operands("lik", "klj")
        return f"un.tensordot({a}, {b}, axes=([2, 0], [0, 1])) + 0", False
    if kind == "matmul":
        a, b = operands(w.random.choice(["ik", "bik", "k"]), w.random.choice(["kj", "bkj", "k"]))
        return f"{a} @ {b} + 0", False
    formula = w.random.choice(
        ["bik,bjk->bij", "ikl,lkj->ji", "ik,kj,jl->il", "ii,ij->j", "i,j->ij"]
    )
    given = ", ".join(operands(*formula.split("->")[0].split(",")))
    return f"un.einsum({formula!r}, {given}) + 0", False


def broadcast_reduction(w):
    """Two folds of one formula, whose operands are each used many times."""
    i, j, k = w.sizes(3)
    term = f"{w.with_shape((i, 1, k))} {w.random.choice('*-')} {w.with_shape((j, k))}"
    axes = w.random.choices([0, 1, 2, (0, 1), (0, 2), (1, 2), None], k=2)
    folds = f"[un.sum(t, axis={axes[0]}), un.sum(t * t, axis={axes[1]})]"
    return f"(lambda t: un.concat({folds}, axis=None))({term}) + 0", False


def norm(w):
    x, value = w.pick()
    x, axes = _floats(w, x), w.axes(value.ndim)
    templates = [
        f"un.linalg.vector_norm({x}, axis={axes})",
        f"un.linalg.vector_norm(0.5 + {x} * {x}, axis={axes}, ord={w.random.choice([1, 3])})",
        f"un.linalg.matrix_norm({x})",
        f"un.var({x}, axis={axes})",
    ]
    return w.random.choice(templates), False


def linear_system(w):
    n, columns = w.sizes(2)
    m = f"un.tanh({_floats(w, w.with_shape((*w.random.choice([(), (), (2,)]), n, n)))})"
    b, eye = w.with_shape((n, columns)), f"un.eye({n}, dtype=un.float32)"
    dominant = f"{m} + {n + 1} * {eye}"
    templates = [
        f"un.linalg.solve({dominant}, {b})",
        f"un.linalg.solve_triangular({dominant}, {b}, lower={w.random.random() < 0.5})",
        f"un.linalg.inv({dominant})",
        f"un.linalg.cholesky((lambda m: m @ m.mT + {n} * {eye})({m}))",
    ]
    return w.random.choice(templates), False


def window(w):
    """A convolution or a pooling."""
    rank = w.random.randint(1, 2)

    def each_axis(least, most):
        return tuple(w.random.randint(least, most) for _ in range(rank))

    channels, features = w.random.choice([1, 2, 3, 5]), *w.sizes(1)
    shape, taps = (w.random.randint(1, 2), *each_axis(3, 7), channels), each_axis(1, 3)
    options = f"stride={each_axis(1, 2)}, padding={w.random.choice(['valid', 'same', 1])!r}"
    kind = w.random.choice(["conv", "conv", "conv", "avg_pool", "max_pool"])
    x = w.with_shape(shape, exact=kind == "max_pool")
    if kind == "conv":
        taps = w.with_shape((*taps, channels, features))
        options += f", dilation={each_axis(1, 2)}"
    return f"un.nn.{kind}{rank}d({x}, {taps}, {options}) + 0", kind == "max_pool"


def scatter_add(w):
    x, value = w.pick()
    (count,), rows = w.sizes(1), max([*value.shape[:1], 1])
    positions = w.numbers.integers(-rows, rows, count).tolist()
    exact = value.dtype.kind != "f"
    values = f"un.astype({w.with_shape((count, *value.shape[1:]), exact)}, {x}.dtype)"
    return f"un.scatter_add({x}, np.array({positions}), {values})", exact


def draw(w):
    x, value = w.pick()
    rng = f"un.random.default_rng({w.random.randrange(100)})"
    options = [
        (f"{x} * {rng}.random({value.shape})", True),
        (f"{x} + {rng}.integers(-3, 4, {value.shape})", True),
        (f"{rng}.permutation(un.atleast_1d({x}))", True),
        (f"un.nn.dropout({x}, 0.25, rng={rng})", True),
        (f"{rng}.normal({x}, 0.5)", False),
        (f"{x} * {rng}.exponential(size={value.shape})", False),
    ]
    return w.random.choice(options)


LIBRARY = [
    *[elementwise_function, contraction, window] * 2,
    special_function,
    ordering,
    running_total,
    rearrangement,
    broadcast_reduction,
    norm,
    linear_system,
    scatter_add,
    draw,
]
