"""`to_jax`, against the same functions written in JAX."""

import numpy as np
import pytest

import unified as un

jax = pytest.importorskip("jax")
jnp = jax.numpy
SCALES = np.array([0.1, 0.2], np.float32)


def model(xp, p, x, index):
    y = xp.sin(p["w"] @ x) * p["b"] * SCALES
    return {"y": xp.abs(xp.exp((1 + 1j) * y) - 1), "picked": (x[index], xp.argmax(x))}


def loss(f):
    def total(p, x):
        found = f(p, x, jnp.array([2, 2]))
        return found["y"].sum() + found["picked"][0].sum() ** 2

    return total


TRANSFORMS = {
    "call": lambda f: lambda p, xs: f(p, xs[0, 0], np.array([1])),
    "grad": lambda f: lambda p, xs: jax.grad(loss(f), (0, 1))(p, xs[0, 0]),
    "jit": lambda f: jax.jit(lambda p, xs: jax.value_and_grad(loss(f))(p, xs[0, 0])),
    "vmap of grad": lambda f: jax.vmap(jax.vmap(jax.grad(loss(f)), (None, 0)), (None, 1)),
    "grad of vmap": lambda f: jax.jit(
        jax.grad(lambda p, xs: jax.vmap(loss(f), (None, 0))(p, xs[0]).sum())
    ),
    "second order": lambda f: lambda p, xs: jax.jacrev(jax.grad(loss(f), 1), 1)(p, xs[0, 0]),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_under_jaxs_transforms(name, dtype):
    rng = np.random.default_rng(0)
    with jax.enable_x64(dtype is np.float64):
        w, b, xs = (jnp.asarray(rng.normal(size=x), dtype) for x in ((2, 3), (), (4, 2, 3)))
        ours, theirs = (
            jax.tree.leaves(TRANSFORMS[name](f)({"w": w, "b": b}, xs))
            for f in (un.to_jax(lambda *args: model(un, *args)), lambda *args: model(jnp, *args))
        )
    for one, other in zip(ours, theirs, strict=True):
        assert isinstance(one, jax.Array)
        np.testing.assert_allclose(one, other, 1000 * np.finfo(dtype).eps, strict=True)


def test_complex_gradients_follow_jaxs_convention():
    z = jnp.array(1 + 2j)
    assert jax.grad(un.to_jax(lambda z: un.imag(z**2)))(z) == jax.grad(lambda z: (z**2).imag)(z)


def test_in_32_bits_a_function_may_still_work_in_64():
    offset = un.asarray(1e10)
    f = un.to_jax(lambda x: ((x + offset) - offset) ** 2)
    assert jax.jit(jax.value_and_grad(f))(3.0) == (9, 6)


def test_subnormal_numbers_are_kept_under_jit():
    through_subnormals = un.to_jax(lambda x: x * 2.0**-100 * 2.0**-40 * 2.0**100)
    assert jax.jit(through_subnormals)(1.0) == 2.0**-40


def test_errors_reach_the_caller():
    factor = un.to_jax(un.linalg.cholesky)
    with pytest.raises(np.linalg.LinAlgError):
        jax.grad(lambda a: factor(a).sum())(-jnp.eye(2))
    with pytest.raises(jax.errors.JaxRuntimeError, match="not positive definite"):
        jax.jit(factor)(-jnp.eye(2)).block_until_ready()
    with pytest.raises(un.errors.MatrixShapeError):
        jax.jit(factor)(jnp.ones(2))


def test_an_integer_that_jax_would_wrap_raises():
    with pytest.raises(un.errors.RangeError, match="jax_enable_x64"):
        un.to_jax(np.sum)(jnp.array([2**30] * 3))
