"""Where plain code calls converted code, and what has to be put right when that returns."""

import functools
import gc
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType, FunctionType

import numpy as np

from unified.core import tree
from unified.core.context import current_frame
from unified.core.errors import ConversionError
from unified.core.interrupts import setting
from unified.core.origin import is_plumbing
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import CONVERTED
from unified.frontend.python.users import call, package_of
from unified.frontend.source.building import is_converted
from unified.frontend.values import shadows
from unified.frontend.values.arrays import operand
from unified.frontend.values.known import computing_known_values, is_constant
from unified.frontend.values.ragged import Ragged, unsupported
from unified.frontend.values.session import Region, Session, Shadow, active
from unified.frontend.values.slots import Value
from unified.state.carrying import StateFound, is_traced_directly
from unified.state.lending import LentArray, lent_arrays
from unified.state.places import Binding
from unified.state.survey import Survey

_originals: weakref.WeakKeyDictionary[Value, Value] = weakref.WeakKeyDictionary()


def original_of(function: Value) -> Value | None:
    """What a function from `converting` runs."""
    return _originals.get(function) if type(function) is FunctionType else None


def _for_plain_code(value: Value) -> Value:
    """A result as plain code can use it: with tensors for the arrays that have traced values."""
    if isinstance(value, Ragged):
        raise unsupported("the caller of converted code")
    if not tree.is_container(type(value)) or value is None:
        return operand(value)
    leaves, structure = tree.flatten(value)
    results = list(map(_for_plain_code, leaves))
    is_unchanged = all(a is b for a, b in zip(results, leaves, strict=True))
    return value if is_unchanged else tree.unflatten(structure, results)


def _has_plain_caller() -> bool:
    """Whether unconverted code of the user's lies between this call and the session around it."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_code is not enter.__code__:
        if not is_plumbing(frame):
            return not is_converted(frame.f_code)
        frame = frame.f_back
    return False


def _in_use(behind: Iterable[Shadow]) -> list[Shadow]:
    return [shadow for shadow in behind if shadow.array() is not None]


def _replace_in_objects(function: Value, roots: Sequence[Value], behind: Sequence[Shadow]) -> None:
    """Put tensors in the attributes and items that hold these arrays."""
    for place in Survey(function, [("a value", root) for root in roots]).places.values():
        held = place.expected if isinstance(place, Binding) else None
        if (
            isinstance(place, Binding)
            and isinstance(held, np.ndarray)
            and shadows.shadow_of(held) in behind
        ):
            place.set(operand(held))


def _write_back(
    session: Session, behind: list[Shadow], wrapper: Value, roots: Sequence[Value]
) -> None:
    """Bring up to date the NumPy arrays that plain code can still read."""
    region, can_lend = session.regions[-1], is_traced_directly(wrapper)
    older = [x for x in behind if not region.is_new(x.array())]
    for shadow in behind:
        # One from a branch or a step that has ended has no value. It should only await collection.
        array = None if shadow.root._handle._has_ended else shadow.array()
        if array is not None and not (can_lend and shadow in older) and is_constant(shadow.root):
            array[...] = shadow.root.numpy().reshape(array.shape)
            shadows.detach(session, [shadow])
    array, behind = None, [x for x in behind if id(x.root) in session.shadows_by_root]
    if made_here := [shadow for shadow in _in_use(behind) if shadow not in older]:
        _replace_in_objects(wrapper, roots, made_here)
    for generation in (1, 2):
        if _in_use(behind):
            gc.collect(generation)  # The traceback of a trace that was given up may refer to them.
    if can_lend and (remaining := _in_use(behind)) and all(x in older for x in remaining):
        raise StateFound([LentArray(x.array()) for x in remaining])  # type: ignore[arg-type]
    if _in_use(behind):
        raise ConversionError(
            "converted code has written traced or differentiated values to a NumPy array that "
            "unconverted code could still read. Put un.convert on the caller too, so that it is "
            "the first thing inside the transform, or make the array a tensor"
        )


def _refuse_labels(session: Session) -> None:
    """Raise if plain code is about to get one, as a result or in an object."""
    if session.labels:
        gc.collect()
    for label in session.labels.values():
        raise ConversionError(
            f"traced data decides whether a value is {label.described}, and it outlives the "
            "converted call, as a result or in an object. Keep a number or a boolean in its place"
        )


def enter(wrapper: Value, run: Callable[[], Value], arguments: Sequence[Value], home: str) -> Value:
    """Run converted code for a caller that is not converted."""
    outer, frame = active.get(), current_frame()
    session, region = outer or Session(), Region("call")
    must_write_back = outer is None or _has_plain_caller()
    session.homes.add(home)
    for array, tensor in lent_arrays() if outer is None else ():
        shadows.attach(session, array, tensor).is_ahead = True
    before = {shadow for shadow in session.shadows.values() if shadow.is_ahead}
    with (
        setting(active, session),
        session.inside((*session.regions, region)),
        computing_known_values(),
    ):
        result = _for_plain_code(run())
        region.cached.clear()  # It would keep arrays in use.
        for leaf in tree.leaves(arguments):
            if isinstance(leaf, Tensor) and leaf._is_stale(frame.scope):
                leaf._catch_up()
        if must_write_back:
            session.raised.clear()
            behind = [x for x in session.shadows.values() if x.is_ahead and x not in before]
            _write_back(session, behind, wrapper, [result, *arguments])
    if outer is None:
        _refuse_labels(session)
    else:
        session.regions[-1].arrays.update(region.arrays)
        session.regions[-1].objects.update(region.objects)
    return result


def _around_transform(transformed: Callable[..., Value], home: str) -> Callable[..., Value]:
    """A transform of a converted function. Its writes reach NumPy once the transform is over."""

    @functools.wraps(transformed, updated=())
    def wrapper(*args: Value, **options: Value) -> Value:
        return enter(
            wrapper, lambda: transformed(*args, **options), [*args, *options.values()], home
        )

    CONVERTED[wrapper] = functools.partial(_around_transform, home=home)
    return wrapper


def converting(
    function: Value,
    *,
    within: Session | None = None,
    is_needless: Callable[[Sequence[Value], Mapping[str, Value]], bool] | None = None,
) -> Callable[..., Value]:
    """A plain function that runs another converted. `within` has arrays that it may refer to."""
    home = package_of(getattr(function, "__module__", None))

    @functools.wraps(function, updated=())
    def wrapper(*args: Value, **options: Value) -> Value:
        if is_needless is not None and is_needless(args, options):
            return function(*args, **options)
        if (
            within
            and within is not active.get()
            and any(x.is_ahead for x in within.shadows.values())
        ):
            raise ConversionError(
                "converted code has handed this function to a library, which calls it on another "
                "thread or at a later time, where it cannot see the traced values of NumPy arrays"
            )
        return enter(
            wrapper, lambda: call(function, *args, **options), [*args, *options.values()], home
        )

    _originals[wrapper] = function
    CONVERTED[wrapper] = functools.partial(_around_transform, home=home)
    return wrapper
