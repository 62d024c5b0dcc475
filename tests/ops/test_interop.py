"""Other people's code: plain NumPy, SciPy and einops through the Array API, and DLPack."""

import copy
import ctypes
import gc
import importlib.util
import inspect
import pickle

import einops.array_api
import numpy as np
import pytest
import scipy.special
from helpers import ROOT, assert_close, assert_equal, run, run_python

import unified as un

X = np.array([[0.3, 1.2, 0.7], [1.9, 0.4, 1.1], [0.2, 0.9, 2.5]])


def written_into(x):
    y = np.zeros_like(x)
    np.multiply(x, x, out=y)
    np.add.at(y, [0, 0], x[1])
    np.sum(x, 0, out=y[2])
    return y


PLAIN_NUMPY = [
    lambda x: np.sum(np.sin(x) ** 2, 0, keepdims=True),
    lambda x: np.linalg.solve(X + 1, x) @ np.linalg.inv(x.T),
    lambda x: np.linalg.norm(x, 1, 0) * np.linalg.det(x),
    lambda x: np.concatenate([x, X], 1).cumsum(1).std(0, ddof=1),
    lambda x: np.where(x > 1, np.clip(x, None, 2), np.arctan2(x, 2)),
    lambda x: np.einsum("ij,jk", x, x) + np.dot(X, x) + np.outer(x[0], X[0]),
    lambda x: np.vstack([np.diag(x), np.mean(a=x, axis=1), np.take(x, [0, 4, 4])]),
    lambda x: np.pad(x, 1, mode="edge").transpose(1, 0).ravel()[np.shape(x)[0] :],
    lambda x: np.maximum.reduce(x) + np.add.accumulate(x, axis=1) + np.subtract.outer(x[0], x[1]),
    lambda x: np.fft.rfft(x, 4, 0).real + np.interp(x, [0, 1, 3], [1, 2, 0]),
    lambda x: np.polyval(x[0], x.flatten()) * np.kron(x[0], x[1]),
    lambda x: np.stack(np.split(x, 3, 1), 2).squeeze().swapaxes(0, 1).dot(x.clip(0.5).T),
    lambda x: scipy.special.erf(x) * scipy.special.gammaln(x),
    lambda x: np.gradient(x, axis=0, edge_order=1) + np.einsum("ij->ji", x, out=None, order="K"),
    lambda x: np.meshgrid(x[0], x[1], copy=True)[0].reshape(9, order="C") * x.flatten("C"),
    lambda x: np.logaddexp.reduce(x) + np.add.reduce(x, where=X > 1) + round(x[0, 0] + 0.01, 1),
    written_into,
]


@pytest.mark.parametrize("f", PLAIN_NUMPY)
def test_plain_numpy_traces_and_differentiates(mode, f):
    assert_close(run(f, X), f(X), rtol=1e-12, atol=1e-14)
    un.assert_gradients(un.function(f), X)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(un, np), (un.linalg, np.linalg), (un.fft, np.fft)],
    ids=lambda x: x.__name__,
)
def test_shared_options_have_numpys_defaults(ours, theirs):
    """A call is passed on without the options that it left out."""
    differing, same_meaning = [], ("stable", "copy", "norm", "optimize")
    for name in ours.__all__:
        function = getattr(theirs, name, None)
        if not hasattr(function, "_implementation") or function.__name__ != name:
            continue
        mine = inspect.signature(getattr(ours, name)).parameters
        try:
            given = inspect.signature(function).parameters
        except ValueError:  # NumPy 2.3 states none for its C functions.
            continue
        for key, their in given.items():
            unspecified = their.default in (their.empty, np._NoValue) or key in same_meaning
            unspecified |= key == "shape" and "newshape" in given  # NumPy 2.3 needs one of them.
            if key in mine and not unspecified and mine[key].default != their.default:
                differing.append((name, key))
    assert differing == []


