"""Small plain programs of one vector. Each has to mean the same when it is converted."""

import cmath
import collections
import contextlib
import dataclasses
import functools
import itertools
import math
import operator
from math import exp

import numpy as np
import scipy.linalg
import scipy.special
from converting import M, collect
from scipy.linalg import cholesky as upper_factor

IDIOMS = []
idiom = collect(IDIOMS)
GROUPS = np.array([0, 1, 1, 2, 2, 2])

# Branches


@idiom
def if_elif_else(x):
    if x[0] > 2:
        y = x * 2
    elif x[1] > 0.5:
        y = np.sin(x)
    else:
        y = np.zeros(6)
    return y


@idiom
def early_returns(x):
    if x[0] > 2.5:
        return x[1]
    y = x[2] * x[3]
    if y > 100:
        return 0
    return y**2


@idiom
def returns_in_every_case_without_else(x):
    if x[0] < 1:
        return x[1]
    elif x[0] >= 1:
        return x[2] ** 2


@idiom
def bound_on_one_side_and_used_on_that_side(x):
    if x[0] > 1:
        scale = x[1] ** 2
    total = x[2]
    if x[0] > 1:
        total = total * scale
    return total


@idiom
def temporaries_of_other_shapes(x):
    if x[0] > 1:
        work = x[:2]
        total = work.sum()
    else:
        work = np.outer(x, x)
        total = work.max()
    return total


@idiom
def short_circuits_guard_an_index(x):
    i = int(x[0] * 3)
    return x[i] if i < 6 and x[i] > 0 else -x[0]


@idiom
def chains_and_negations(x):
    return x[3] if 0.3 < x[0] <= x[1] < 1 and not x[2] > 5 else x[4] * x[5]


@idiom
def or_gives_an_operand(x):
    return (max(x[0] - 1, 0.0) or x[1]) * (x[2] and x[3])


@idiom
def a_write_on_one_side(x):
    y = np.ones(6)
    if x[0] > 1:
        y[::2] = x[:3]
    return y * x


@idiom
def writes_to_a_chosen_array(x):
    a, b = x.copy(), x**2
    chosen = a if x[0] > 1 else b
    chosen[0] = 5 * x[1]
    b[1] = 7.0
    return np.concatenate([a, b, chosen])


@idiom
def writes_to_a_chosen_row(x):
    a = np.outer(x, x)
    row = a[0] if x[0] > 1 else a[3]
    row *= x
    return a


@idiom
def appends_on_both_sides(x):
    items = [x[0]]
    for i in range(3):
        if x[i] > 1:
            items.append(x[i] ** 2)
        else:
            items.append(0)
    return np.array(items)


@idiom
def walrus_and_match(x):
    if (size := x[0] * 2) > 1:
        size = size**2
    match len(x), "slope":
        case 6, str(name) if name:
            return size * len(name)
    return 0.0


@idiom
def membership(x):
    return x[1] if int(x[0]) in (0, 5) and 7.0 not in x else x[2]


# Loops


@idiom
def search_with_else(x):
    for value in x:
        if value > 2.8:
            found = value**2
            break
    else:
        found = x[0]
    return found


@idiom
def return_from_nested_loops(x):
    for i in range(6):
        for j in range(i):
            if x[i] * x[j] > 3:
                return x[i] - 2 * x[j]
    return 0.0


@idiom
def continue_and_break(x):
    total = 0
    for i in range(40):
        if i % 3 == 0:
            continue
        total += x[i % 6] ** 2
        if total > 20:
            break
        total *= 1.01
    return total + i


@idiom
def while_with_else_and_walrus(x):
    y, steps = x[0], 0
    while (gap := 9 - y) > 0:
        y += x[1] + 0.1 * gap
        steps += 1
        if steps > 100:
            break
    else:
        y *= 2
    return y * gap


@idiom
def newton_until_it_settles(x):
    root = 1.0
    while True:
        step = (root * root - x[0]) / (2 * root)
        root -= step
        if abs(step) < 1e-14:
            return root


