"""Every record, traced with unknown sizes, equals eager at each size or is refused when traced."""

import contextlib

import pytest

import unified as un
from records import RECORDS
from records.sampling import assert_same, operands
from unified.errors import GradientError, TracingError, UnifiedError

pytestmark = pytest.mark.slow

# An empty operand would keep the loop going; the others' kernels take more than their shape rules.
SIZES_LEFT_OUT = {"While": (0,), "Unslice": (1,), "Cofactors": (0,)}
# What models are made of must not be refused, whichever axes are unknown.
ESSENTIAL = """Add Mul Div Exp Where MatMul Sum Max Reshape Transpose Concat Slice Gather Scan Cond
While Checkpoint CustomGradient BiasAdd SparseSoftmaxCrossEntropyWithLogits mean var std einsum
nn.softmax nn.log_softmax nn.layer_norm nn.softmax_cross_entropy"""


def with_gradient(call):
    def loss(*xs):
        outputs = [y for y in un.tree.leaves(call(*xs)) if y.dtype.kind in "fc"]
        return sum((un.sum(un.real(un.sin(y))) for y in outputs), 0.0)

    return lambda *xs: (call(*xs), un.grad(loss, tuple(range(len(xs))))(*xs))


def first_axis_unknown(shapes):
    first = next(shape[0] for shape in shapes if shape)
    return [("n", *shape[1:]) if shape[:1] == (first,) else shape for shape in shapes]


def every_axis_unknown(shapes):
    return [(None,) * len(shape) for shape in shapes]


def resized(shapes, declared, left_out):
    """The shapes themselves; then with each unknown size in turn as 0, and as 1."""
    yield shapes
    pairs = [list(zip(*pair, strict=True)) for pair in zip(shapes, declared, strict=True)]
    for old in {size for shape in pairs for size, given in shape if given != size}:
        for new in {0, 1} - {old, *left_out}:
            yield [tuple(new if n == old != given else n for n, given in shape) for shape in pairs]


def trace_if_possible(functions, specs):
    for f in functions:
        with contextlib.suppress(TracingError, GradientError):
            return f, un.function(f, implementation="graph").trace(*specs)
    return None, None


def test_the_essential_records_exist():
    assert set(ESSENTIAL.split()) <= RECORDS.keys()


@pytest.mark.parametrize("name", [name for name, x in RECORDS.items() if any(map(any, x.shapes))])
def test_equals_eager_or_is_refused(name):
    record = RECORDS[name]
    shapes = max(record.shapes, key=lambda x: (any(x), all(map(all, x)), sum(map(len, x))))
    dtype = "float64" if "float64" in record.dtypes else record.dtypes[0]
    functions = [*[with_gradient(record.call)] * (dtype == "float64"), record.call]
    for declared in dict.fromkeys(
        tuple(f(shapes)) for f in (first_axis_unknown, every_axis_unknown)
    ):
        f, traced = trace_if_possible(functions, [un.TensorSpec(x, dtype) for x in declared])
        assert f is functions[0] or name not in ESSENTIAL.split()
        for each in resized(shapes, declared, SIZES_LEFT_OUT.get(name, ())) if f else ():
            arrays = operands(record, each, dtype)
            try:
                expected = f(*map(un.asarray, arrays))
            except UnifiedError:
                with pytest.raises(UnifiedError):
                    traced(*arrays)
            else:
                assert_same(traced(*arrays), expected, record)
