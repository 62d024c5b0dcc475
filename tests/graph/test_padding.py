"""One program serves many sizes, on padded arrays, and gives what each size alone would."""

import contextlib
import io
import threading

import numpy as np
import pytest
from helpers import assert_close

import unified as un
from records import RECORDS
from records.sampling import operands
from unified.errors import GradientError, IndexingError, ShapeError, TracingError, UnifiedError
from unified.graph.executor import NumpyProgram
from unified.graph.padding import program as padding
from unified.graph.sizes import match_sizes

Spec = un.TensorSpec
rng = np.random.default_rng(0)


@pytest.fixture
def poisoned(monkeypatch):
    """The padding of the arguments holds NaN, or a huge integer."""

    def take_arrays(self):
        specs = [self._specs[i] for i, _ in self._open_parameters]
        filler = {"f": np.nan, "c": np.nan, "i": 127, "u": 255, "b": True}
        return [np.full(x.shape, filler[x.dtype.kind], x.dtype) for x in specs]

    monkeypatch.setattr(padding._PaddedProgram, "_take_arrays", take_arrays)


def compilations():
    return un.metrics()["counters"]["compilations"]


def sizes_of(graph, arrays):
    pairs = zip(arrays, graph.parameters, strict=True)
    return match_sizes(("", np.shape(x), value.spec.shape) for x, value in pairs)


def with_gradient(call):
    def loss(*xs):
        outputs = [y for y in un.tree.leaves(call(*xs)) if y.dtype.kind in "fc"]
        return sum((un.sum(un.real(un.sin(y))) for y in outputs), 0.0)

    return lambda *xs: (call(*xs), un.grad(loss, tuple(range(len(xs))))(*xs))


# What models are made of has to be served.
ESSENTIAL = """Add Mul Div Exp Where MatMul Sum Max ArgMax Transpose Concat Gather Scan Cond While
Checkpoint CustomGradient BiasAdd SparseSoftmaxCrossEntropyWithLogits mean var std einsum
nn.softmax nn.log_softmax nn.layer_norm nn.softmax_cross_entropy"""


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, x in RECORDS.items() if any(map(any, x.shapes))])
def test_every_op_ignores_its_padding(name, poisoned, monkeypatch):
    monkeypatch.setattr(padding, "LEAST_ROOM", 8)
    record, served = RECORDS[name], 0
    shapes = max(record.shapes, key=lambda x: (any(x), all(map(all, x)), len({*sum(x, ())})))
    dtype = next(x for x in ("float64", "complex128", record.dtypes[0]) if x in record.dtypes)
    sizes = sorted({size for shape in shapes for size in shape if size > 1})
    for unknown in dict.fromkeys([*((size,) for size in sizes), tuple(sizes)]):
        specs = [Spec([f"n{n}" if n in unknown else n for n in shape], dtype) for shape in shapes]
        for f in [*[with_gradient(record.call)] * (dtype == "float64"), record.call]:
            with contextlib.suppress(TracingError, GradientError):
                graph = un.function(f, implementation="graph").trace(*specs).graph
                break
        else:
            continue
        program = padding.padded_program(graph, {f"n{n}": n for n in unknown}, NumpyProgram)
        for change in (0, 1, -1) if program else ():
            if run := program.for_sizes({f"n{n}": n + change for n in unknown}):
                resized = [tuple(n + change * (n in unknown) for n in shape) for shape in shapes]
                arrays = operands(record, resized, dtype)
                try:
                    expected = un.tree.leaves(f(*map(un.asarray, arrays)))
                except UnifiedError:
                    with pytest.raises(UnifiedError):
                        run(*arrays)
                else:
                    assert_close(list(map(un.asarray, run(*arrays))), expected, 1e-10, 1e-12)
                served += 1
    assert served or name not in ESSENTIAL.split()


TABLE = rng.normal(size=(60, 3))


def shifted(xp, x):
    y = xp.asarray(x, copy=True)
    y[1:] = x[:-1] * 2
    y[-1] += x[0]
    y[::2, 1] = 5
    return y


def written_at_positions(xp, x):
    y = xp.zeros((5, 3))
    y[xp.arange(x.shape[0]) % 5] = x
    return y


def attention(xp, x):
    places = xp.arange(x.shape[0])
    h = x + xp.asarray(TABLE)[: x.shape[0]]
    weights = xp.exp(xp.where(places[:, None] >= places, h @ h.T, -np.inf))
    return (weights / xp.sum(weights, axis=1, keepdims=True) @ h)[-1]


def recurrent(xp, x, reverse=False):
    def step(h, row):
        h = xp.tanh(h * 0.5 + row)
        return h, h * 2

    if xp is un:
        return un.scan(step, un.zeros(3), x, reverse=reverse)
    h, ys = np.zeros(3), np.empty_like(x)
    for i in range(len(x))[:: -1 if reverse else 1]:
        h, ys[i] = step(h, x[i])
    return h, ys