@idiom
def starts_from_none(x):
    previous, total = None, 0.0
    for i in range(30):
        if previous is not None:
            total += previous * x[i % 6]
        previous = x[(i * 5) % 6]
    return total


@idiom
def starts_from_none_with_a_traced_count(x):
    previous, total = None, x[0]
    for i in range(int(x[0] * 2)):
        if previous is not None:
            total += previous * x[i]
        previous = x[i]
    return total


@idiom
def a_number_becomes_a_vector(x):
    total, seen = 1.0, 0.0
    for i in range(20):
        seen += np.sum(total)
        total = total * 0.9 + x / (i + 1)
    return total * seen


@idiom
def first_bound_in_a_later_step(x):
    total = 0.0
    for i in range(20):
        if i > 3:
            total += last * x[0]  # noqa: F821
        if i > 1:
            last = x[i % 6]  # noqa: F841
    return total


@idiom
def ranges_of_every_kind(x):
    total, n = 0.0, int(x[0] * 2)
    for i in range(5, n, -2):
        total += x[i]
    for i in range(-6, 0, 1 + n):
        total += x[i] ** 2
    for i in reversed(range(n)):
        total = total * 0.5 + x[i]
    return total


@idiom
def zips_enumerates_and_products(x):
    total = 0.0
    for k, (a, b) in enumerate(zip(x, reversed(x), strict=True), start=2):
        total += k * a * b**2
    for i, j in itertools.product(range(6), range(5)):
        total += M[i, j] * x[i] * x[j]
    for (i, j), value in np.ndenumerate(M):
        total += value * x[i] / x[j]
    for i, j in np.ndindex(3, 4):
        total += x[i + j]
    return total


@idiom
def counts_without_end(x):
    total = 0.0
    for k in itertools.count(1):
        total += x[0] / k
        if total > 1.5:
            break
    return total * k


@idiom
def layers_of_different_sizes(x):
    layers = [M[:5], M[:4, :5], M[:3, :4], M[:3, :3], M[:2, :3], M[:1, :2]]
    for i in range(len(layers)):
        x = np.tanh(layers[i] @ x)
    return x


@idiom
def keys_made_from_the_counter(x):
    weights = {f"w{i}": x[i] * i for i in range(6)}
    total = 0.0
    for i in range(6):
        total += weights[f"w{i}"] ** 2
    return total


@idiom
def large_known_integers(x):
    factorial = 1
    for k in range(1, 30):
        factorial *= k
    return x * (factorial % 1009)


@idiom
def known_after_a_compiled_loop(x):
    grid, count, total = np.zeros(50), 0, 0.0
    for i in range(50):
        grid[i] = 0.1 * i
        total += x[i % 6] * grid[i]
        if i % 5 == 0:
            count += 1
    weights = scipy.special.struve(1, grid)[grid > 1][:count]
    return total * weights * np.ones(count) * len([0] * count)


@idiom
def a_known_array_that_the_loop_changes(x):
    flags, total = np.zeros(2), 0.0
    for i in range(12):
        if flags[0] < 3:
            total += x[i % 6]
        flags[0] += 1
    return total


# Views and other names


@idiom
def slices_taken_before_the_loop(x):
    u = np.linspace(0, 1, 6) ** 2
    middle, left, right = u[1:-1], u[:-2], u[2:]
    for _ in range(30):
        middle += 0.05 * x[1:-1] * (left - 2 * middle + right)
    return u


@idiom
def views_of_every_kind_see_a_write(x):
    a = np.zeros((3, 4), order="F")
    b = np.ones((2, 6))
    views = [a.T, a[::-1, 1::2], a[1], a.diagonal(), b.reshape(3, 4), b.ravel()[3:9], b[:, None]]
    a[1, 1:] = x[:3]
    b[1] = x
    views[4][0, 1] = x[5] ** 2
    views[0][3, 0] = x[4]
    return np.concatenate([np.ravel(view) for view in (*views, a, b)])


