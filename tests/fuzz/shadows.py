"""Where a program may read a stale view or drop a write, found without any of the library's code.

The program runs on shadows, which have no values. A shadow has a NumPy array that numbers its
elements, so that NumPy itself says what is shared, and the set of those that others have written.
"""

import collections
import itertools
import types
import weakref
from contextlib import contextmanager, suppress

import attrs
import numpy as np


def elements(numbers):
    """The numbers in an array. A complex element has one for each part."""
    numbers = np.asarray(numbers)
    parts = [numbers.real, numbers.imag] if numbers.dtype.kind == "c" else [numbers]
    return frozenset(number for part in parts for number in part.ravel().tolist())


@attrs.define(eq=False)
class Memory:
    """What an array has in common with its views."""

    born: int
    is_numpy: bool = False
    #: Whether it was computed from a transpose, so that NumPy may keep it in another order.
    is_permuted: bool = False
    #: The `+=` on scalars that its values depend on.
    updates: frozenset = frozenset()
    #: Whether it is NumPy's, and a branch or a loop has carried a copy of it.
    is_copied: bool = False
    #: Whether it comes from a branch or a loop, which makes a tensor of NumPy's array too.
    is_carried: bool = False

    @property
    def may_be_tensor(self):
        return self.is_copied or self.is_carried or not self.is_numpy


@attrs.define
class Body:
    """A function, step or branch that is running."""

    kind: str
    began: int
    arguments: list
    #: By id, the older shadows that it has used; and the memory that it has written.
    used: dict = attrs.Factory(dict)
    written: set = attrs.Factory(set)
    updates: set = attrs.Factory(set)
    #: The memory of which it has reshaped some part.
    reshaped: set = attrs.Factory(set)


class Shadow:
    """An array or a scalar."""

    def __init__(self, oracle, numbers, memory, is_scalar=False):
        self.oracle, self.numbers, self.memory, self.is_scalar = oracle, numbers, memory, is_scalar
        self.born = oracle.now()
        #: What it is a view of, directly or not.
        self.parents = []
        self.stale = frozenset()
        #: If it is not known which elements it has: all that it may have.
        self.cover = None
        self.is_transposed = self.rests_on_order = False
        #: Whether a branch or a loop may have put a new array, with no gaps, in its place.
        self.may_be_new = False
        #: Whether that new array would then have another layout than the old one.
        self.may_be_repacked = False
        oracle.shadows.add(self)

    def reach(self, key=...):
        """The elements that an index may pick."""
        if self.cover is not None:
            return self.cover
        items = key if isinstance(key, tuple) else (key,)
        return elements(self.numbers[tuple(slice(None) if is_shadow(x) else x for x in items)])

    def read(self, key=...):
        self.oracle.note_use(self)
        if self.stale & self.reach(key):
            self.oracle.doubt("a stale read")

    def write(self, key, value):
        oracle, written = self.oracle, self.reach(key)
        if is_shadow(value):
            value.read()
            self.memory.updates |= value.memory.updates
        oracle.note_write(self)
        if self.memory.is_copied:
            oracle.doubt("a write to a NumPy array that may be carried as a copy")
        if self.rests_on_order:
            oracle.doubt("a write that rests on the order in memory")
        # If this is a new array, the write refreshes nothing that it took the place of.
        replaced = {x: x.stale for x in self.parents if self.may_be_new and not x.may_be_new}
        for other in oracle.shadows:
            if other.memory is self.memory and other.parents and self.memory.may_be_tensor:
                other.stale |= written
        for current in (self, *self.parents):
            current.stale = replaced.get(current, frozenset())

    def view(self, numbers):
        self.oracle.note_use(self)
        view = Shadow(self.oracle, numbers, self.memory)
        view.parents, view.stale, view.cover = [self, *self.parents], self.stale, self.cover
        view.is_transposed, view.rests_on_order = self.is_transposed, self.rests_on_order
        view.may_be_new, view.may_be_repacked = self.may_be_new, self.may_be_repacked
        return view

    def __getitem__(self, key):
        items = key if isinstance(key, tuple) else (key,)
        picked = self.numbers[tuple(0 if is_shadow(x) else x for x in items)]
        if not np.shares_memory(picked, self.numbers):
            self.read(key)
            return self.oracle.make(picked, [self])
        view = self.view(picked)
        if any(map(is_shadow, items)):
            view.cover = self.reach(key)
        return view

    def __setitem__(self, key, value):
        self.write(key, value)

    def reshape(self, *shape):
        return self._reshaped(self.numbers.reshape(*shape))

    def ravel(self):
        return self._reshaped(self.numbers.ravel())

    @property
    def is_of_argument_with_gaps(self):
        """A traced function takes its arguments to be in C order."""
        arguments = (x for body in self.oracle.bodies for x in body.arguments)
        return any(x.memory is self.memory and not x.numbers.flags.c_contiguous for x in arguments)

    def _reshaped(self, numbers):
        is_shared = np.shares_memory(numbers, self.numbers)
        for body in self.oracle.bodies:
            body.reshaped.add(self.memory)
        if not is_shared:
            self.read()
        if not (self.memory.is_permuted or self.may_be_repacked or self.is_of_argument_with_gaps):
            if is_shared:
                return self.view(numbers)
            return self.oracle.make(numbers, [self], keeps_order=False)
        view = self.view(numbers)
        view.rests_on_order = True
        return view

    @property
    def T(self):  # noqa: N802
        view = self.view(self.numbers.T)
        view.is_transposed = True
        return view

    def _part(self, name):
        if self.numbers.dtype.kind != "c":
            return self
        part = getattr(self.numbers, name)
        return self.oracle.make(part[()], [self]) if self.is_scalar else self.view(part)

    real = property(lambda self: self._part("real"), lambda self, x: self.real.write(..., x))
    imag = property(lambda self: self._part("imag"), lambda self, x: self.imag.write(..., x))

    def copy(self):
        self.read()
        like = self.numbers[()] if self.is_scalar else self.numbers
        return self.oracle.make(like, [self], keeps_order=False)

    def mean(self):
        self.read()
        return self.oracle.make(self.numbers.mean(), [self])

    def _combine(self, other):
        return self.oracle.compute(self, other)

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __gt__ = _combine

    def _update(self, other):
        if self.is_scalar:
            return self.oracle.update_scalar(self, other)
        self.write(..., other)
        return self

    __iadd__ = __isub__ = __imul__ = _update


