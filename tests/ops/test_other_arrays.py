"""Array types with a meaning of their own get their turn, as NEP 13 and NEP 18 ask."""

import operator
import sys
import types

import dask.array
import numpy as np
import pandas as pd
import pytest
from helpers import assert_equal, run

import unified as un

X = np.array([2.0, 3.0])
ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
]
OPERATORS = [getattr(operator, x) for x in [*ARITHMETIC, "eq", "ne", "lt", "ge"]] + [divmod]


class Answering:
    """It has no operators, and says which function it was asked."""

    def __array__(self, dtype=None, copy=None):
        return X

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return ufunc.__name__, [x is self for x in inputs], [*options]

    def __array_function__(self, function, types, args, kwargs):
        return function.__name__


class Wrapped(np.lib.mixins.NDArrayOperatorsMixin):
    """It holds any array, as a quantity of Pint does."""

    def __init__(self, inner):
        self.inner = inner

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return Wrapped(getattr(ufunc, method)(*[getattr(x, "inner", x) for x in inputs], **options))


class Subclass(np.ndarray):
    """It computes through the methods of its base class, as a quantity of Astropy does."""

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        plain = [np.asarray(x) if isinstance(x, Subclass) else x for x in inputs]
        result = super().__array_ufunc__(ufunc, method, *plain, **options)
        return result if result is NotImplemented else result.view(Subclass)

    def __array_function__(self, function, types, args, kwargs):
        result = super().__array_function__(function, types, args, kwargs)
        return result if result is NotImplemented else result.view(Subclass)


@pytest.mark.parametrize("kind", [un.asarray, un.Variable])
@pytest.mark.parametrize(
    "use",
    [
        *OPERATORS,
        *[lambda x, y, f=f: f(y, x) for f in OPERATORS],
        operator.iadd,
        np.hypot,
        np.add.outer,
        np.dot,
        lambda x, y: np.concatenate([x, y]),
        lambda x, y: np.sin(x, out=y),
        lambda x, y: np.sin(x, out=x, where=y),
    ],
)
def test_another_type_is_asked_what_an_array_would_ask_it(kind, use):
    assert use(kind(X), Answering()) == use(X.copy(), Answering())


def test_a_type_that_refuses_ufuncs_gets_its_reflected_operator():
    class Refusing(Answering):
        __array_ufunc__ = None

        def __rmul__(self, other):
            return "mine"

    assert un.ones(2) * Refusing() == "mine"
    for use in (operator.add, operator.imul):
        with pytest.raises(TypeError):
            use(un.ones(2), Refusing())


def test_gradients_pass_through_a_wrapper(mode):
    assert_equal(run(un.grad(lambda t: un.sum((t * Wrapped(X) + t).inner)), X), X + 1)


@pytest.mark.parametrize("use", [operator.mul, lambda x, y: y - x, np.hypot, np.outer])
def test_a_subclass_of_ndarray_gets_the_values(use):
    other = (X + 1).view(Subclass)
    result = use(un.asarray(X), other)
    assert type(result) is Subclass
    assert result.tolist() == use(X, X + 1).tolist()
    with pytest.raises(un.errors.DroppedGradientError):
        un.grad(lambda t: use(t, other).sum())(X)


def test_an_update_in_place_reaches_the_tensor():
    for other in (Wrapped(X), X.view(Subclass)):
        operator.imul(t := un.asarray(X), other)
        assert_equal(t, X * X)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("use", [operator.mul, np.multiply])
def test_a_matrix_counts_as_a_plain_array_and_warns(use):
    with pytest.warns(un.errors.NumPyMismatchWarning, match="element by element"):
        assert_equal(un.grad(lambda t: un.sum(use(t, np.matrix(X))))(np.ones(2)), X)


@pytest.mark.parametrize("kind", [pd.Series, pd.Index, pd.array, dask.array.from_array])
@pytest.mark.parametrize("use", [operator.mul, np.multiply])
def test_containers_of_plain_values_stay_plain(kind, use):
    assert_equal(un.grad(lambda t: un.sum(use(t, kind(X))))(np.ones(2)), X)


@pytest.mark.parametrize("use", [operator.mul, np.multiply, np.dot])
def test_a_masked_array_is_refused(use):
    with pytest.raises(un.errors.DTypeError, match="mask"):
        use(un.ones(2), np.ma.array(X))


@pytest.mark.parametrize("name", ["numpy.ma", "pandas"])
def test_a_module_that_another_thread_is_still_importing_does_no_harm(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    scale = [2.0]
    double = un.convert(lambda x: np.array([v * scale[0] for v in x]) + np.zeros(2))
    assert_equal(un.function(double, implementation="graph")(X), 2 * X)