@idiom
def elimination(x):
    a = M @ M.T + np.diag(x)
    for k in range(5):
        pivot = a[k]
        a[k] /= a[k, k]
        for i in range(k + 1, 6):
            a[i] -= a[i, k] * pivot
    return a


@idiom
def pivoting_swaps_rows(x):
    a = M * x
    for k in range(6):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
        a[k + 1 :, k:] -= np.outer(a[k + 1 :, k] / a[k, k], a[k, k:])
    return np.triu(a)


def _jacobi(u, w, steps):
    for _ in range(steps):
        w[1:-1] = 0.5 * (u[2:] + u[:-2]) + 0.1
        u, w = w, u


@idiom
def the_caller_keeps_its_own_buffers(x):
    a, b = x.copy(), x**2
    _jacobi(a, b, 31)
    _jacobi(a, b, int(x[0] * 3))
    return a * b


@idiom
def three_buffers_in_turn(x):
    old, now, new = np.zeros(6), x.copy(), np.zeros(6)
    first = old
    for _ in range(10):
        for i in range(1, 5):
            new[i] = 2 * now[i] - old[i] + 0.1 * (now[i - 1] - 2 * now[i] + now[i + 1])
        old, now, new = now, new, old
    return now + 3 * first


@idiom
def may_still_be_the_first_array(x):
    start = x.copy()
    y = start
    while y[0] < 1:
        y = y * 1.5
    y[1] = 0.0
    return start + 2 * y + (y is start)


@idiom
def the_last_row_is_carried(x):
    out, last = np.zeros((9, 6)), x
    for i in range(9):
        out[i] = np.sin(last) + x
        last = out[i]
    return out * last


@idiom
def state_unpacked_from_one_array(x):
    q, p = x[:3].copy(), x[3:].copy()
    for _ in range(12):
        q, p = np.array([q + 0.1 * p, p - 0.1 * np.sin(q)])
        q *= 0.99
    return q * p


@idiom
def keeps_the_best_row(x):
    rows = np.sin(np.outer(x, x))
    best, score = rows[0], -np.inf
    for row in rows:
        if row.sum() > score:
            best, score = row, row.sum()
    return best * score


@idiom
def scalars_are_not_shared(x):
    alpha, out = x[0], np.zeros(8)
    for i in range(8):
        mu = alpha
        mu += x[1] * i
        out[i] = mu
    return out * alpha


@idiom
def integer_arrays_truncate(x):
    counts = np.zeros(6, dtype=int)
    for i in range(6):
        counts[i] = x[i] * 3
    return counts * x


@idiom
def a_rolled_array_is_a_new_one(x):
    a = np.roll(x, 1)
    b = a if x[0] > 1 else 2 * x
    b[0] = x[1] ** 2
    return a + 3 * b


@idiom
def two_names_for_one_view_of_a_new_array(x):
    if x[0] > 1:
        a = b = np.sin(x)[1:4]
    else:
        a, b = x[:3].copy(), np.ones(3)
    a[0] = x[1] ** 2
    return a + 3 * b + (a is b)


# Traced lengths


@idiom
def triangular_solve(x):
    lower, y = np.tril(M) + 4 * np.eye(6), np.zeros(6)
    for i in range(6):
        y[i] = (x[i] - lower[i, :i] @ y[:i]) / lower[i, i]
    for i in range(5, -1, -1):
        y[i] -= np.dot(lower[i + 1 :, i], y[i + 1 :])
    return y


@idiom
def moving_windows(x):
    out = np.empty(6)
    for i in range(6):
        window = x[max(0, i - 2) : i + 1]
        out[i] = window.mean() + window.max() + np.std(x[i : i + 3]) + len(window) * window[-1]
    return out


@idiom
def slices_of_every_kind(x):
    k, y = int(x[0] * 2), x.copy()
    y[k::2] *= 2
    y[-k:] += y[:k].sum()
    y[k::-1] = x[: k + 1]
    y[:k] += np.flip(y[:k])
    return y + np.prod(x[k - 4 : k]) + np.linalg.norm(x[k:]) + np.cumsum(x[k:])[-1]


