"""Real losses that are computed through complex numbers or Fourier transforms. See `workloads`."""

# ruff: noqa: D103

import numpy as np


def _normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape)


def _complex_normal(*shape):
    real, imag = _normal(2, *shape)
    return real + 1j * imag


def coating(lib):
    """The reflection of a film on glass, over many wavelengths."""
    xp = lib.xp

    def loss(thickness, permittivity):
        index = xp.sqrt(permittivity)
        outer, inner = (1 - index) / (1 + index), (index - 1.5) / (index + 1.5)
        delay = xp.exp(2j * index * thickness)
        return xp.sum(xp.abs((outer + inner * delay) / (1 + outer * inner * delay)) ** 2)

    return loss, 1 + _normal(40_000) / 10, 4 + 1j + _complex_normal(40_000) / 10


def hologram(lib):
    xp = lib.xp

    def loss(phase, image):
        far_field = xp.fft.fft2(xp.exp(1j * phase), norm="ortho")
        return xp.mean((xp.abs(far_field) - image) ** 2)

    return loss, _normal(256, 256), np.abs(_normal(1, 256, 256)[0])


def interferometer(lib, n=96):
    """Phase shifters between fixed mixers."""
    xp = lib.xp

    def loss(angles, mixer, light):
        for layer in range(4):
            light = (light * xp.exp(1j * angles[layer])) @ mixer
        return xp.sum(xp.abs(light[:, : n // 2]) ** 2)

    return loss, _normal(4, n), np.linalg.qr(_complex_normal(n, n))[0], _complex_normal(128, n)


def resonances(lib, n=12):
    """The response of a damped structure, with a solve for each frequency."""
    xp = lib.xp

    def loss(stiffness, inertia, force):
        return xp.sum(xp.abs(xp.linalg.solve(stiffness * (1 + 0.05j) - inertia, force)) ** 2)

    inertia = np.linspace(0, 3, 200)[:, None, None] * np.eye(n)
    return loss, 2 * np.eye(n) + _normal(n, n) / 20, inertia, _complex_normal(200, n, 1)


def oscillator(lib):
    """A driven amplitude that saturates."""

    def loss(drive):
        def step(z, push):
            return z + 0.02 * ((0.1 + 1j) * z - z * z * lib.xp.conj(z) + push), None

        return lib.xp.real(lib.scan(step, lib.xp.asarray(0.5 + 0j), drive)[0])

    return loss, _normal(1000)


def gate(lib):
    """A qubit under pulses, with a matrix exponential for each."""
    xp = lib.xp

    def loss(pulses, drift, control):
        def step(state, pulse):
            return lib.expm(-0.1j * (drift + pulse * control)) @ state, None

        return xp.abs(lib.scan(step, xp.asarray([1 + 0j, 0]), pulses)[0][1]) ** 2

    return loss, _normal(200), np.diag([1.0 + 0j, -1]), np.array([[0, -1j], [1j, 0]])


def burgers(lib, n=512):
    """Steps of a spectral method."""
    xp = lib.xp

    def loss(u, k):
        def step(modes, _):
            flux = xp.fft.rfft(xp.fft.irfft(modes) ** 2 / 2)
            return (modes - 0.001j * k * flux) / (1 + 1e-4 * k * k), None

        return xp.sum(xp.fft.irfft(lib.scan(step, xp.fft.rfft(u), None, length=100)[0]) ** 4)

    return loss, np.sin(np.arange(n) * 2 * np.pi / n), np.arange(n // 2 + 1.0)


COMPLEX_WORKLOADS = (coating, hologram, interferometer, resonances)
COMPLEX_LOOP_WORKLOADS = (oscillator, gate, burgers)