PROGRAMS = {
    "moments": lambda xp, x: (xp.mean(x, axis=0), xp.var(x), xp.max(x, axis=0), xp.argmin(x[:, 0])),
    "products": lambda xp, x: (x.T @ xp.log(abs(x)), x @ x[0]),
    "slices": lambda xp, x: (x[1:] - x[:-1], x[::-2], x[-2], x[x.shape[0] // 2], x[-3:]),
    "joins": lambda xp, x: xp.concat([x[:1], x * 2, x[::-1]]),
    "reshapes": lambda xp, x: (x.reshape(-1), x.T.reshape(-1), x.reshape(3, -1)),
    "orders": lambda xp, x: (xp.sort(x, axis=0), xp.cumsum(x[::-1], axis=0)),
    "shifted": shifted,
    "written_at_positions": written_at_positions,
    "attention": attention,
    "recurrent": recurrent,
    "backwards": lambda xp, x: recurrent(xp, x, reverse=True),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_new_sizes_compile_nothing_and_give_what_numpy_does(name, poisoned):
    both = with_gradient(lambda x: PROGRAMS[name](un, x))
    compiled = un.function(both, input_signature=[Spec((None, 3))], implementation="native")
    compiled(rng.normal(size=(20, 3)))
    before = compilations()
    for n in (21, 6, 19, 31, 32):
        values, (gradient,) = compiled(x := rng.normal(size=(n, 3)))
        assert_close(values, PROGRAMS[name](np, x))
        assert_close(gradient, both(un.asarray(x))[1][0])
    assert compilations() == before


def column_sums(**options):
    def sums(x):
        return un.sum(x * x, axis=0), x + x.shape[0]

    return un.function(sums, input_signature=[Spec((None, 2))], implementation="native", **options)


def check_sums(f, n, special=1.0):
    x = rng.normal(size=(n, 2))
    x[n - 1 :, 0] = special
    assert_close(f(x), (np.sum(x * x, axis=0), x + n))


def test_a_growing_size_compiles_once_for_each_doubling():
    f, before = column_sums(), compilations()
    for n in [*range(131), 64, 33, 32, 1, 0]:
        check_sums(f, n, special=[1.0, np.nan, np.inf][n % 3])
    assert compilations() - before == len([0, 1, 32, 64, 128, 256])


def test_sizes_that_keep_coming_get_a_program_of_their_own(monkeypatch):
    monkeypatch.setattr(padding, "_calls_worth_padding", lambda _: 8)
    check_sums(f := column_sums(), 10)
    before, counts = compilations(), []
    for _ in range(11):
        check_sums(f, 11)
        counts.append(compilations() - before)
    assert counts == [0] * 8 + [1] * 3


def test_a_loaded_function_serves_new_sizes_too():
    column_sums().trace().save(file := io.BytesIO())
    check_sums(f := un.load(io.BytesIO(file.getvalue())), 10)
    before = compilations()
    check_sums(f, 12)
    assert compilations() == before


def test_threads_do_not_share_their_padded_arrays():
    check_sums(f := column_sums(), 30_000)
    wrong = []

    def work(n):
        x = np.full((n, 2), 2.0)
        wrong.extend(n for _ in range(30) if f(x)[0][0] != 4 * n)

    threads = [threading.Thread(target=work, args=(n,)) for n in (20_000, 25_000, 31_000)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert wrong == []


def test_two_sizes_may_differ_or_broadcast():
    signature = [Spec((None, None)), Spec((None,))]
    f = un.function(lambda a, b: un.sum(a * b, axis=1), input_signature=signature)
    for rows, columns, length in [(5, 7, 7), (6, 9, 9), (9, 9, 9), (4, 6, 1), (4, 1, 6), (1, 8, 8)]:
        a, b = rng.normal(size=(rows, columns)), rng.normal(size=length)
        assert_close(f(a, b), np.sum(a * b, axis=1))
    with pytest.raises(ShapeError, match="sizes 8 and 7"):
        f(np.ones((5, 8)), np.ones(7))


def test_errors_are_those_of_the_true_size():
    signature = [Spec(("n",)), Spec(("n",), np.int64)]
    f = un.function(lambda x, i: x[i] + x[7], input_signature=signature)
    f(np.ones(10), np.arange(10))
    assert_close(f(np.arange(12.0), np.arange(12) - 12), np.arange(12.0) + 7)
    for index in (11, -12, 40):
        with pytest.raises(IndexingError, match=f"index {index} is .* which has size 11"):
            f(np.ones(11), np.full(11, index))
    with pytest.raises(IndexingError, match=r"index 7 is .* which has size 7"):
        f(np.ones(7), np.arange(7))
    with pytest.raises(ShapeError, match="n is 12"):
        f(np.ones(12), np.arange(13))


def test_a_table_that_is_too_short_is_not_padded_over():
    f = un.function(lambda x: attention(un, x), input_signature=[Spec((None, 3))])
    for n in (50, 60):
        assert_close(f(x := rng.normal(size=(n, 3))), attention(np, x))
    with pytest.raises(ShapeError, match="61"):
        f(np.ones((61, 3)))


def test_effects_and_users_ops_see_no_padding(capsys):
    seen = []
    noted = un.define_op("noted_length", lambda x: seen.append(len(x)) or x, lambda x: x)

    def printing(x):
        un.debug_print("{}", x)
        return x

    for body in (noted, printing):
        f = un.function(body, input_signature=[Spec((None,))], implementation="native")
        for n in (2, 3):
            f(np.ones(n))
    assert (seen, capsys.readouterr().out) == ([2, 3], "[1. 1.]\n[1. 1. 1.]\n")


def test_a_step_that_writes_to_variables_serves_new_sizes():
    total = un.Variable(np.zeros(2))

    @un.function(input_signature=[Spec((None, 2))], implementation="native")
    def accumulate(x):
        total[...] = total + un.sum(x, axis=0)

    accumulate(np.ones((10, 2)))
    before = compilations()
    accumulate(np.ones((13, 2)))
    assert (total.tolist(), compilations()) == ([23, 23], before)