@idiom
def a_window_of_fixed_length(x):
    return x[int(x[0]) : int(x[0]) + 3] * np.array([1, 2, 3]) * x[int(x[1]) :][:3]


@idiom
def compressed_rows(x):
    starts, columns = np.array([0, 2, 2, 5, 6, 6, 6]), np.array([1, 4, 0, 2, 5, 3])
    out = np.zeros(6)
    for i in range(6):
        part = slice(starts[i], starts[i + 1])
        out[i] = x[part] @ x[columns[part]]
        out[columns[part]] += 1
    return out


@idiom
def masks(x):
    y = x.copy()
    y[y > 1] *= -1
    y[y > 0] = np.sqrt(y[y > 0])
    y[np.where(x > 2)] += 1
    y[x < 1.5] += x[x < 1.5][::-1]
    return y + x[x > 2].mean() + x[x > 1][0] + len(x[x > 1]) + np.log(x[x > 1] - 1).sum()


@idiom
def masks_of_rows_and_columns(x):
    a = np.outer(x, x)
    a[x > 1] = a[x > 1] * x
    a[:, x < 1] += 1
    return a[x > 1].sum(axis=0) + a[:, x > 1].sum(axis=1) + a[a > 2].var()


@idiom
def a_traced_arange(x):
    total = 0.0
    for i in range(6):
        total += np.sum(np.arange(i) * x[:i])
    return total


# Lists, objects and functions


@idiom
def reads_the_last_items(x):
    ys = [x[0], 1]
    for i in range(60):
        ys.append(ys[-1] + 0.01 * math.sin(ys[i]) * x[1] + 1 / len(ys))
    return np.array(ys) + sum(ys) / 100 + max(ys)


@idiom
def appends_arrays_and_pairs(x):
    y, path, pairs = x, [], []
    for i in range(20):
        path.append(y)
        y = y + 0.1 * np.cos(y)
        pairs.append((i, y[0]))
    return np.concatenate([np.vstack(path).ravel(), np.array(pairs).ravel(), path[7], y])


@idiom
def appends_every_few_steps(x):
    u, snapshots, t = x.copy(), [], 0.0
    while t < 1:
        for _ in range(5):
            u += 0.01 * np.sin(u)
        if round(t * 40) % 4 == 0:
            snapshots.append(u.copy())
        t += 0.025
    return np.stack(snapshots, axis=1)


@idiom
def appends_in_nested_loops(x):
    flat, rows = [], []
    for i in range(6):
        rows.append([x[i] * x[j] for j in range(6)])
        for j in range(i):
            flat.append(x[i] - x[j] ** 2)
    return np.concatenate([np.array(flat), np.ravel(rows)])


@idiom
def a_list_assigned_at_a_traced_position(x):
    cells = [0.0, x[1], 1]
    cells[int(x[0]) - 1] = x[2] ** 2
    if x[1] > 0.5:
        cells[int(x[3])] += x[4]
    return np.array(cells)


@idiom
def a_list_that_a_loop_changes_on_one_side(x):
    cells = [0.5] * 6
    if x[0] > 1:
        for i in range(6):
            cells[i] += x[i] ** 2
    return np.array(cells)


@idiom
def a_change_after_a_read_at_a_traced_position(x):
    rows = [[value, 1.0] for value in x]
    rows[0][1] = rows[int(x[0])][0] ** 2
    return np.array(rows)


@idiom
def items_that_a_loop_does_not_replace_stay_themselves(x):
    rows = [[value] for value in x]
    first = rows[0]
    for i in range(1, 6):
        rows[i] = [rows[i - 1][0] * x[i]]
    first[0] = x[2] ** 2
    return np.array(rows)


