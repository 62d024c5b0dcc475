"""Plain programs that read and write elements in loops. Each is a function of a square matrix."""

import math

import numpy as np


def recurrence(a):
    x = a.ravel()
    y = np.zeros(len(x))
    for i in range(1, len(x)):
        y[i] = math.sin(y[i - 1]) + x[i] * y[i // 2] / 4 + x[i]
    return np.sum(y**2)


def sweeps(a):
    u = np.zeros_like(a)
    for _ in range(2):
        for i in range(1, len(a) - 1):
            for j in range(1, len(a) - 1):
                u[i, j] = (u[i - 1, j] + u[i, j + 1]) / 4 + a[i, j] / (1 + u[i, j] ** 2)
    return np.sum(u**2)


def triangle(a):
    u = a.copy()
    for i in range(len(a)):
        for j in range(i):
            if a[i, j] > 0:
                u[i, j] = np.tanh(u[j, i] * u[i - 1, j])
            else:
                u[j, i] *= u[i, j]
    return np.sum(np.sin(u))


def columns(a):
    u = a.copy()
    for j in range(1, len(a)):
        u[:, j] = np.sin(u[:, j - 1]) * a[j]
    return np.sum(u**2)


def substitution(a):
    x = np.zeros(len(a))
    for i in range(len(a)):
        x[i] = np.cos(a[i, 0] - a[i, :i] @ x[:i] / len(a))
    return np.sum(x**2)


def reads_then_writes(a):
    """The inner loop only reads the array that the outer one writes."""
    x = a.ravel().copy()
    for i in range(len(x)):
        total, k = 0.0, 0
        while k < 2 + (x[i] > 0):
            total += x[i - k] * x[i - 2 * k]
            k += 1
        x[i] = np.tanh(total)
    return np.sum(x**2)


def sparse_updates(a):
    """A branch writes to a few places, some of them twice."""
    x, places = a.ravel().copy(), np.array([0, 1, 0])
    for i in range(len(x) - 1):
        if x[i] > 0:
            x[i + places] = np.sin(x[i + places] * x[i - 1] + places)
    return np.sum(x**2)


def factorise(a):
    lower = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i):
            lower[i, j] = (a[i, j] - lower[i, :j] @ lower[j, :j]) / lower[j, j]
        lower[i, i] = np.sqrt(10 * len(a) + a[i, i] - lower[i, :i] @ lower[i, :i])
    return np.sum(np.sin(lower))


def eliminate(a):
    u = a + len(a) * np.eye(len(a))
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            if a[i, k] > -1:
                total = 0.0
                for j in range(k):
                    total += u[i, j] * u[j, k]
                u[i, k] = (u[i, k] - total) / u[k, k]
    return np.sum(np.sin(u))


def stale_row(a):
    """A row is read before an inner loop overwrites it, and used afterwards."""
    u, total = a.copy(), 0.0
    for i in range(len(a)):
        before = u[i].copy()
        for j in range(len(a)):
            u[i, j] = np.tanh(u[i] @ u[j]) / len(a)
        total += np.sin(before) @ u[i]
    return total


def writes_constants(a):
    """No gradient passes through the inner loop or the branch, but their writes are undone."""
    u, total = np.ones_like(a), 0.0
    for i in range(len(a)):
        for k in range(len(a)):
            total += np.sin(u[k] @ a[i] / len(a))
        for j in range(i):
            u[i, j] = 1 / (1 + j)
        if a[i, i] > 0:
            u[i, i] = 2.0
    return total


def from_a_copy(a):
    """The inner loop reads the array as it was before that loop."""
    u = a.copy()
    for i in range(len(a)):
        old = u.copy()
        for j in range(len(a)):
            u[i, j] = np.tanh(old[j] @ u[i]) / 2
    return np.sum(u**2)


def follows_links(a):
    """Where a step writes depends on the array that it writes to."""
    x, links = a[0].copy(), np.arange(len(a))[::-1].copy()
    for i in range(len(a)):
        x[i] = np.sin(x[links] @ a[i] / len(a))
        links[links[i]] = int(a[i, i] > 0)
    return np.sum(x**2)


def through_views(a):
    """Elements and rows of transposes, reshapes and diagonals, which lie in the matrix itself."""
    u = a.copy()
    turned, flat, inner = u.T, u.ravel(), u[1:, ::-1].T[:, None]
    pairs, diagonal = u[:-1].reshape(len(a), -1), np.diagonal(u)
    for i in range(1, len(a) - 1):
        turned[i, i - 1] = np.sin(flat[3 * i + len(a) - 5] * diagonal[i])
        flat[len(a) * i - 2 : len(a) * i + 2] *= np.cos(inner[i, 0, i - 1])
        inner[i, :, :i] += np.tanh(turned[i + 1, 1 : i + 1]) * pairs[i, i - 1]
        pairs[i] = np.sin(pairs[i - 1] + u.flat[i])
    return np.sum(u**2)


def rescales(a):
    """Now and then, a branch reads or replaces the whole array."""
    x, total = a.ravel().copy(), 0.0
    for i in range(1, len(x)):
        x[i] = np.sin(x[i - 1] * x[i] + 1)
        if i % (len(x) // 3) == 0:
            x = np.tanh(x / np.sqrt(np.mean(x**2)))
        if i % (len(x) // 4) == 0:
            total += np.sum(np.cos(x))
    return total + np.sum(x**2)


def sifts(a):
    """A `while` swaps elements, and another branch in it chooses which."""
    heap = a.ravel().copy()
    for start in range(len(heap) // 2):
        i = start
        while 2 * i + 1 < len(heap):
            child = 2 * i + 1
            if child + 1 < len(heap) and heap[child + 1] > heap[child]:
                child += 1
            if heap[i] >= heap[child]:
                break
            heap[i], heap[child] = heap[child], heap[i]
            i = child
    return np.sin(heap) @ a.ravel()


def relaxes(a):
    """An inner loop with traced bounds reads the array that the outer one writes."""
    weights, x = a.ravel(), np.ones(a.size)
    for i in range(len(x)):
        total = weights[i]
        for k in range(i // 2, i // 2 + i % 3):
            total -= weights[k] * x[k] / 4
        x[i] = total / 2
    return x @ x


def adds_at(a):
    """NumPy's functions that write, on a few elements."""
    x = a.ravel().copy()
    for i in range(len(x)):
        places = i // np.array([2, 2, 3])
        np.add.at(x, places, np.sin(x[places] + x[i]) / 9)
    return np.sum(x**2)


def segments(a):
    """Slices whose bounds depend on the data, so that each could be the whole array."""
    x, start = a.ravel().copy(), 0
    for i in range(len(a)):
        stop = start + int(len(a) * (0.5 + 0.4 * np.tanh(a[i, 0])))
        x[start:stop] *= np.cos(x[start:stop] + a[0, i])
        start = stop - 2
    return np.sum(x**2)


#: Programs whose work is proportional to the size of the matrix, as their memory should be.
LINEAR = [recurrence, sweeps, triangle, columns, substitution, reads_then_writes, sparse_updates]
LINEAR += [through_views, sifts, relaxes, adds_at]
#: These read far more than they write, and should still store no more than they write.
CUBIC = [factorise, eliminate, stale_row, writes_constants]
ALL = [*LINEAR, *CUBIC, from_a_copy, follows_links, segments, rescales]