def add_to_an_array(x):
    total = np.zeros(3)
    total += x[0]
    return total.sum()


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (np.emath.sqrt, "no counterpart of numpy.lib.scimath.sqrt"),
        (np.min_scalar_type, "no counterpart of numpy.min_scalar_type"),
        (lambda x: scipy.special.struve(1, x), "no counterpart of scipy.special.struve"),
        (lambda x: np.pad(x, 1, print), "cannot take a function for mode="),
        (lambda x: np.meshgrid(x, copy=False), "cannot take copy="),
        (lambda x: x.reshape(9, order="A"), "cannot take order="),
        (lambda x: x.flatten("K"), "cannot take order="),
        (lambda x: np.sin(x, order="F"), "cannot take order="),
        (lambda x: np.reshape(x, 9, "A"), "cannot take order="),
        (lambda x: np.array([x, x]), r"un.array\("),
        (add_to_an_array, r"a = a \+ t"),
    ],
)
def test_what_we_lack_raises_and_says_so(mode, f, message):
    with pytest.raises(TypeError, match=message):
        run(un.grad(f), X)


def test_numpy_still_answers_questions_about_tensors(tmp_path):
    x, total = un.asarray(X), np.ones((3, 3))
    total += x
    np.save(tmp_path / "x.npy", x)
    assert np.allclose(x, total - 1)
    assert np.array_equal(x, np.load(tmp_path / "x.npy"))
    assert (np.ndim(x), np.size(x), np.iscomplexobj(x)) == (2, 9, False)


def test_folds_keep_to_their_dtype(mode):
    def fold(x):
        return np.add.reduce(x, dtype=np.int8), np.multiply.accumulate(x, dtype=np.int8)

    x = np.array([100, 100], np.int8)
    assert_equal(run(fold, x), fold(x))


def test_where_with_only_a_condition():
    assert_equal(np.where(un.asarray(X) > 1), np.nonzero(X > 1))


def test_einops(mode):
    def f(x):
        return einops.array_api.rearrange(un.stack([x, x * x]), "a b c -> (c a) b")

    assert_equal(run(f, X), np.stack([X, X * X]).transpose(2, 0, 1).reshape(6, 3))
    un.assert_gradients(un.function(f), X)


@pytest.mark.slow
def test_scipy_through_the_array_api():
    # SciPy reads the setting when it is imported.
    source = (ROOT / "tests" / "ops" / "scipy_program.py").read_text()
    assert run_python(source, SCIPY_ARRAY_API="1") == "all agree"


def test_capabilities_depend_on_tracing():
    info, seen = un.__array_namespace_info__(), []
    un.function(lambda: seen.append(info.capabilities()["boolean indexing"]))()
    assert (seen, info.capabilities()["boolean indexing"]) == ([False], True)
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert un.ones(1).to_device(info.default_device()).device in info.devices()


def test_dtype_functions(mode):
    def ask(x, rate):
        assert un.result_type(x, rate, un.int8) == un.float32
        assert un.can_cast(x, un.float64)
        assert not un.can_cast(x, un.int64)
        assert un.isdtype(x.dtype, ("integral", "real floating"))
        return un.finfo(x).eps, un.iinfo(un.int8).min

    assert_equal(run(ask, np.ones(2, np.float32), 0.5), (2.0**-23, -128))


SHARED = [
    np.array(3.0),
    np.arange(24.0).reshape(4, 3, 2),
    np.lib.stride_tricks.as_strided(np.arange(8.0), (4, 1, 2), (16, 8000, 8)),
    np.zeros((4, 0, 2)),
]


@pytest.mark.parametrize("original", SHARED, ids=lambda x: str(x.shape))
def test_dlpack_round_trip_copies_nothing(mode, original):
    tensor = un.from_dlpack(original)
    back = np.from_dlpack(tensor)
    assert back.ctypes.data == original.ctypes.data or not original.size
    np.testing.assert_array_equal(back, original, strict=True)
    assert not back.flags.writeable
    assert_equal(run(lambda x: x + 1, tensor), original + 1)


def overwrite_export(tensor, **options):
    """Do as PyTorch does: take an export, and write to it whether or not it is read-only."""

    class Producer:
        def __dlpack__(self, **_):
            return tensor.__dlpack__(**options)

    exported = np.from_dlpack(Producer())
    ctypes.memset(exported.ctypes.data, 0, exported.nbytes)