@idiom
def a_list_as_an_array(x):
    coefficients, ys = [1, -2.5, 0.5, 3, 1, 0.25, -1, 2], [0.0] * 8
    for i in range(1, 8):
        ys[i] = ys[i - 1] * x[0] + coefficients[i]
    total = 0
    for y, c in zip(ys, coefficients, strict=True):
        total += y * c
    return total


@idiom
def a_window_of_recent_values(x):
    recent, ring = [x[0], x[1]], collections.deque([x[2], x[3]], maxlen=2)
    for _ in range(70):
        recent.append(0.6 * recent[-1] + 0.3 * recent[-2])
        recent.pop(0)
        ring.append(0.5 * ring[0] + 0.4 * ring[1])
    return recent[0] + ring[1]


@idiom
def comprehensions(x):
    products = [a * b if a < 1 else max(a, b) for a, b in zip(x, reversed(x), strict=True)]
    large = sum(value**2 for value in x if value > 1)
    nested = sum(x[i] * x[j] for i in range(6) for j in range(i))
    flags = any(value > 2.8 for value in x) + 2 * all(value > 0.3 for value in x)
    least = min(abs(value - 1) for value in x) + max((v for v in x if v > 2.8), default=0.0)
    return np.array(products) * large + nested + flags + least + min(x, key=lambda v: -v)


class Pendulum:
    gravity = 1.0

    def __init__(self, length):
        self.__length, self.state, self.history = length, {"angle": 1.0, "speed": 0}, []
        self.trail = np.zeros(3)

    @property
    def force(self):
        return -self.gravity * math.sin(self.state["angle"]) / self.__length

    def step(self, h):
        self.state["speed"] += h * self.force
        self.state["angle"] += h * self.state["speed"]
        self.history.append(self.state["angle"])
        self.trail[1:] = self.trail[:-1]
        self.trail[0] = self.state["speed"]


class Damped(Pendulum):
    def step(self, h):
        if self.state["speed"] < 0:
            super().step(h / 2)
        else:
            super().step(h)


@idiom
def objects_with_state(x):
    pendulum = Damped(x[2])
    for _ in range(80):
        pendulum.step(0.1)
    return np.r_[pendulum.history, pendulum.trail]


@dataclasses.dataclass
class Vector:
    x: float
    y: float

    def __post_init__(self):
        self.size = math.hypot(self.x, self.y)

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y) if factor < 5 else self

    def __iter__(self):
        yield from (self.x, self.y)


Point = collections.namedtuple("Point", "at speed")


@idiom
def records_are_made_anew_in_each_step(x):
    point = Point(Vector(x[0], x[1]), Vector(x[2], 1))
    for _ in range(25):
        pull = -1 / point.at.size**2 * point.at
        point = Point(point.at + 0.1 * point.speed, point.speed + 0.1 * pull)
    return np.array([*point.at, point.speed.size])


def _counting(function):
    @functools.wraps(function)
    def counted(*args, **options):
        options.setdefault("power", 2)
        return function(*args, **options)

    return counted


@_counting
def _ramp(value, power=1):
    return value**power if value > 1 else 0.0


@functools.lru_cache
def _fibonacci(n):
    return n if n < 2 else _fibonacci(n - 1) + _fibonacci(n - 2)


def _horner(value, degree):
    return 1.0 if degree == 0 else 1 + value * _horner(value, degree - 1)


@idiom
def closures_decorators_and_recursion(x):
    total = 0.0

    def add(value):
        nonlocal total
        total += _ramp(value) * _fibonacci(10)

    for value in x:
        add(value)
    cubed = functools.partial(_ramp, power=3)
    folded = functools.reduce(operator.mul, map(cubed, [x[2], x[5]]))
    return total + folded + _horner(x[0], 5)


def _pairs(values):
    for i in range(len(values) - 1):
        yield values[i], values[i + 1]


@idiom
def generators_and_unpacking(x):
    buffer = np.zeros(6)
    buffer[:] = x**2
    (first, second), *rest = _pairs(buffer)
    a, *middle, b = buffer
    return first * second + sum(p * q for p, q in rest) + a * b * middle[1]


