"""The ops of arithmetic, indexing and control flow."""

import numpy as np
import scipy.special

import unified as un
from records.kinds import (
    EVERYTHING,
    FLOATS,
    INTEGERS,
    NUMBERS,
    POSITIVE,
    Record,
    added_at,
    assigned,
    binary,
    extreme,
    math,
    op,
    reduction,
    unary,
)
from unified.ops.basic.identity import as_tolerance


def assign_to_variable(x, y):
    return un.Variable(x).assign(y) + 0


def quotient_or_zero(x, y):
    return np.where(y == 0, 0, x / y)


def cross_entropy(logits):
    return -np.take_along_axis(scipy.special.log_softmax(logits, -1), LABELS[:, None], -1)[:, 0]


def matmuls(multiply):
    return lambda a, b: [multiply(a, b), multiply(b.mT, a.mT)]


def transposed_matmuls(a, b):
    return [un.matmul(a, b), un.matmul(b, a, transpose_a=True, transpose_b=True)]


@un.custom_gradient
def cube(x):
    return un.square(x) * x, lambda g: 3 * g * x * x


def called(x):
    with un.config.override(run_eagerly=False):
        return un.function(un.multiply)(x, x)


def doubled_past(limit):
    return lambda x: un.while_loop(lambda y: un.sum(y) < limit, lambda y: y * 2 + 1, x)


def doubled_in_python(x):
    while x.sum() < 40:
        x = x * 2 + 1
    return x


def slope_of_squaring_twice(x):
    def step(state):
        return state[0] + 1, state[1] * state[1]

    return un.grad(lambda x: un.sum(un.while_loop(lambda s: s[0] < 2, step, (0, x))[1]))(x)


def checkpointed_slope(x):
    return un.grad(lambda x: un.sum(un.checkpoint(lambda y: y * y)(x)))(x)


def printed(x):
    un.debug_print("{}", un.sum(x))
    return un.asarray(x, copy=True)


def through_a_queue(x):
    spec = un.TensorSpec((), x.dtype)
    queue = un.FIFOQueue(1, spec)
    queue.enqueue(3, timeout=0)
    un.FIFOQueue(1, spec).close()
    return x * queue.dequeue(timeout=0)


QUEUE_OPS = {"Enqueue", "Dequeue", "CloseQueue"}
LABELS = np.array([2, 0, 2])
PICKS = np.array([[2, -3], [2, 1]])
ROWS = np.array([2, 0, 2])
BOOLEAN_SUBTRACTION = (TypeError, lambda: un.subtract(True, np.True_))
FLOAT_BITS = [(TypeError, lambda: un.bitwise_and(np.ones(2), np.ones(2)))]
BITS = (*INTEGERS, "bool")
EMPTY = [[(2, 0, 3)]]
KEYS = [np.s_[1], np.s_[::-1, 1:], np.s_[..., None, ::2], np.s_[-1, 2], np.s_[5:], np.s_[:, 3:0:-2]]

