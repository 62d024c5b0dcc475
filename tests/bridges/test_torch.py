"""`to_torch`, against the same functions written in PyTorch."""

import numpy as np
import pytest
from helpers import run_python

import unified as un

torch = pytest.importorskip("torch")
# PyTorch's forward mode loads code of its own that it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
# Its `__array__` has the signature that NumPy 2 has deprecated.
reads_an_array = pytest.mark.filterwarnings("ignore:__array__ implementation")


def model(xp, p, x, index, power=2):
    y = xp.sin(p["w"] @ x) * p["b"][0]
    return {"y": y**power, "picked": (x[index], xp.argmax(x))}


def plain(*args, **kwargs):
    return model(torch, *args, **kwargs)


bridged = un.to_torch(lambda *args, **kwargs: model(un, *args, **kwargs))


def draw(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.manual_seed(0), requires_grad=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nested_values_and_their_gradients_keep_their_dtypes(dtype):
    w, b, x = draw(2, 3, dtype=dtype), draw(dtype=dtype), draw(3, dtype=dtype)

    def results(f):
        found = f({"w": w.T.contiguous().T, "b": [b]}, x, torch.tensor([2, 2]), power=3)
        return found, torch.autograd.grad(found["y"].sum() + found["picked"][0].sum(), [w, b, x])

    torch.testing.assert_close(results(bridged), results(plain))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_pytorchs_own_checks_pass_to_second_order(dtype):
    f = un.to_torch(lambda a, b: (un.sin(a) * un.conj(b) * 0.5, un.sum(abs(a) ** 3)))
    inputs = draw(3, dtype=dtype), draw(1, dtype=dtype)
    assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(f, inputs, check_fwd_over_rev=True)


def test_under_torch_func():
    w, xs = draw(2, 3).detach(), draw(3, 4).detach()

    def curvatures(f):
        def loss(x):
            return f({"w": w, "b": [0.5]}, x, np.array([0]))["y"].sum()

        return torch.vmap(torch.func.hessian(loss), 1)(xs)

    torch.testing.assert_close(curvatures(bridged), curvatures(plain))


def test_a_converted_loop_trains_with_an_optimiser_of_pytorchs():
    @un.to_torch
    @un.convert
    def balance(rate):
        total = 0.0
        for _ in range(100):
            total = total * (1 + rate) + 1
        return total

    rate = torch.tensor(0.0, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.SGD([rate], 1e-8)
    for _ in range(100):
        optimizer.zero_grad()
        ((balance(rate) - (1.002**100 - 1) / 0.002) ** 2).backward()
        optimizer.step()
    assert rate.item() == pytest.approx(0.002)


def test_a_gradient_sees_what_its_own_call_did():
    tensor, array = un.asarray(2.0), np.array(3.0)
    f, x = un.to_torch(lambda x: x * tensor * array), draw()
    first = f(x)
    tensor[...], array[...] = 5, 7
    assert [torch.autograd.grad(y, x)[0].item() for y in (f(x), first)] == [35, 6]


def test_a_result_that_is_not_used_adds_nothing():
    x = torch.zeros((), requires_grad=True)
    assert torch.autograd.grad(un.to_torch(lambda x: (2 * x, un.sqrt(x)))(x)[0], x)[0] == 2


def test_errors_reach_the_caller_or_follow_the_errstate():
    factor, a = un.to_torch(un.linalg.cholesky), -torch.eye(2, requires_grad=True)
    with pytest.raises(np.linalg.LinAlgError):
        factor(a)
    with un.errstate(failure="nan"):
        result = factor(a)
    assert torch.autograd.grad(result[0, 0], a)[0][0, 0].isnan()
    with pytest.raises(un.errors.DTypeError, match="bfloat16"):
        factor(a.bfloat16())
    rng = un.random.default_rng(0)
    with pytest.raises(un.errors.ArgumentError, match="pass random numbers in"):
        un.to_torch(lambda x: x * rng.normal())(a)


def test_neither_library_is_imported_until_it_is_needed():
    source = """
import sys, unified as un
[getattr(un, name) for name in un.__all__]
un.GradientRegistry.default().lookup("Add")
print(sorted({"torch", "jax"} & {*sys.modules}))
sys.modules["torch"] = None
try:
    un.to_torch(abs)
except un.errors.MissingDependencyError as error:
    print(error.args[0])"""
    assert run_python(source) == "[]\nto_torch needs torch: pip install torch"


@reads_an_array
def test_a_change_to_a_captured_tensor_is_seen():
    weights = torch.ones(3)
    total = un.to_torch(lambda x: np.sum(x * weights))
    assert total(torch.ones(3)) == 3
    weights.data.mul_(2)
    assert total(torch.ones(3)) == 6


@reads_an_array
def test_a_captured_parameter_is_refused():
    weights = torch.ones(3, requires_grad=True)
    with pytest.raises(un.errors.ArgumentError, match="none of its arguments"):
        un.to_torch(lambda x: np.sum(x * weights))(torch.ones(3))


def test_a_write_to_an_argument_warns():
    def bump(x):
        x[0] += 5
        return x.sum()

    with pytest.warns(un.errors.LostWriteWarning, match="only a copy"):
        assert un.to_torch(un.convert(bump))(torch.ones(3)) == 8


def test_a_compiled_function_keeps_its_static_arguments():
    spread = un.function(lambda x, dt: x * np.ones(round(1 / dt)), static=["dt"])
    assert un.to_torch(spread)(torch.tensor(2.0), 0.5).tolist() == [2, 2]