@pytest.mark.parametrize("version", [None, (1, 0)])
@pytest.mark.parametrize("size", [3, 10_000])
def test_a_write_to_an_export_changes_nothing_of_ours(mode, version, size):
    x, constant = un.ones(size) * 1, un.function(lambda: un.asarray(np.ones(size)))
    twin, variable = x.copy(), un.Variable(x)
    lent_back = un.from_dlpack(np.from_dlpack(x, copy=False))
    for tensor in (x, x[1:], variable, constant(), lent_back, run(un.copy, x)):
        overwrite_export(tensor, max_version=version)
    assert_equal([x, twin, variable, constant()], list(np.ones((4, size))))


def test_a_write_to_borrowed_memory_spares_its_copies():
    shared = un.from_dlpack(original := np.ones(3))
    twin = shared.copy()
    overwrite_export(shared, max_version=(1, 0))
    assert (original.tolist(), twin.tolist()) == ([0, 0, 0], [1, 1, 1])


def test_a_buffer_outlives_its_producer(mode):
    exported = np.from_dlpack(run(un.square, un.from_dlpack(np.arange(1000.0))), copy=False)
    gc.collect()
    run(un.negative, np.ones(1000))
    np.testing.assert_array_equal(exported, np.arange(1000.0) ** 2)


def test_dlpack_export_does_not_lose_a_gradient(mode):
    with pytest.raises(un.errors.DroppedGradientError, match="stop_gradient"):
        run(un.grad(lambda x: np.from_dlpack(x).sum()), X)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
@pytest.mark.slow
def test_dlpack_with_other_libraries(library):
    if not importlib.util.find_spec(library.partition(".")[0]):
        pytest.skip(f"{library} is not installed")
    # In a process of its own, as both start threads that outlive a test.
    source = f"""
import numpy as np, unified as un, {library} as other
theirs = other.arange(64, dtype=other.float32)
ours = un.from_dlpack(theirs)
assert np.shares_memory(ours.numpy(), np.from_dlpack(theirs))
ours = un.asarray(np.arange(4096, dtype=np.float32))
assert np.shares_memory(ours.numpy(), np.from_dlpack(other.from_dlpack(ours, copy=False)))
if other.__name__ == "torch":
    other.from_dlpack(ours)[:] = 0
print(other.from_dlpack(ours[::-1])[0].item())
"""
    assert run_python(source) == "4095.0"


@pytest.mark.parametrize("kind", [un.asarray, un.Variable])
def test_tensors_pickle_and_deep_copy(kind):
    original = kind(X.astype(np.float32))
    for twin in (pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
        assert (type(twin), twin.dtype) == (type(original), un.float32)
        twin[0] = 0
        assert_equal(twin[1:], X[1:].astype(np.float32))
    assert_equal(original, X.astype(np.float32))


def test_a_pandas_series_is_an_operand_on_either_side(mode):
    import pandas as pd

    series = pd.Series([1.0, 2.0])
    assert_equal(run(un.grad(lambda a: un.sum(a * series + series * a)), 1.0), 6)


@pytest.mark.parametrize("shape", [(3,), (1, 3), (2, 3)])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: np.sum(x, 0, out=out),
        lambda x, out: x.mean(0, out=out),
        lambda x, out: np.add.reduce(x, out=out),
        lambda x, out: np.add.accumulate(x[0], out=out),
        lambda x, out: np.dot(x[0, :2], x, out=out),
        lambda x, out: np.clip(x[0], 1, 2, out=out),
        lambda x, out: np.sin(x[0], out=out),
    ],
)
def test_a_result_is_broadcast_to_out_only_where_numpy_does_so(mode, call, shape):
    def fill(x, out):
        return call(x, out + 0)

    x, out = np.arange(6.0).reshape(2, 3), np.zeros(shape)
    try:
        expected = fill(x, out)
    except ValueError:
        with pytest.raises(ValueError, match="but out= has the shape"):
            run(fill, x, out)
    else:
        assert_close(run(fill, x, out), expected)
