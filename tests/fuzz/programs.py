"""Random programs. Each is Python source, so that a failure prints something to paste and run."""

import math
import textwrap

import attrs
import numpy as np

import unified as un
from fuzz.complex_statements import COMPLEX_STATEMENTS
from fuzz.statements import COMPLEX_DTYPES, DTYPES, MOVEMENTS, ROUGH_STATEMENTS, SMOOTH_STATEMENTS

SIZES = [1, 2, 3, 3, 4, 5, 9, 19, 0]
SPECIAL_VALUES = [math.nan, math.inf, -math.inf, 0.0, -0.0]
NAMESPACE = {"un": un, "np": np, "nan": math.nan, "inf": math.inf}
LARGEST_VALUE = 4000
COMPLEX_SHARE = 0.2


@attrs.frozen
class Program:
    source: str
    inputs: list
    #: For each result, whether every mode must give the same bits.
    exact: list

    def function(self):
        namespace = dict(NAMESPACE)
        exec(compile(self.source, "<random program>", "exec"), namespace)
        return namespace["program"]

    def __repr__(self):
        return f"\n{self.source}\ninputs = {self.inputs!r}"


class Writer:
    """Writes a program line by line, and runs each line to learn its shape and dtype.

    A `smooth` program has finite floats throughout, and keeps away from kinks and jumps. Of the
    others, some pass complex values from line to line.
    """

    def __init__(self, random, smooth=False):
        self.random, self.smooth = random, smooth
        self.is_complex = not smooth and random.random() < COMPLEX_SHARE
        self.numbers = np.random.default_rng(random.getrandbits(32))
        self.values = dict(NAMESPACE)
        self.names, self.lines, self.exact = [], [], set()
        self.used, self.definitions = [], {}

    def write(self):
        inputs = [self.input() for _ in range(self.random.randint(1, 3))]
        parameters = ", ".join(self.names)
        kinds = SMOOTH_STATEMENTS if self.smooth else SMOOTH_STATEMENTS + ROUGH_STATEMENTS
        if self.is_complex:
            kinds += COMPLEX_STATEMENTS
        for _ in range(self.random.randint(1, 12)):
            if not self.add_line(self.random.choice(kinds)):
                break
        results = self.names[-3:]
        body = [*self.lines, f"return [{', '.join(results)}]"]
        source = f"def program({parameters}):\n" + textwrap.indent("\n".join(body), "    ")
        return Program(source, inputs, [name in self.exact for name in results])

    def add_line(self, kind):
        """Gives False if the program ends here, with a line that raises."""
        self.used, name = [], f"v{len(self.names)}"
        expression, exact = kind(self)
        line = expression.replace("NEW", name) if "NEW" in expression else f"{name} = {expression}"
        try:
            exec(line, self.values)
        except un.errors.UnifiedError:
            keep = not self.smooth and self.random.random() < 0.1
            if keep:
                self.lines.append(line)
            return not keep
        value = self.values[name].numpy()
        tame = np.all(np.abs(value) < 1e3) and value.dtype.kind == "f" and value.size
        if value.size <= LARGEST_VALUE and value.dtype != np.float16 and (tame or not self.smooth):
            self.lines.append(line)
            self.names.append(name)
            self.definitions[name] = [] if "\n" in line else [line]
            if any(self.values[each].dtype.kind == "c" for each in (name, *self.used)):
                exact = kind in MOVEMENTS
            if exact and self.exact.issuperset(self.used):
                self.exact.add(name)
        return True

    def can_be_traced(self, expression):
        try:
            eval(expression, self.values)
        except un.errors.UnifiedError as error:
            if not str(error).startswith("index "):
                return False
            try:  # An index that is out of range may hide a later fault in the shapes.
                un.function(lambda: eval(expression, self.values)).trace()
            except un.errors.UnifiedError:
                return False
        return True

    def input(self):
        name = f"v{len(self.names)}"
        if self.names and self.random.random() < 0.15:
            array, offset = self.random.choice([0.5, -1.5, 2.0]), self.random.random()
            if self.smooth:
                array += offset
            self.values[name] = un.function(lambda x: x, implementation="graph")(array)
        else:
            shape = self.broadcastable_shape() if self.names else self.shape()
            dtypes = DTYPES[:7] if self.smooth or not self.names else DTYPES
            if self.is_complex and self.names:
                dtypes = COMPLEX_DTYPES
            array = self.array(shape, self.random.choice(dtypes))
            self.values[name] = un.asarray(array)
        self.names.append(name)
        self.exact.add(name)
        return array

    def shape(self):
        sizes = SIZES[:-2] if self.smooth else SIZES
        return tuple(self.random.choice(sizes) for _ in range(self.random.choice([1, 2, 2, 3, 0])))

    def sizes(self, count):
        return tuple(
            self.random.choice(SIZES[:-2] if self.smooth else SIZES[:-1]) for _ in range(count)
        )

    def broadcastable_shape(self):
        shape = self.values[self.random.choice(self.names)].shape
        kept = shape[self.random.choice([0, 0, 1]) :]
        return tuple(1 if self.random.random() < 0.2 else size for size in kept)

    def array(self, shape, dtype):
        if self.smooth:
            return np.asarray(self.numbers.uniform(-2, 2, shape), dtype)
        if dtype in COMPLEX_DTYPES:
            z = np.empty(shape, dtype)
            z.real, z.imag = self.array(shape, "float64"), self.array(shape, "float64")
            return z
        values = np.asarray(self.numbers.integers(-12, 13, shape))
        if not dtype.startswith("float"):
            return np.asarray(values > 0) if dtype == "bool" else values.astype(dtype)
        special = self.numbers.random(shape) < self.random.choice([0, 0, 0.2])
        return np.where(special, self.numbers.choice(SPECIAL_VALUES, shape), values / 4).astype(
            dtype
        )

    def pick(self, exact=False):
        """A value so far, mostly a recent one. Jumps need `exact` ones, or rounding would show."""
        names = [name for name in self.names if name in self.exact or not exact]
        name = self.random.choice(names[-2:] if self.random.random() < 0.6 else names)
        self.used.append(name)
        return name, self.values[name]

    def with_shape(self, shape, exact=False):
        """The elements of a value so far, repeated to fill this shape, in some layout."""
        x, value = self.pick(exact)
        count, skipped, gap = (
            math.prod(shape),
            self.random.randint(0, 2),
            self.random.choice([1, 1, 2]),
        )
        stop = skipped + count * gap
        flat = f"un.tile(un.ravel({x}), {stop // max(value.size, 1) + 1})[{skipped}:{stop}:{gap}]"
        layouts = [
            *[f"{flat}.reshape({shape})"] * 2,
            f"{flat}.reshape({shape[::-1]}).T",
            f"un.flip({flat}.reshape({shape}), axis={self.random.randrange(len(shape))})",
            f"un.ravel({x})[np.arange({count}).reshape({shape}) % {max(value.size, 1)}]",
            f"un.broadcast_to({flat}[:{shape[-1]}], {shape})",
        ]
        return self.random.choice(layouts)

    def operand(self, exact=False):
        if self.random.random() < 0.25:
            numbers = ["2", "0.5", "-1.5"]
            if not self.smooth:
                numbers += ["0", "True", "-3", "inf"]
            return self.random.choice(numbers)
        return self.pick(exact)[0]

    def axes(self, ndim):
        axes = [
            axis - ndim * self.random.randint(0, 1)
            for axis in range(ndim)
            if self.random.random() < 0.5
        ]
        return self.random.choice([None, tuple(axes), *axes])

    def index(self, shape):
        items = []
        for size in shape[: self.random.randint(0, len(shape))]:
            reach = max(size, 1)
            bounds = [self.random.choice([None, self.random.randint(-reach, reach)]) for _ in "ab"]
            positions = self.numbers.integers(
                -reach, reach, self.random.choice([(1,), (2,), (3,), (2, 1)])
            )
            mask = self.numbers.random(size) < 0.6
            options = [
                ":",
                "1:",
                ":-1",
                f"{bounds[0]}:{bounds[1]}:{self.random.choice([1, -1, 2, -3])}",
                str(self.random.randrange(-reach, reach)),
                str(positions.tolist()),
                f"np.array({mask.tolist()}, bool)",
                "None, :",
            ]
            if not self.smooth:
                computed = f"un.astype({self.pick(exact=True)[0]}, un.int64)"
                options += [f"{computed} % {reach}", computed]
            items.append(self.random.choice(options))
        return ", ".join(items) or "..."
