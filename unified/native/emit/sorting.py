"""Writing stable sorts of one row, around NumPy's quick sort, which is not stable."""

from collections.abc import Sequence

from unified.core.dtypes import DType, int64
from unified.native.emit.code import Code, memory_type
from unified.native.emit.integers import Integers
from unified.native.ir.ordering import ArgSort, Sort
from unified.native.plan.ordering import most_candidates
from unified.native.target import externals


def _quick_sort(code: Code, dtype: DType, elements: str, count: str | int) -> None:
    function = externals.sort_symbol(dtype)
    code.module.declare(f"declare i32 {function}(ptr, i64, ptr)")
    code.let(f"call i32 {function}(ptr {elements}, i64 {count}, ptr null)")


def _restore_zeros_and_nans(code: Code, kind: str, source: str, target: str, length: int) -> None:
    """Write them over those of the sorted row, in their first order."""
    i64, next_zero, next_nan = Integers(code), code.variable("i64", "0"), code.variable("i64", "0")

    def element(i: str | int) -> str:
        return code.let(f"load {kind}, ptr {code.offset(source, kind, i)}")

    def holds(comparison: str, x: str) -> str:
        return code.let(f"fcmp {comparison} {kind} {x}, 0.0")

    with code.loop(length) as i:
        for comes_before, place in (("olt", next_zero), ("ord", next_nan)):
            one = i64.pick(holds(comes_before, element(i)), 1, 0)
            i64.store(i64("add", i64.load(place), one), place)
    with code.loop(length) as i:
        x = element(i)
        for is_one, place in (("oeq", next_zero), ("uno", next_nan)):
            with code.when(holds(is_one, x)):
                code.do(f"store {kind} {x}, ptr {code.offset(target, kind, i64.count_up(place))}")


def write_sort(code: Code, step: Sort, row: str | int, pointers: Sequence[str]) -> None:
    """Sort a copy of the row."""
    (values, *flags, result), dtype = pointers, step.result.dtype
    kind, first = memory_type(dtype), code.weighted_sum([(row, step.length)])
    source, target = code.offset(values, kind, first), code.offset(result, kind, first)
    code.copy(target, source, step.length * dtype.itemsize)
    _quick_sort(code, dtype, target, step.length)
    if flags:
        with code.when(code.load_flag(code.offset(flags[0], "i8", row))):
            _restore_zeros_and_nans(code, kind, source, target, step.length)


def _sort_positions(code: Code, keys: str, positions: str, count: str | int, bits: int) -> None:
    """Sort some positions, of so many bits each, by their keys and then by themselves.

    Each is sorted as one integer, behind as much of its key as leaves it room. Those that tie in
    that much are sorted again, behind the rest of their keys.
    """
    i64, low = Integers(code), (1 << bits) - 1
    with code.loop(count) as i:
        position = i64.load(positions, i)
        i64.store(i64("or", i64("and", i64.load(keys, position), ~low), position), positions, i)
    _quick_sort(code, int64, positions, count)
    done = code.variable("i64", "0")
    with code.while_(lambda: i64("icmp slt", i64.load(done), count)):
        start = i64.count_up(done)
        first = i64.load(positions, start)

        def ties() -> str:
            end = i64.load(done)
            following = i64.load(positions, i64.least(end, i64("sub", count, 1)))
            is_alike = i64("icmp ule", i64("xor", first, following), low)
            return code.let(f"and i1 {is_alike}, {i64('icmp slt', end, count)}")

        with code.while_(ties):
            i64.count_up(done)
        run, length = code.offset(positions, "i64", start), i64("sub", i64.load(done), start)
        with code.when(i64("icmp sgt", length, 1)):
            with code.loop(length) as i:
                position = i64("and", i64.load(run, i), low)
                rest = i64("shl", i64("and", i64.load(keys, position), low), bits)
                i64.store(i64("or", rest, position), run, i)
            _quick_sort(code, int64, run, length)
    with code.loop(count) as i:
        i64.store(i64("and", i64.load(positions, i), low), positions, i)


def _write_least(code: Code, step: ArgSort, keys: str, candidates: str, bits: int) -> None:
    """Leave the positions of the least keys first. Most others are ruled out by one comparison."""
    i64, room = Integers(code), most_candidates(step)
    seen, found = code.variable("i64", str(room)), code.variable("i64", str(room))

    def may_gather() -> str:
        has_more = i64("icmp slt", i64.load(seen), step.length)
        return code.let(f"and i1 {has_more}, {i64('icmp slt', i64.load(found), room)}")

    with code.while_(lambda: i64("icmp sgt", i64.load(found), step.count)):
        _sort_positions(code, keys, candidates, i64.load(found), bits)
        i64.store(step.count, found)
        worst = i64.load(keys, i64.load(candidates, step.count - 1))
        with code.while_(may_gather):
            position = i64.count_up(seen)
            with code.when(i64("icmp slt", i64.load(keys, position), worst), rarely=True):
                i64.store(position, candidates, i64.count_up(found))


def write_argsort(code: Code, step: ArgSort, row: str | int, pointers: Sequence[str]) -> None:
    """Sort the row's positions where they belong, or else some of them in the workspace."""
    keys = code.offset(pointers[0], f"[{step.length} x i64]", row)
    result = code.offset(pointers[1], f"[{step.count} x i64]", row)
    is_whole, bits = step.count == step.length, (step.length - 1).bit_length()
    candidates = result if is_whole else pointers[2]
    with code.loop(most_candidates(step)) as i:
        Integers(code).store(i, candidates, i)
    if is_whole:
        _sort_positions(code, keys, candidates, step.length, bits)
    else:
        _write_least(code, step, keys, candidates, bits)
        code.copy(result, candidates, step.count * int64.itemsize)