@idiom
def errors_that_python_settles(x):
    options = {}
    try:
        scale = options["scale"]
    except KeyError:
        scale = x[0]
    finally:
        shift = x[1]
    with np.errstate(all="ignore"), contextlib.suppress(AttributeError):
        shift = shift.missing
    return scale * x + shift


@idiom
def checks_that_hold(x):
    assert x.min() > 0, f"{x.min()} is not positive"
    for i in range(6):
        if x[i] > 100:
            raise ValueError(f"element {i} is too large")
    return x**2


@idiom
def type_tests(x):
    assert isinstance(x, np.ndarray)
    assert type(x[0]) is np.float64
    assert np.isscalar(x[0])
    assert isinstance(float(x[0]), float)
    assert isinstance(int(x[0]), int)
    assert not hasattr(x[0], "__len__")
    return x**2


# Python's numbers, and the libraries


@idiom
def integer_arithmetic(x):
    n = int(x[0] * 7) - 9
    return x[1] * (n // 4 + n % 4 + (-n) ** 2 + abs(n) + (n << 2) + (~n >> 1) + (n & 6) + n / 2)


@idiom
def powers_of_a_counter(x):
    total = 0.0
    for k in range(8):
        total += (-1) ** k * 2**-k * x[0] ** k + float(x[1]) ** 0.5 + round(x[2]) + math.ceil(x[3])
    return total


@idiom
def math_functions(x):
    a, b = float(x[0]), x[1].item()
    parts = [exp(a), math.log(a, 2), math.sqrt(b), math.atan2(a, b), math.erf(b), math.lgamma(a)]
    parts += [math.pow(a, b), math.fmod(a, 0.25), math.tanh(a), math.fsum(x), math.prod(x)]
    return np.array([*parts, cmath.exp(1j * a).real, abs(complex(a, b)), math.isclose(a, b)])


@idiom
def writers(x):
    a, b, c = np.zeros(3), np.ones((3, 3)), np.empty(6)
    np.add.at(a, GROUPS, x**2)
    np.fill_diagonal(b, x[:3])
    np.multiply(x, x, c)
    np.copyto(c, x, where=x > 1)
    b.flat[1::4] = x[3:5]
    b[2].fill(x[5])
    c.sort()
    c.shape = (2, 3)
    return np.r_[a, b.ravel(order="F"), c[1]]


@idiom
def scipy_under_any_name(x):
    a = M @ M.T + np.diag(x)
    return upper_factor(a)[0] + scipy.linalg.solve(a, x) + scipy.special.logsumexp(x)


@idiom
def keys_from_a_long_comprehension(x):
    numbers = [i % 7 for i in range(3000)]
    free = sorted(set(numbers).difference(numbers[:2]) - {numbers[6]})
    ranks = {(n, 0): i for i, n in enumerate(numbers[:6])} | dict(
        zip(numbers, numbers, strict=True)
    )
    return x[free] * ranks[2, 0] + ranks[5] * len({n for n in numbers[:9] if n})


IDIOMS += [
    lambda x: np.array([[x[0] * x[1], 1], [0, x[2]]]),
    lambda x: np.asarray(x, dtype=float) ** 2,
    lambda x: np.float64(x[0]) * np.full(2, x[1]) * np.linspace(x[2], x[3], 2),
    lambda x: np.c_[x, x**2, 0:6],
    lambda x: np.linalg.norm([x[0], x[1]]) * np.array([1.0, 2]) * [x[2], x[3]],
    lambda x: M.dot(x) + M[int(x[4])] * x + M[:, int(x[0])].clip(x[0]),
    lambda x: np.divide(1.0, x, out=np.zeros(6), where=x > 1),
    lambda x: np.vectorize(lambda t, s: t * t if t > s else t)(x, 1.0),
    lambda x: np.array(x.tolist()[::-1]) * divmod(x[0], 0.25)[1],
]
