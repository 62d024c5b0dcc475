"""Writing the code that evaluates formulas, for one or several consecutive values of an index."""

from collections.abc import Iterable, Mapping, Sequence

from unified.core.dtypes import bool_, int64
from unified.native.emit.code import UNLIKELY, Code, literal, memory_type, register_type, vector_of
from unified.native.emit.ufuncs import call_on_one_element
from unified.native.ir.expr import (
    Affine,
    Buffer,
    Call,
    Clamp,
    Const,
    Conversion,
    Expr,
    Function,
    Instruction,
    Intrinsic,
    Iterated,
    Load,
    Rarely,
    Select,
    UfuncCall,
    Var,
    Within,
    Wrap,
    select,
)
from unified.native.ir.indexing import stride, terms
from unified.native.ir.traversal import expanded, postorder

# These are cheaper to compute where they are used than to keep.
_INDICES = (Const, Var, Affine)


class _Register(Expr):
    """A value that has been computed already. Its evaluator knows the register."""

    __slots__ = ()


class Evaluator:
    """Knows the registers that hold formulas' values at one place in a nest of loops.

    A formula that depends on the index `along` is a vector of `width` lanes; any other, a scalar.
    """

    def __init__(self, code: Code, pointers: Mapping[Buffer, str]) -> None:
        self.code, self._pointers = code, pointers
        self.along: Var | None = None
        self.width = 1
        self._bound: dict[Expr, str | int] = {}
        self._known: dict[Expr, str] = {}

    def inside(self, index: Var | None, position: str | int = 0, width: int = 1) -> "Evaluator":
        """The evaluator for the body of a loop over `index`, whose first lane is at `position`."""
        inner = Evaluator(self.code, self._pointers)
        inner._known, inner._bound = self._known.copy(), self._bound.copy()
        if index is not None:
            inner._bound[index] = position
        inner.along, inner.width = index if width > 1 else None, width
        return inner

    def across(self, index: Var, position: str | int) -> "Evaluator":
        """The evaluator for the body of a loop over `index` that leaves the lanes as they are."""
        inner = self.inside(index, position)
        inner.along, inner.width = self.along, self.width
        return inner

    def given(self, register: str, like: Expr) -> Expr:
        """A formula that stands for a register of the current width."""
        formula = _Register(like.dtype, [self.along] if self.along else [])
        self._known[formula] = register
        return formula

    def address(self, load: Load) -> str:
        """Where the first lane of a load lies, if its offset is a sum of loop indices."""
        start = self._first_lane(load.offset)
        return self.code.offset(self._pointers[load.buffer], memory_type(load.dtype), start)

    def window(self, buffer: Buffer, pointer: str) -> Buffer:
        """The buffer, placed so that the index of the first lane is at `pointer`."""
        assert self.along is not None
        back = self.code.weighted_sum([(self._bound[self.along], -1)])
        start = self.code.offset(pointer, memory_type(buffer.dtype), back)
        self._pointers = {**self._pointers, buffer: start}  # Outer loops share the old table.
        return buffer

    def prepare(self, roots: Iterable[Expr]) -> None:
        """Evaluate now whatever depends only on the indices of the loops so far."""
        for node in postorder(roots):
            if isinstance(node, _INDICES) or node in self._known:
                continue
            if self._bound.keys() >= node.vars:
                self._known[node] = self._compute(node)

    def value(self, formula: Expr) -> str:
        """The formula's value in every lane."""
        self.prepare([formula])
        return self._operand(formula, self.width)

    def _width_of(self, node: Expr) -> int:
        return self.width if self.along in node.vars else 1

    def _operand(self, node: Expr, width: int) -> str:
        if isinstance(node, Const):
            return literal(node.value, node.dtype, width)
        register = self._known[node] if node in self._known else self._index(node)
        if self._width_of(node) == width:
            return register
        return self.code.splat(register, register_type(node.dtype), width)

    def _first_lane(self, index: Expr) -> str | int:
        """The index in lane 0, without its parts that are vectors."""
        parts, constant = terms(index)
        scalars = [(p, w) for p, w in parts.items() if isinstance(p, Var) or self._width_of(p) == 1]
        return self.code.weighted_sum(
            [(self._bound[p] if isinstance(p, Var) else self._known[p], w) for p, w in scalars],
            constant,
        )

    def _index(self, index: Expr) -> str:
        width, code = self._width_of(index), self.code
        total, kind = (
            code.splat(str(self._first_lane(index)), "i64", width),
            register_type(int64, width),
        )
        for part, weight in terms(index)[0].items():
            if self._width_of(part) == 1:
                continue
            if isinstance(part, Var):
                term = f"<{', '.join(f'i64 {lane * weight}' for lane in range(width))}>"
            else:
                term = code.let(f"mul {kind} {self._known[part]}, {literal(weight, int64, width)}")
            total = code.let(f"add {kind} {total}, {term}")
        return total

    def _compute(self, node: Expr) -> str:
        code, width = self.code, self._width_of(node)
        if isinstance(node, Load):
            return self._load(node.buffer, node.offset, width)
        if isinstance(node, Rarely):
            return self._rarely(node, width)
        if isinstance(node, Iterated):
            return self._iterate(node, width)
        if isinstance(node, Function):
            return self._call_function(node, width)
        operands = [self._operand(arg, width) for arg in node.args]
        kind = register_type(node.args[-1].dtype, width)
        match node:
            case Instruction():
                return code.let(f"{node.name} {kind} {', '.join(operands)}")
            case Intrinsic():
                return code.call_intrinsic(f"llvm.{node.name}", node.dtype, width, operands)
            case Select():
                condition = f"{vector_of('i1', width)} {operands[0]}"
                return code.let(f"select {condition}, {kind} {operands[1]}, {kind} {operands[2]}")
            case Conversion():
                target = register_type(node.dtype, width)
                return code.let(f"{node.name} {kind} {operands[0]} to {target}")
            case Clamp():
                return self._clamp(node, operands[0], width)
            case Within():
                extent = literal(node.extent, int64, width)
                return code.let(f"icmp ult {kind} {operands[0]}, {extent}")
            case Wrap():
                size = literal(node.extent, int64, width)
                rest = code.let(f"srem {kind} {operands[0]}, {size}")
                raised = code.let(f"add {kind} {rest}, {size}")
                return code.call_intrinsic("llvm.umin", int64, width, [rest, raised])
            case Call() | UfuncCall():
                return self._call(node, operands, width)
            case _:
                raise TypeError(f"a {type(node).__name__} has no instruction of its own")

    def _clamp(self, node: Clamp, index: str, width: int) -> str:
        code = self.code

        def nearest() -> str:
            first, last = literal(0, int64, width), literal(node.extent - 1, int64, width)
            raised = code.call_intrinsic("llvm.smax", int64, width, [index, first])
            return code.call_intrinsic("llvm.smin", int64, width, [raised, last])

        if node.vars:
            return nearest()
        # A branch does not delay the use of a position, and LLVM can often drop it.
        before = code.label
        with code.when(code.let(f"icmp uge i64 {index}, {node.extent}"), rarely=True):
            moved = f"[{nearest()}, %{code.label}]"
        return code.let(f"phi i64 [{index}, %{before}], {moved}")

    def _in_any_lane(self, condition: str, width: int) -> str:
        lanes = self.code.let(f"bitcast {register_type(bool_, width)} {condition} to i{width}")
        return self.code.let(f"icmp ne i{width} {lanes}, 0")

    def _iterate(self, node: Iterated, width: int) -> str:
        code, kinds = self.code, [register_type(x.dtype, width) for x in node.args]
        pairs = zip(kinds, node.args, strict=True)
        slots = [code.variable(kind, self._operand(x, width)) for kind, x in pairs]

        def current(i: int) -> str:
            return code.let(f"load {kinds[i]}, ptr {slots[i]}")

        with code.while_(lambda: self._in_any_lane(current(0), width)):
            inner = Evaluator(code, {}).inside(Var(0, width), 0, width)
            state = node.step(*[inner.given(current(i), x) for i, x in enumerate(node.args)])
            for kind, slot, x in zip(kinds, slots, state, strict=True):
                code.do(f"store {kind} {inner.value(x)}, ptr {slot}")
        return current(1)

    def _rarely(self, node: Rarely, width: int) -> str:
        code, (condition, fast, *operands) = self.code, node.args
        kind, usual = register_type(node.dtype, width), self._operand(fast, width)
        needed = self._in_any_lane(self._operand(condition, width), width)
        before, slow, end = code.label, code.name("rare"), code.name("end")
        code.do(f"br i1 {needed}, label %{slow}, label %{end}, {UNLIKELY}")
        code.start(slow)
        # These nodes are new, so no formula outside the branch can ask for their registers.
        merged = select(condition, node.slow(*operands), fast)
        self.prepare([merged])
        incoming = f"[{usual}, %{before}], [{self._operand(merged, width)}, %{code.label}]"
        code.do(f"br label %{end}")
        code.start(end)
        return code.let(f"phi {kind} {incoming}")

    def _call_function(self, node: Function, width: int) -> str:
        """Call the module's one copy of a long formula. Constant operands are a part of that."""
        module, result = self.code.module, register_type(node.dtype, width)
        given = {x: register_type(x.dtype, width) for x in node.args if not isinstance(x, Const)}
        kinds = [
            (x.dtype, x.value.tobytes() if isinstance(x, Const) else [*given].index(x))
            for x in node.args
        ]
        if (key := (node.expand, width, *kinds)) not in module.memo:
            inner = Evaluator(Code(module), {}).inside(Var(0, width), 0, width)
            operands = {x: inner.given(f"%x{i}", x) for i, x in enumerate(given)}
            (formula,) = expanded([Function(node.expand, [operands.get(x, x) for x in node.args])])
            body = inner.code.text(f"ret {result} {inner.value(formula)}")
            parameters = [f"{kind} %x{i}" for i, kind in enumerate(given.values())]
            module.memo[key] = module.define_as(result, "function", parameters, body, inline=False)
        arguments = ", ".join(f"{kind} {self._operand(x, width)}" for x, kind in given.items())
        return self.code.let(f"call {result} {module.memo[key]}({arguments})")

    def _call(self, node: Call | UfuncCall, operands: Sequence[str], width: int) -> str:
        code, result = self.code, register_type(node.dtype)
        kinds = [register_type(arg.dtype) for arg in node.args]

        def call(scalars: Iterable[str]) -> str:
            typed = [f"{kind} {x}" for kind, x in zip(kinds, scalars, strict=True)]
            if isinstance(node, UfuncCall):
                return call_on_one_element(code, node.loop, typed, node.part)
            code.module.declare(f"declare {result} {node.name}({', '.join(kinds)})")
            return code.let(f"call {result} {node.name}({', '.join(typed)})")

        if width == 1:
            return call(operands)
        # A loop over lanes in memory compiles much sooner than a call for each lane.
        slots = [
            (kind, code.variable(vector_of(kind, width), x))
            for kind, x in zip(kinds, operands, strict=True)
        ]
        results = code.allocate(vector_of(result, width))
        with code.loop(width) as lane:
            value = call(
                code.let(f"load {kind}, ptr {code.offset(slot, kind, lane)}")
                for kind, slot in slots
            )
            code.do(f"store {result} {value}, ptr {code.offset(results, result, lane)}")
        return code.let(f"load {vector_of(result, width)}, ptr {results}")

    def _addresses(self, buffer: Buffer, offset: Expr, width: int) -> list[str]:
        """One pointer if the lanes lie side by side in memory, else one for each lane."""
        code, element = self.code, memory_type(buffer.dtype)
        step = stride(offset, self.along) if width > 1 else 1
        if step is None:
            offsets = self._operand(offset, width)
            lanes = (
                code.let(f"extractelement <{width} x i64> {offsets}, i64 {i}") for i in range(width)
            )
            return [code.offset(self._pointers[buffer], element, lane) for lane in lanes]
        first = code.offset(self._pointers[buffer], element, self._first_lane(offset))
        return (
            [first]
            if step == 1
            else [code.offset(first, element, lane * step) for lane in range(width)]
        )

    def _load(self, buffer: Buffer, offset: Expr, width: int) -> str:
        code, element = self.code, memory_type(buffer.dtype)
        kind, aligned = vector_of(element, width), f"align {buffer.dtype.alignment}"
        if width > 2 and stride(offset, self.along) == 2:
            loaded = self._load_every_other(buffer.at(offset), width)
        elif len(addresses := self._addresses(buffer, offset, width)) == 1:
            loaded = code.let(f"load {kind}, ptr {addresses[0]}, {aligned}")
        else:
            loaded = "poison"
            for lane, address in enumerate(addresses):
                one = code.let(f"load {element}, ptr {address}, {aligned}")
                loaded = code.let(f"insertelement {kind} {loaded}, {element} {one}, i64 {lane}")
        return (
            code.let(f"icmp ne {kind} {loaded}, zeroinitializer")
            if buffer.dtype == bool_
            else loaded
        )

    def _load_every_other(self, load: Load, width: int) -> str:
        """As of one part of complex numbers. The two vectors overlap, to end at the last lane."""
        code, element = self.code, memory_type(load.dtype)
        kind, first = vector_of(element, width), self.address(load)
        low, high = (
            code.let(f"load {kind}, ptr {address}, align {load.dtype.alignment}")
            for address in (first, code.offset(first, element, width - 1))
        )
        lanes = [i if i < width else i + 1 for i in range(0, 2 * width, 2)]
        return code.shuffle(kind, low, high, lanes)

    def store_in_turns(self, place: Load, first: Expr, second: Expr) -> None:
        """Write the lanes of two formulas by turns, from this place on."""
        element, width = memory_type(place.dtype), self.width
        self.prepare([place.offset])
        lanes = [lane + side for lane in range(width) for side in (0, width)]
        both = self.code.shuffle(
            vector_of(element, width), self.value(first), self.value(second), lanes
        )
        target = f"ptr {self.address(place)}, align {place.dtype.alignment}"
        self.code.do(f"store {vector_of(element, 2 * width)} {both}, {target}")

    def store(self, buffer: Buffer, offset: Expr, formula: Expr) -> None:
        """Write the formula's lanes to the buffer."""
        code, element, width = self.code, memory_type(buffer.dtype), self.width
        self.prepare([offset])
        kind, value = vector_of(element, width), self.value(formula)
        if buffer.dtype == bool_:
            value = code.let(f"zext {vector_of('i1', width)} {value} to {kind}")
        addresses, aligned = (
            self._addresses(buffer, offset, width),
            f"align {buffer.dtype.alignment}",
        )
        if len(addresses) == 1:
            code.do(f"store {kind} {value}, ptr {addresses[0]}, {aligned}")
            return
        for lane, address in enumerate(addresses):
            one = code.let(f"extractelement {kind} {value}, i64 {lane}")
            code.do(f"store {element} {one}, ptr {address}, {aligned}")
