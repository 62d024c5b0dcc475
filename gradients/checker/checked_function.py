"""The function under test, as one number that depends on one float64 vector."""

import functools
import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from unified.core.context import current_frame, in_scope
from unified.core.dtypes import DType
from unified.core.errors import DTypeError
from unified.core.handles import Array
from unified.core.interrupts import contextmanager
from unified.core.kernels import quiet
from unified.core.scope import Scope
from unified.core.tensor import Tensor
from unified.gradients.checker.op_log import LoggedOp, LoggingContext
from unified.gradients.checker.widening import WideningContext
from unified.gradients.engine.forward import push_forward
from unified.gradients.engine.pullback import Pullback
from unified.gradients.masks import Masked
from unified.gradients.reverse_rules import Derivatives, instantiate_zeros
from unified.ops.basic.creation import to_tensor
from unified.ops.batching.context import FlatFunction

# Relative to the largest output: those this much smaller are checked again on their own, down to
# the size at which they may be nothing but rounding.
_DOMINANCE_RATIO, _NOISE = 1e3, 1e-13


def _as_real(x: Array) -> Array:
    """A complex array as a real one, with a last axis for the two parts."""
    return np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x


def _as_complex(parts: Array, if_like: Array) -> Array:
    """The inverse of `_as_real`."""
    if if_like.dtype.kind != "c":
        return parts
    return np.ascontiguousarray(parts, float).view(complex)[..., 0]


def _flattened(arrays: Iterable[Array]) -> Array:
    return np.concatenate([np.zeros(0), *(_as_real(x).ravel() for x in arrays)])


def _live_mask(parts: Array, like: Array) -> Tensor:
    return to_tensor(_as_complex(parts, like) != 0)


@contextmanager
def _isolated_in_float64() -> Iterator[None]:
    """Run in float64, and drop writes to outer tensors, so that every run starts alike."""
    with in_scope(Scope(current_frame().scope)), WideningContext():
        yield


