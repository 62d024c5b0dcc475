"""Fourier transforms, beyond their records."""

import numpy as np
import pytest

import unified as un

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
X = np.random.default_rng(0).normal(size=(3, 4))


def assert_like_numpy(name, x, **options):
    found = un.function(lambda x: getattr(un.fft, name)(x, **options))(x)
    expected = getattr(np.fft, name)(x, **options)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    tolerance = 20 * np.finfo(np.result_type(expected.dtype, x.dtype, 1.0)).eps
    np.testing.assert_allclose(found.numpy(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ONE_AXIS)
def test_edges(name, mode):
    assert_like_numpy(name, np.ones((0, 3)))
    assert_like_numpy(name, X, n=1)
    assert_like_numpy(name, X > 0, norm=None)
    assert_like_numpy(name, np.array([1, np.nan, 2, 3]))
    assert getattr(un.fft, name)(np.ones(0), 3).numpy().any() == np.False_
    half = X.astype(np.float16)
    assert getattr(un.fft, name)(half).dtype == getattr(np.fft, name)(half).dtype


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_lengths_and_axes(name, mode):
    assert_like_numpy(name, X, s=(-1, 5), axes=(0, 1))
    assert_like_numpy(name, X, s=(2, -1), axes=(0, 1))
    assert_like_numpy(name, X, axes=(0,))
    ours = getattr(un.fft, name)
    np.testing.assert_array_equal(ours(X, (3,)), ours(X, (3,), (-1,)))


def test_no_axes():
    assert un.fft.fftn(X, axes=()).tolist() == X.tolist()
    assert un.fft.fftshift(2.0).item() == 2
    with pytest.raises(un.errors.ShapeError, match="at least one axis"):
        un.fft.rfftn(X, axes=())


def test_rfft_refuses_complex_values():
    with pytest.raises(un.errors.DTypeError, match="use fft"):
        un.fft.rfft([1j, 2])


def test_frequencies_take_a_dtype():
    assert un.fft.fftfreq(4, 0.5, dtype=un.float32, device="cpu").dtype == un.float32
    assert un.fft.rfftfreq(4, d=0.5).tolist() == [0, 0.5, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 6, 7])
def test_the_energy_of_a_spectrum_has_the_gradient_of_that_of_its_signal(n, dtype, mode):
    def energy(x):
        return un.sum(abs(un.fft.fft(un.fft.irfft(un.fft.rfft(x), n), norm="ortho")) ** 2)

    x = X.ravel()[:n].astype(dtype)
    gradient = un.function(un.grad(energy))(x)
    assert gradient.dtype == dtype
    np.testing.assert_allclose(gradient, 2 * x, atol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("way", ["forward", "reverse"])
def test_the_jacobian_is_the_matrix_of_the_transform(way, mode):
    jacobian = un.jacobian(lambda x: un.imag(un.fft.rfft(x)), mode=way)
    expected = np.fft.rfft(np.eye(4), axis=0).imag
    np.testing.assert_allclose(un.function(jacobian)(X[0]), expected, atol=1e-15)


def test_a_row_that_is_not_selected_adds_nothing(mode):
    def first_row(x):
        return un.sum(un.real(un.fft.rfft(un.sqrt(x)))[0])

    gradient = un.function(un.grad(first_row))(np.array([[1.0, 1, 1], [0, -1, 0]]))
    np.testing.assert_allclose(gradient, [[1, 0.25, 0.25], [0, 0, 0]])