RECORDS = {
    "Add": binary(un.add, np.add, bad=[(OverflowError, lambda: un.ones(2, dtype=un.int8) + 300)]),
    "Sub": binary(un.subtract, np.subtract, dtypes=NUMBERS, bad=[BOOLEAN_SUBTRACTION]),
    "Mul": binary(un.multiply, np.multiply),
    "Div": binary(un.divide, np.divide, domain=POSITIVE),
    "DivNoNan": binary(un.div_no_nan, quotient_or_zero, domain=POSITIVE),
    "FloorDiv": binary(un.floor_divide, np.floor_divide),
    "Mod": binary(un.remainder, np.remainder),
    "Pow": binary(
        un.pow,
        np.power,
        domain=POSITIVE,
        exact=False,
        bad=[(ValueError, lambda: un.arange(3) ** -1)],
    ),
    "Maximum": binary(un.maximum, np.maximum),
    "Minimum": binary(un.minimum, np.minimum),
    "LogAddExp": binary(
        un.logaddexp, np.logaddexp, exact=False, dtypes=(*FLOATS, "int64", "uint16")
    ),
    "Equal": binary(un.equal, np.equal),
    "NotEqual": binary(un.not_equal, np.not_equal),
    "Less": binary(un.less, np.less),
    "LessEqual": binary(un.less_equal, np.less_equal),
    "And": binary(un.bitwise_and, np.bitwise_and, dtypes=BITS, bad=FLOAT_BITS),
    "Or": binary(un.bitwise_or, np.bitwise_or, dtypes=BITS),
    "Xor": binary(un.bitwise_xor, np.bitwise_xor, dtypes=BITS),
    "AddN": binary(
        lambda x, y: un.add_n([x, y, x]),
        lambda x, y: x + y + x,
        bad=[(ValueError, lambda: un.add_n([]))],
    ),
    "Where": binary(lambda x, y: un.where(un.less(x, y), x, y), lambda x, y: np.where(x < y, x, y)),
    "Guard": binary(
        lambda x, y: op("Guard")(un.greater(x, y), x),
        lambda x, y: np.where(x > y, x, np.zeros_like(x)),
    ),
    "Pins": unary(op("Pins"), lambda x: np.isin(x, [0, np.inf, -np.inf])),
    "WithSquare": binary(
        lambda x, y: op("WithSquare")(x, un.zeros_like(y)),
        lambda x, y: np.where(True, x, np.zeros_like(y)),
    ),
    "LackingSquare": unary(op("LackingSquare"), np.zeros_like, cuts_derivatives=True),
    "RootOfSquares": unary(op("RootOfSquares"), np.sqrt, domain=POSITIVE),
    "Not": unary(un.bitwise_invert, np.invert, dtypes=BITS),
    "Neg": unary(un.negative, np.negative, dtypes=NUMBERS),
    "Abs": unary(un.abs, np.abs),
    "Sign": unary(un.sign, np.sign, dtypes=NUMBERS),
    "Floor": unary(un.floor, np.floor),
    "Square": unary(un.square, np.square),
    "IsFinite": unary(un.isfinite, np.isfinite),
    "Relu": unary(un.nn.relu, lambda x: np.maximum(x, 0)),
    "Sqrt": unary(un.sqrt, np.sqrt, domain=POSITIVE),
    "Exp": math(un.exp, np.exp),
    "Expm1": math(un.expm1, np.expm1),
    "Log": math(un.log, np.log, domain=POSITIVE),
    "Log1p": math(un.log1p, np.log1p, domain=(-0.8, 3)),
    "Sin": math(un.sin, np.sin),
    "Cos": math(un.cos, np.cos),
    "Tanh": math(un.tanh, np.tanh),
    "Identity": unary(op("Identity"), np.copy),
    "Named": unary(
        lambda x: un.named(x, "x"), np.copy, bad=[(ValueError, lambda: un.named(1.0, None))]
    ),
    "AllReduce": unary(
        lambda x: [un.all_reduce(x, reduction) for reduction in ("sum", "prod", "max")],
        lambda x: [x.sum(()), x.prod(()), x],
        dtypes=NUMBERS,
        bad=[(ValueError, lambda: un.all_reduce(1.0, "median"))],
    ),
    **dict.fromkeys(
        sorted(QUEUE_OPS),
        Record(
            through_a_queue,
            lambda x: x * 3,
            [[()], [(2,)]],
            [(ValueError, lambda: un.FIFOQueue(1, un.TensorSpec(())).enqueue([1, 2]))],
            dtypes=NUMBERS,
            host_ops=QUEUE_OPS,
        ),
    ),
    "IdentityN": unary(lambda x: un.identity_n([x, x]), lambda x: [x, x]),
    "ZerosLike": unary(un.zeros_like, np.zeros_like),
    "StopGradient": unary(un.stop_gradient, np.copy, cuts_derivatives=True),
    "Tolerance": unary(as_tolerance, np.copy, cuts_derivatives=True),
    "CustomGradient": unary(cube, lambda x: x * x * x, dtypes=FLOATS, has_forward_form=False),
    "Call": unary(called, lambda x: x * x),
    "Cond": unary(
        lambda x: un.cond(un.sum(x) > 0, un.square, un.negative, x),
        lambda x: x * x if x.sum() > 0 else -x,
        dtypes=FLOATS,
    ),
    "While": Record(
        doubled_past(40),
        doubled_in_python,
        [[()], [(3,)], [(2, 9)]],
        [(ValueError, lambda: un.while_loop(lambda y: y, un.sin, np.ones(2)))],
        dtypes=(*FLOATS, "int64"),
        domain=POSITIVE,
    ),
    "Scan": Record(
        lambda xs: un.scan(lambda c, x: (c * x, c * x), un.ones(xs.shape[1:], dtype=xs.dtype), xs),
        lambda xs: (xs.prod(0, xs.dtype), xs.cumprod(0, xs.dtype)),
        [[(4,)], [(3, 37)], [(0, 2)], [(2, 0)]],
        [(ValueError, lambda: un.scan(lambda c, x: (x, c), 0.0, np.ones((2, 2))))],
        exact=False,
    ),
    "Unwind": unary(slope_of_squaring_twice, lambda x: 4 * x**3, dtypes=FLOATS, exact=False),
    "Checkpoint": unary(un.checkpoint(un.square), np.square),
    "Barrier": unary(checkpointed_slope, lambda x: 2 * x, dtypes=FLOATS),
    "DebugPrint": unary(
        printed,
        np.copy,
        bad=[(ValueError, lambda: un.debug_print("{} {}", 1))],
        host_ops={"DebugPrint"},
    ),
    "Cast": unary(
        lambda x: [un.astype(x, dtype) for dtype in EVERYTHING],
        lambda x: [x.astype(dtype) for dtype in EVERYTHING],
        domain=POSITIVE,
        bad=[
            (TypeError, lambda: un.astype(1j, un.float64)),
            (TypeError, lambda: un.astype(1.0, str)),
        ],
    ),
    "CheckNumerics": unary(
        lambda x: un.check_numerics(x, "x"),
        np.copy,
        bad=[(FloatingPointError, lambda: un.check_numerics(np.array([1, np.inf]), "x"))],
        takes_special_values=False,
    ),
    "Assign": Record(
        assign_to_variable,
        lambda x, y: y + 0,
        [[(3,), (3,)]],
        [(ValueError, lambda: assign_to_variable(np.ones(2), np.ones(3)))],
        cuts_derivatives=True,
    ),
    "Sum": reduction(un.sum, np.sum, exact=False, shapes=EMPTY),
    "Prod": reduction(un.prod, np.prod, exact=False, shapes=EMPTY, domain=(0.5, 1.5)),
    "Max": extreme(un.max, np.max),
    "Min": extreme(un.min, np.min),
    "ArgMax": extreme(un.argmax, np.argmax, axes=(None, 0, -1)),
    "ArgMin": extreme(un.argmin, np.argmin, axes=(None, 0, -1)),
    "MatMul": Record(
        transposed_matmuls,
        matmuls(np.matmul),
        [[(2, 3), (3, 4)], [(2, 1, 7, 9), (3, 9, 19)], [(1, 5), (2, 5, 1)], [(2, 0), (0, 3)]],
        [
            (ValueError, lambda: un.matmul(np.ones((2, 3)), np.ones((2, 3)))),
            (ValueError, lambda: un.matmul(1.0, np.ones(2))),
        ],
        exact=False,
    ),
    "BiasAdd": Record(
        lambda x, b: [un.nn.bias_add(x, b), un.nn.bias_add(x, b, data_format="NCHW")],
        lambda x, b: [x + b, x + b[:, None]],
        [[(2, 3, 3), (3,)]],
        [
            (ValueError, lambda: un.nn.bias_add(np.ones((2, 3)), np.ones(1))),
            (ValueError, lambda: un.nn.bias_add(np.ones((2, 3)), np.ones(3), data_format="CHW")),
        ],
    ),
    "SparseSoftmaxCrossEntropyWithLogits": Record(
        lambda logits: un.nn.sparse_softmax_cross_entropy(logits, LABELS),
        cross_entropy,
        [[(3, 3)], [(3, 21)]],
        [
            (IndexError, lambda: un.nn.sparse_softmax_cross_entropy(np.ones((3, 2)), LABELS)),
            (IndexError, lambda: un.nn.sparse_softmax_cross_entropy(np.ones((3, 4)), -LABELS)),
            (ValueError, lambda: un.nn.sparse_softmax_cross_entropy(np.ones((2, 3)), LABELS)),
            (TypeError, lambda: un.nn.sparse_softmax_cross_entropy(np.ones((3, 3)), LABELS * 1.0)),
        ],
        dtypes=FLOATS,
        exact=False,
    ),
    "Reshape": Record(
        lambda x: [un.reshape(x, (-1, 2)), x.T.reshape(3, 1, 8)],
        lambda x: [x.reshape(-1, 2), x.T.reshape(3, 1, 8)],
        [[(2, 3, 4)], [(24,)]],
        [
            (ValueError, lambda: un.reshape(np.ones(5), (2, -1))),
            (ValueError, lambda: un.reshape(np.ones(5), (2, 3))),
        ],
    ),
    "Transpose": Record(
        lambda x: un.permute_dims(x, (1, -1, 0)),
        lambda x: x.transpose(1, 2, 0),
        [[(2, 3, 4)], [(9, 1, 17)], [(0, 1, 2)]],
        [(ValueError, lambda: un.permute_dims(np.ones((2, 2)), (0,)))],
    ),
    "BroadcastTo": Record(
        lambda x: un.broadcast_to(x, (2, 3, 4)),
        lambda x: np.broadcast_to(x, (2, 3, 4)),
        [[()], [(3, 1)], [(2, 1, 4)]],
        [
            (ValueError, lambda: un.broadcast_to(np.ones(2), (3,))),
            (ValueError, lambda: un.broadcast_to(np.ones((1, 2)), (2,))),
        ],
    ),
    "SumTo": Record(
        op("SumTo", shape=(3, 1)),
        lambda x: x.sum((0, 2), dtype=x.dtype)[:, None],
        [[(2, 3, 4)], [(1, 3, 0)]],
        [(ValueError, lambda: op("SumTo", shape=(2,))(np.ones(3)))],
        exact=False,
    ),
    "Concat": Record(
        lambda x, y: un.concat([x, y, x], axis=-1),
        lambda x, y: np.concatenate([x, y, x], axis=-1),
        [[(2, 3), (2, 1)], [(0,), (19,)]],
        [
            (ValueError, lambda: un.concat([np.ones((2, 3)), np.ones((2, 2))])),
            (ValueError, lambda: un.concat([])),
        ],
    ),
    "Slice": Record(
        lambda x: [x[key] for key in KEYS],
        lambda x: [x[key] for key in KEYS],
        [[(3, 4)], [(2, 21)]],
        [
            (IndexError, lambda: un.ones(3)[3]),
            (IndexError, lambda: un.ones(3)[0, 0]),
            (ValueError, lambda: un.ones(3)[::0]),
        ],
    ),
    "SetSlice": Record(
        lambda x, y: [assigned(x, key, y) for key in KEYS],
        lambda x, y: [assigned(x, key, y) for key in KEYS],
        [[(3, 4), ()]],
        [(ValueError, lambda: assigned(un.ones(3), np.s_[1:], np.ones(3)))],
    ),
    "Unslice": Record(
        lambda x: [
            op("Unslice", key=((1, 3, None), (2, None, step)), shape=(4, 2 + 3 * abs(step)))(x)
            for step in (1, -1, 2)
        ],
        lambda x: [
            assigned(np.zeros((4, 2 + 3 * abs(step)), x.dtype), np.s_[1:3, 2::step], x)
            for step in (1, -1, 2)
        ],
        [[(2, 3)]],
        [(ValueError, lambda: op("Unslice", key=((1, None, None),), shape=(3,))(np.ones(3)))],
    ),
    "CheckIndex": Record(
        op("CheckIndex", size=4, axis=0),
        lambda i: i.astype(np.int64) % 4,
        [[()], [(19,)]],
        [
            (IndexError, lambda: un.ones(3)[np.array([0, -4])]),
            (IndexError, lambda: un.ones(3)[np.array([0.0])]),
        ],
        dtypes=INTEGERS,
    ),
    "Gather": Record(
        lambda x: [x[PICKS], x[:, PICKS], x[ROWS, ROWS - 1]],
        lambda x: [x[PICKS], x[:, PICKS], x[ROWS, ROWS - 1]],
        [[(3, 4)], [(3, 3, 9)]],
        [(IndexError, lambda: un.ones((3, 3))[PICKS, ROWS])],
    ),
    "Scatter": Record(
        lambda x, y: [
            [assigned(x, i, y)[i] * y, op("Scatter", accumulate=True)(x, y, i)]
            for i in (ROWS, ROWS * 0)
        ],
        lambda x, y: [[assigned(x, i, y)[i] * y, added_at(x, i, y)] for i in (ROWS, ROWS * 0)],
        [[(4,), (3,)], [(3, 9), (3, 9)]],
        [(ValueError, lambda: assigned(un.ones(3), ROWS, np.ones(2)))],
        exact=False,
    ),
}
