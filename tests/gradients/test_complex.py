"""The convention for complex derivatives: a gradient points uphill."""

import numpy as np
import pytest
from helpers import assert_close, run

import unified as un


def squared_size(z):
    return un.real(z) ** 2 + un.imag(z) ** 2


def test_a_gradient_points_uphill(mode):
    for gradient in (un.function(un.grad(squared_size)), un.grad(un.function(squared_size))):
        assert_close(gradient(1 + 2j), 2 + 4j)
    assert_close(un.numerical_gradient(squared_size, 1 + 2j), 2 + 4j)


def test_a_real_argument_through_complex_values(mode):
    assert_close(run(un.grad(lambda t: un.imag(un.exp(2j * t))), 0.3), 2 * np.cos(0.6))


def test_seeds_follow_the_same_convention(mode):
    def by_tape(z, seed):
        with un.Tape() as tape:
            tape.watch(z)
            y = z**2
        return tape.gradient(y, z, seed)

    z, seed = np.array(1 + 2j), np.array(3 - 1j)
    expected = seed * np.conj(2 * z)
    assert_close(run(by_tape, z, seed), expected)
    assert_close(run(lambda z, seed: un.vjp(un.square, z)[1](seed)[0], z, seed), expected)
    assert_close(run(lambda z, v: un.jvp(un.square, (z,), (v,))[1], z, seed), 2 * z * seed)
    assert_close(run(lambda z, v: un.hvp(squared_size, (z,), (v,))[0], z, seed), 2 * seed)


def test_a_users_rule_is_written_as_for_real_values(mode):
    @un.custom_gradient
    def cube(z):
        return z * z * z, lambda g: g * 3 * z * z

    z = 1 + 2j
    assert_close(run(un.grad(lambda z: un.real(cube(z))), z), np.conj(3 * z * z))
    assert_close(un.hvp(lambda z: un.real(cube(z)), (z,), (1j,))[0], np.conj(6j * z))


def test_through_a_loop(mode):
    def power(z):
        return un.real(un.scan(lambda y, _: (y * z, None), z, length=2)[0])

    assert_close(run(un.grad(power), np.array(1 + 2j)), np.conj(3 * (1 + 2j) ** 2))


@pytest.mark.parametrize(
    "call",
    [
        lambda: un.grad(un.square)(1j),
        lambda: un.jacobian(un.real)(1j),
        lambda: un.jacobian(lambda x: x * 1j)(1.0),
        lambda: un.jvp(un.sin, (1.0,), (1j,)),
    ],
)
def test_what_has_no_single_meaning_is_refused(call):
    with pytest.raises(un.errors.DTypeError, match="complex128"):
        call()