def is_shadow(value):
    return isinstance(value, Shadow)


def places_in_reach(*functions):
    """Each variable, attribute and item that they can reach, as a cell."""
    places, seen, waiting = [], set(), list(functions)
    while waiting:
        if id(owner := waiting.pop()) in seen:
            continue
        seen.add(id(owner))
        if isinstance(owner, types.FunctionType):
            waiting += owner.__closure__ or ()
            waiting += [owner.__globals__] * (owner.__module__ == "random_program")
        elif isinstance(owner, types.SimpleNamespace):
            waiting.append(vars(owner))
        elif isinstance(owner, dict):
            places += [Item(owner, key) for key in owner]
        elif isinstance(owner, types.CellType):
            with suppress(ValueError):  # It is empty.
                waiting.append(owner.cell_contents)
                places.append(owner)
    return places


@attrs.define
class Item:
    """An item of a dict, with the interface of a closure's cell."""

    owner: dict
    key: str

    @property
    def cell_contents(self):
        return self.owner[self.key]

    @cell_contents.setter
    def cell_contents(self, value):
        self.owner[self.key] = value


class Oracle:
    """Runs a program on shadows, and notes each reason that it gives for a warning or an error."""

    def __init__(self, program):
        self.now = itertools.count().__next__
        self.shadows, self.bodies = weakref.WeakSet(), []
        #: How many results there are so far, and how many came before each reason was first met.
        self.count, self.doubts = 0, {}
        #: Whether a function may write to an argument that overlaps something else that it uses.
        self.may_refuse = False
        for result in program.load(self.names())(*map(self.make, program.inputs)):
            self.compute(result)
            self.count += 1

    @property
    def sure_count(self):
        """How many results come before anything that may warn."""
        return min(self.doubts.values(), default=self.count)

    def names(self):
        xp = types.SimpleNamespace(
            sin=lambda x: self.compute(x, self.make(0.0)),
            zeros=lambda shape: self.make(np.zeros(shape)),
            arange=lambda count: self.make(np.zeros(count)),
            array=self.as_array,
        )
        return {
            "xp": xp,
            "np": types.SimpleNamespace(array=self.numpy_array),
            "function": lambda f: lambda *args: self.call(f, args),
            "checkpoint": lambda f: lambda *args: self.run("checkpoint", f, *args),
            "scan": self.scan,
            "while_loop": self.while_loop,
            "cond": self.cond,
        }

    def doubt(self, reason):
        self.doubts.setdefault(reason, self.count)

    # Values

    def make(self, like, sources=(), keeps_order=True):
        """A shadow with memory of its own, of the shape and kind of a NumPy array or a scalar."""
        numbers = np.arange(np.size(like), dtype=float).reshape(np.shape(like))
        if np.iscomplexobj(like):
            numbers = np.array(numbers + 1j * (numbers + numbers.size))
        is_permuted = any(x.is_transposed or x.memory.is_permuted for x in sources)
        memory = Memory(
            self.now(),
            bool(sources) and all(x.memory.is_numpy for x in sources),
            keeps_order and is_permuted and numbers.ndim > 1,
            frozenset().union(*(x.memory.updates for x in sources)),
        )
        is_in_graph = any(body.kind in ("step", "branch") for body in self.bodies)
        memory.is_carried = is_in_graph or any(x.memory.may_be_tensor for x in sources)
        return Shadow(self, numbers, memory, not isinstance(like, np.ndarray))

    def compute(self, *operands):
        shadows = list(filter(is_shadow, operands))
        for shadow in shadows:
            shadow.read()
        return self.make(sum(x.numbers if is_shadow(x) else x for x in operands), shadows)

    def as_array(self, value):
        result = self.copied(value)
        result.is_scalar = False
        return result

    def numpy_array(self, value):
        result = self.as_array(value) if is_shadow(value) else self.make(np.array(value))
        result.memory.is_numpy = True
        return result

    def copied(self, value):
        if isinstance(value, tuple):
            return tuple(map(self.copied, value))
        result = self.compute(value)
        result.is_scalar = not is_shadow(value) or value.is_scalar
        result.memory.is_numpy = False
        return result

    def update_scalar(self, scalar, other):
        result, update = self.compute(scalar, other), object()
        result.memory.updates |= {update}
        for body in self.bodies:
            if scalar.born < body.began:
                body.updates.add(update)
        return result

    def note_use(self, shadow):
        for body in self.bodies:
            if shadow.born < body.began:
                body.used[id(shadow)] = shadow

    def note_write(self, shadow):
        self.note_use(shadow)
        for body in self.bodies:
            if shadow.memory.born < body.began:
                body.written.add(shadow.memory)

    # Control flow and transforms

    @contextmanager
    def running(self, kind, arguments):
        self.bodies.append(body := Body(kind, self.now(), list(filter(is_shadow, arguments))))
        yield body
        self.bodies.pop()
        if kind in ("step", "branch") and any(memory.is_numpy for memory in body.written):
            self.doubt("a write to a NumPy array in a loop or a branch")
        if any(memory.is_copied for memory in body.written):
            self.doubt("a write to a NumPy array that may be carried as a copy")

    def run(self, kind, f, *args):
        with self.running(kind, args):
            return self.copied(f(*args))

    def call(self, f, args):
        args = [self.make(x) if isinstance(x, float | int) else x for x in args]
        for argument in filter(is_shadow, args):
            self.note_use(argument)  # A trace around the call captures it, even if `f` ignores it.
        dicts = [(x, x["gain"]) for x in args if isinstance(x, dict)]
        starts = [(place, place.cell_contents) for place in places_in_reach(f)]
        with self.running("function", args) as body:
            result = self.as_array(f(*args))
        # A place that it rebinds is passed to it.
        passed = [x for place, x in starts if is_shadow(x) and place.cell_contents is not x]
        if any(x["gain"] is not gain for x, gain in dicts):
            self.doubt("a write to a dict argument")
        if any(x.memory.is_numpy and x.memory in body.written for x in body.arguments):
            self.doubt("a write to a NumPy argument")
        if body.updates.difference(*(x.memory.updates for x in self.shadows)):
            self.doubt("an update of a scalar that nothing uses")
        arguments = [*body.arguments, *passed]
        for argument, other in itertools.product(arguments, body.used.values()):
            is_shared = other is not argument and other.memory is argument.memory
            self.may_refuse |= is_shared and other.memory in body.written
        for one, other in itertools.combinations(arguments, 2):
            is_shared = one is not other and one.memory is other.memory
            self.may_refuse |= is_shared and one.memory in body.written
        if any(outer.kind == "step" for outer in self.bodies):
            # A loop carries a place that is rebound, and so parts it from its other names.
            holders = collections.Counter(map(id, [*args, *(x for _, x in starts)]))
            self.may_refuse |= any(holders[id(x)] > 1 and x.memory in body.written for x in passed)
        return result

    def either(self, places, *paths):
        """Take each path from the same start. What one of them leaves stale is stale after."""
        before = {shadow: shadow.stale for shadow in self.shadows if shadow.parents}
        after, results = dict.fromkeys(before, frozenset()), []
        starts, ends = [place.cell_contents for place in places], []
        for path in paths:
            for shadow, stale in before.items():
                shadow.stale = stale
            for place, start in zip(places, starts, strict=True):
                place.cell_contents = start
            results.append(path())
            ends.append([place.cell_contents for place in places])
            after = {shadow: stale | shadow.stale for shadow, stale in after.items()}
        for shadow, stale in after.items():
            shadow.stale = stale
        for place, start, *options in zip(places, starts, *ends, strict=True):
            if any(x is not start for x in options):
                place.cell_contents = self.one_of(options, start)
        return results

    def one_of(self, options, start):
        """What a place holds after a choice. If that may be its old array, it is like a view."""
        shadows = list(filter(is_shadow, options))
        if not shadows:
            return self.make(0.0)
        if is_shadow(start):
            start.memory.is_copied = start.memory.is_numpy
        is_kept = is_shadow(start) and any(x.memory is start.memory for x in shadows)
        if is_kept and not start.is_scalar:
            result = start.view(start.numbers)
            result.may_be_new = True
            result.may_be_repacked |= not start.numbers.flags.c_contiguous
            result.memory.updates |= self.make(0.0, shadows).memory.updates
            return result
        result = self.make(shadows[0].numbers, shadows)
        result.is_scalar = any(not is_shadow(x) or x.is_scalar for x in options)
        return result

    def cond(self, predicate, if_true, if_false, *operands):
        operands = [x if is_shadow(x) else self.make(x) for x in operands]
        results = self.either(
            places_in_reach(if_true, if_false),
            lambda: self.run("branch", if_true, *operands),
            lambda: self.run("branch", if_false, *operands),
        )
        return self.compute(predicate, *results)

    @contextmanager
    def looping(self, step):
        """One trace serves the first step, with the old array of a place, and the later ones."""
        starts = [(place, place.cell_contents) for place in places_in_reach(step)]
        with self.running("loop", ()) as loop:
            yield
        for place, start in starts:
            if is_shadow(start) and place.cell_contents is not start:
                start.memory.is_copied = start.memory.is_numpy
                if start.memory in loop.reshaped and not start.numbers.flags.c_contiguous:
                    self.doubt("a reshape of a place whose layout changes from step to step")

    def scan(self, step, carry, rows):
        rows, outputs = self.copied(rows), []
        with self.looping(step):
            for i in range(len(rows.numbers)):
                carry, output = self.run("step", step, self.copied(carry), self.copied(rows[i]))
                outputs.append(output)
        return carry, self.make(np.zeros(len(outputs)), outputs)

    def while_loop(self, goes_on, body, start):
        def two_steps():
            with self.looping(body):
                return self.run("step", body, self.run("step", body, self.copied(start)))

        return self.either(places_in_reach(body), lambda: None, two_steps)[1]
