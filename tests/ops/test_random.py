"""How a generator's stream advances, in every mode and under every transform."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest

import unified as un
from records.kinds import op
from unified.random import default_rng


def stream(count, seed=0):
    return default_rng(seed).random(count).numpy()


def assert_all_differ(*draws):
    values = np.concatenate([np.asarray(x).ravel() for x in draws])
    assert len(np.unique(values)) == len(values)


# The known answers that are published with Random123, as pairs of 32-bit words.
@pytest.mark.parametrize(
    ("key", "block", "expected"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF,) * 2, (0xFFFFFFFF,) * 2, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_the_cipher_is_threefry(key, block, expected, mode):
    key, block, expected = (np.uint64(low + (high << 32)) for low, high in (key, block, expected))
    assert un.function(op("Threefry"))(key, block).item() == expected


def test_a_seed_keeps_its_stream():
    assert default_rng(1).random(2).tolist() == [0.6741854335828839, 0.4564304428692929]


def test_uniforms_and_integers_are_the_same_bits_in_every_mode(mode):
    def draws():
        rng = default_rng(7)
        return [
            *(rng.random(), rng.random((3, 13_000)), rng.random(5, un.float32)),
            *(rng.uniform(-1, 3, 5), rng.integers(-5, 2**62, 40), rng.permutation(9)),
        ]

    for found, expected in zip(un.function(draws)(), draws(), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_a_stream_does_not_depend_on_how_it_is_cut():
    rng = default_rng(0)
    parts = [rng.random(size).numpy().ravel() for size in (None, 0, (2, 3), 5000, 34_993)]
    np.testing.assert_array_equal(np.concatenate(parts), stream(40_000))


@dataclasses.dataclass
class Model:
    rng: un.random.Generator

    @un.function
    def draw(self):
        return self.rng.random(2)


def test_it_advances_in_compiled_functions(mode):
    rng = default_rng(0)
    captured = un.function(lambda: rng.random(2))
    passed = un.function(lambda given: given.random(2))
    nested = un.function(lambda model: passed(model.rng))
    both = un.function(lambda given: un.stack([given.random(), rng.random()]))
    model = Model(rng)
    calls = [captured, model.draw, lambda: passed(rng), lambda: nested(model), lambda: both(rng)]
    draws = [call() for call in calls * 2] + [rng.random(2)]
    np.testing.assert_array_equal(np.concatenate(draws), stream(22))


def test_another_generator_needs_no_new_trace(implementation):
    draw = un.function(lambda rng: rng.random())
    assert [draw(default_rng(s)).item() for s in range(3)] == [stream(1, s)[0] for s in range(3)]
    assert draw.trace_count == 1


def test_it_advances_in_loops_and_branches(mode):
    rng = default_rng(0)

    @un.function
    def run(flag):
        rows = un.scan(lambda c, _: (c, rng.random()), None, length=3)[1]
        last = un.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, rng.random()), (0, 0.0))[1]
        return [*rows, last, un.cond(flag, lambda: rng.random(2)[1], rng.random)]

    found = [*run(np.True_), *run(np.False_), rng.random()]
    np.testing.assert_array_equal(found, stream(14)[[0, 1, 2, 4, 6, 7, 8, 9, 11, 12, 13]])


def test_it_advances_as_an_operand_of_cond(mode):
    rng = default_rng(0)
    run = un.function(lambda flag: un.cond(flag, lambda r: r.random(), lambda r: r.random(), rng))
    np.testing.assert_array_equal([run(np.True_), run(np.False_), rng.random()], stream(3))


def test_it_may_be_carried_and_returned(mode):
    @un.function
    def run(rng):
        return un.scan(lambda carried, _: (carried, carried.random()), rng, length=2)

    rng, first = run(default_rng(0))
    rng, second = run(rng)
    np.testing.assert_array_equal([*first, *second, rng.random()], stream(5))


def test_a_seed_may_be_traced_or_mapped(mode):
    draw = un.function(lambda seed: default_rng(seed).random(2))
    expected = np.stack([stream(2, seed) for seed in range(4)])
    np.testing.assert_array_equal(draw(np.int32(3)), expected[3])
    np.testing.assert_array_equal(un.vmap(draw)(np.arange(4)), expected)
    nested = un.function(un.vmap(un.vmap(draw)))(np.arange(4).reshape(2, 2))
    np.testing.assert_array_equal(nested, expected.reshape(2, 2, 2))
    np.testing.assert_array_equal(un.vmap(lambda _: draw(1))(np.ones(2)), expected[[1, 1]])


def test_seeds():
    seeds = [0, 1, 2**64, 2**64 - 1, [1, 0], [0, 1, 2], None, None, np.random.SeedSequence(0)]
    assert_all_differ(*[stream(3, seed) for seed in seeds])
    np.testing.assert_array_equal(stream(3, [4, 5]), stream(3, np.array([4, 5])))
    rng = default_rng(0)
    assert default_rng(rng) is rng


def test_bad_seeds(mode):
    make = un.function(lambda seed: default_rng(seed).random())
    for seed in (-1, np.int64(-1)):
        with pytest.raises(un.errors.ArgumentError, match="cannot be negative"):
            make(seed)
    with pytest.raises(un.errors.DTypeError, match="a seed is an integer"):
        make(1.5)


def test_a_trace_cannot_keep_a_seed_from_the_system(implementation):
    with pytest.raises(un.errors.TracingError, match="same numbers on every call"):
        un.function(lambda: default_rng().random())()


def in_a_branch(rng, n):
    return un.stack([un.cond(n > 1, lambda: rng.random(5)[4], rng.random), rng.random()])


def in_a_loop(rng, n):
    def step(carry):
        return carry[0] + 1, rng.random()

    return un.stack([un.while_loop(lambda c: c[0] < n, step, (0, 0.0))[1], rng.random()])


def in_a_loop_that_prints(rng, n):
    def step(carry):
        un.debug_print("step")
        return carry[0] + 1, rng.random()

    return un.while_loop(lambda c: c[0] < n, step, (0, 0.0))[1]


def in_an_inner_vmap(rng, n):
    return un.vmap(lambda m: in_a_loop(rng, m))(n + np.arange(2))


DRAWS = {
    "plain": lambda rng, n: rng.random(2),
    "scan": lambda rng, n: un.scan(lambda c, _: (c, rng.random()), None, length=2)[1],
    "cond": in_a_branch,
    "while_loop": in_a_loop,
    "lane by lane": in_a_loop_that_prints,
    "vmap": in_an_inner_vmap,
    "vmap of vmap": lambda rng, n: un.vmap(un.vmap(lambda _: rng.random()))(np.ones((2, 2))),
    "grad": lambda rng, n: un.grad(lambda x, given: x * given.random())(1.0, rng),
    "checkpoint": lambda rng, n: un.grad(un.checkpoint(lambda x: x * in_a_loop(rng, n)[0]))(1.0),
    "jacobian": lambda rng, n: un.jacobian(lambda x: x.sum() * rng.random())(np.ones(2))[0],
    "spawn": lambda rng, n: un.stack([child.random() for child in rng.spawn(2)]),
}


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.slow
def test_lanes_draw_numbers_of_their_own(name, mode):
    def twice(wrap_inside, wrap_outside):
        rng, steps = default_rng(0), np.array([1, 3, 2])
        passed = wrap_inside(DRAWS[name])
        captured = wrap_inside(lambda n: DRAWS[name](rng, n))
        before = [passed(rng, steps[0]), captured(steps[0])]  # So they are traced before the vmap.
        mapped = [wrap_outside(un.vmap(passed, (None, 0))), wrap_outside(un.vmap(captured))]
        return [*before, mapped[0](rng, steps), mapped[1](steps), mapped[1](steps), rng.random(40)]

    def plain(f):
        return f

    expected = twice(plain, plain)
    assert_all_differ(*expected)
    for found in (twice(un.function, plain), twice(plain, un.function)):
        for one, other in zip(found, expected, strict=True):
            np.testing.assert_array_equal(one, other)


def test_after_a_vmap_it_goes_on_from_the_furthest_lane(mode):
    rng = default_rng(0)
    mapped = un.function(un.vmap(lambda n: in_a_loop(rng, n)))
    mapped(np.array([1, 5, 2]))
    assert mapped(np.zeros(0, int)).shape == (0, 2)
    assert rng.random().item() == stream(7)[6]


def test_lanes_are_uncorrelated():
    rng = default_rng(0)
    draws = un.vmap(un.vmap(lambda _: rng.random(4000)))(np.ones((4, 4))).numpy().reshape(16, -1)
    assert np.abs(np.corrcoef(draws) - np.eye(16)).max() < 4.5 / np.sqrt(4000)


def test_a_generator_is_not_mapped_over():
    with pytest.raises(un.errors.ArgumentError, match="None in in_axes"):
        un.vmap(lambda x, rng: rng.random())(np.ones(2), default_rng(0))
    with pytest.raises(un.errors.ShapeError, match="stacked by vmap"):
        un.vmap(default_rng)(np.arange(2)).random()


def test_checkpoint_sees_the_same_numbers_twice(mode):
    rng = default_rng(0)
    noisy = un.checkpoint(lambda x, given: un.sum(x * x * given.random(2) + x * rng.random(2)))
    step = un.function(un.value_and_grad(lambda x: noisy(x, rng)))
    for first, second in stream(8).reshape(2, 2, 2):
        value, gradient = step(np.ones(2))
        np.testing.assert_allclose(value, np.sum(first + second))
        np.testing.assert_allclose(gradient, 2 * first + second)


@pytest.mark.parametrize("way", ["auto", "forward", "reverse"])
def test_a_jacobian_is_of_one_draw(way, mode):
    rng = default_rng(0)
    jacobian = un.function(un.jacobian(lambda x: rng.random((3, 3)) @ x, mode=way))
    found = [jacobian(np.ones(3)), jacobian(np.ones(3))]
    np.testing.assert_allclose(found, stream(18).reshape(2, 3, 3))


def test_a_hessian_is_of_one_draw(mode):
    rng = default_rng(0)
    hessian = un.function(un.hessian(lambda x: x @ rng.random((3, 3)) @ x))
    for matrix in stream(18).reshape(2, 3, 3):
        np.testing.assert_allclose(hessian(np.ones(3)), matrix + matrix.T)


def test_lanes_part_inside_a_custom_gradient(mode):
    rng = default_rng(0)

    @un.custom_gradient
    def noisy(x):
        noise = rng.random()
        return x * noise, lambda g: g * noise

    values, gradients = un.function(un.vmap(un.value_and_grad(noisy)))(np.ones(3))
    assert values.tolist() == gradients.tolist()
    assert_all_differ(values, rng.random(3))


def test_gradients_through_lanes_that_draw_unequally(mode):
    rng = default_rng(0)

    def product(x, n):
        step = un.checkpoint(lambda c: (c[0] + 1, c[1] * rng.uniform(1, 2)))
        return un.while_loop(lambda c: c[0] < n, step, (0, x))[1]

    def total(x):
        products = un.vmap(product)(x, np.array([1, 3, 2]))
        return products.sum(), products

    gradients, products = un.function(un.grad(total, has_aux=True))(np.ones(3))
    np.testing.assert_allclose(gradients, products)
    assert rng.random().item() == stream(4)[3]


def test_the_checker_sees_one_draw():
    rng = default_rng(0)
    noisy = un.function(un.vmap(lambda x: un.sin(rng.normal(x, x * x))))
    un.assert_gradients(noisy, np.array([0.5, 1.5]), order=2)
    assert rng.random().item() == stream(1)[0]


def test_a_failed_call_draws_nothing(mode):
    rng = default_rng(0)
    with pytest.raises(un.errors.ArgumentError):
        un.function(lambda scale: rng.random() + rng.normal(0, scale))(-1.0)
    assert rng.random().item() == stream(1)[0]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_by_itself(clone):
    rng = default_rng(0)
    rng.random()
    other = clone(rng)
    assert rng.random(2).tolist() == other.random(2).tolist() == stream(3)[1:].tolist()
    assert_all_differ(un.vmap(lambda n: in_a_loop(other, n))(np.arange(1, 3)), other.random(9))


def test_children_have_streams_of_their_own():
    rng = default_rng(0)
    family = [*rng.spawn(2), *rng.spawn(1), rng]
    assert_all_differ(*[each.random(5) for each in family])


def test_numpys_generator_is_no_seed(mode):
    with pytest.raises(un.errors.DTypeError, match="a seed is an integer or a sequence"):
        un.function(lambda: un.random.default_rng(np.random.default_rng(0)))()