class CheckedFunction:
    """A weighted sum of a function's finite floating outputs, near one point.

    Random weights keep outputs with a constant sum, such as a softmax's, from hiding errors.
    """

    def __init__(
        self,
        function: FlatFunction,
        inputs: Sequence[Array],
        names: Sequence[str],
        *,
        plain_sum: bool = False,
        below: float = math.inf,
    ):
        """Only the output elements whose size is `below` this count."""
        self.function, self.inputs, self.names = function, inputs, names
        self._shapes = [_as_real(x).shape for x in inputs]
        self.ends = np.cumsum([0, *map(math.prod, self._shapes)])
        self.point = _flattened(inputs)
        self.evaluations = 0
        self._known: dict[bytes, tuple[float, float]] = {}
        #: Filled by `gradient`.
        self.op_log: list[LoggedOp] = []
        self.results = self._run(self.point)
        self.outputs = list(map(_as_real, self.results))
        if not any(y.dtype.kind == "f" for y in self.outputs):
            raise DTypeError("the function returns no floats, so it has no derivative to check")
        self.is_weighted = (
            not plain_sum and sum(y.size for y in self.outputs if y.dtype.kind == "f") > 1
        )
        rng = np.random.default_rng(0)
        self._counted = [
            (np.abs(y) < below) & (y.dtype.kind == "f") | plain_sum for y in self.outputs
        ]
        self._weights = [
            np.where(counted, random_weights(rng, y.shape) if self.is_weighted else 1.0, 0.0)
            for y, counted in zip(self.outputs, self._counted, strict=True)
        ]
        self.value, self.magnitude = self._weighted_sum(self.outputs)

    def smaller_outputs(self) -> Iterator["CheckedFunction"]:
        """The same function without its largest outputs, which hide errors in the others."""
        rows = zip(self.outputs, self._counted, strict=True)
        sizes = np.concatenate([np.abs(y[counted]) for y, counted in rows])
        top = sizes.max(initial=0)
        sizes = sizes[sizes > _NOISE * top]
        while (sizes := sizes[sizes < top / _DOMINANCE_RATIO]).size:
            yield CheckedFunction(
                self.function, self.inputs, self.names, below=top / _DOMINANCE_RATIO
            )
            top = sizes.max()

    def split(self, vector: Array) -> list[Array]:
        """A vector like the point, as one real array for each input."""
        return [
            part.reshape(shape)
            for part, shape in zip(np.split(vector, self.ends[1:-1]), self._shapes, strict=True)
        ]

    def locate(self, position: int) -> tuple[str, tuple[int, ...]]:
        """The input that holds this element of the point, and its index there."""
        leaf = int(np.searchsorted(self.ends, position, "right")) - 1
        index = np.unravel_index(position - self.ends[leaf], self._shapes[leaf])
        return self.names[leaf], tuple(map(int, index))

    def arrays(self, vector: Array) -> list[Array]:
        """A vector like the point, as one array like each input."""
        return list(map(_as_complex, self.split(vector), self.inputs))

    def tensors(self, vector: Array) -> list[Tensor]:
        """A vector like the point, as one tensor for each input."""
        return [to_tensor(part) for part in self.arrays(vector)]

    def _run(self, point: Array) -> list[Array]:
        self.evaluations += 1
        with _isolated_in_float64():
            return [y.numpy() for y in self.function(*self.tensors(point))]

    def _weighted_sum(self, outputs: Sequence[Array]) -> tuple[float, float]:
        outputs = list(map(_as_real, outputs))
        if [y.shape for y in outputs] != [y.shape for y in self.outputs]:
            return math.nan, math.nan
        rows = zip(outputs, self._weights, self._counted, strict=True)
        with np.errstate(all="ignore"):
            terms = np.concatenate([y[counted] * w[counted] for y, w, counted in rows])
            return float(terms.sum()), float(np.abs(terms).sum())

    def evaluate(self, point: Array) -> tuple[float, float]:
        """The weighted sum at another point, and the sum of its terms' magnitudes."""
        # Forward and reverse mode are held to the same differences.
        if (key := hashlib.sha256(point.data).digest()) not in self._known:
            try:
                self._known[key] = self._weighted_sum(self._run(point))
            except (ArithmeticError, ValueError):
                # It ran at the point itself, so this is outside its domain.
                self._known[key] = math.nan, math.nan
        return self._known[key]

    def seeds(self, dtypes: Sequence[DType] | None = None) -> Derivatives:
        """The cotangents that differentiate the weighted sum, for outputs of these dtypes."""
        dtypes = dtypes or [np.result_type(y, float) for y in self.results]
        rows = zip(self.results, self._weights, self._counted, dtypes, strict=True)
        return [
            Masked(
                to_tensor(_as_complex(w, y).conj().astype(dtype)),
                None if counted.all() else _live_mask(counted, y),
            )
            if y.dtype.kind in "fc"
            else None
            for y, w, counted, dtype in rows
        ]

    @functools.cached_property
    def derivative(self) -> "CheckedFunction":
        """The gradient of the weighted sum, as a function to check in its turn."""

        def gradient(*tensors: Tensor) -> list[Tensor]:
            return instantiate_zeros(Pullback(self.function, tensors)(self.seeds()), tensors)

        return CheckedFunction(gradient, self.inputs, self.names)

    @functools.cached_property
    def gradient(self) -> Array:
        """The gradient at the point, by reverse mode."""

        def logged(*tensors: Tensor) -> Sequence[Tensor]:
            with LoggingContext(self.op_log):
                return self.function(*tensors)

        self.evaluations += 1
        with _isolated_in_float64():
            tensors = self.tensors(self.point)
            parts = instantiate_zeros(Pullback(logged, tensors)(self.seeds()), tensors)
            return _flattened(part.numpy().conj() for part in parts)

    def reverse_slope(self, direction: Array) -> float:
        """The derivative along `direction`, by reverse mode."""
        moved = direction != 0
        return float(quiet().run(np.dot, self.gradient[moved], direction[moved]))

    def forward_slope(self, direction: Array) -> float:
        """The derivative along `direction`, by forward mode."""
        self.evaluations += 1
        seeds = [Masked(to_tensor(part), to_tensor(part != 0)) for part in self.arrays(direction)]
        with _isolated_in_float64():
            outputs, tangents = push_forward(self.function, self.tensors(self.point), seeds)
            return self._weighted_sum([t.numpy() for t in instantiate_zeros(tangents, outputs)])[0]

    @functools.cached_property
    def largest_intermediate(self) -> float:
        """What rounding inside the function is relative to, at worst."""
        values = [
            handle.numpy()
            for logged in self.op_log
            for handle in logged.inputs
            if handle.dtype.kind in "fc"
        ]
        return max(
            [
                self.magnitude,
                *(float(np.abs(x).max(initial=0, where=np.isfinite(x))) for x in values),
            ]
        )


def random_weights(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Numbers of either sign, none of them near zero."""
    return np.asarray(rng.uniform(0.5, 1, shape) * rng.choice([-1.0, 1.0], shape))
