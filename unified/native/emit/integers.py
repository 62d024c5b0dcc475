"""Shorthand for code that is written by hand, and not from formulas."""

from unified.native.emit.code import Code


class Integers:
    """Instructions on i64 values."""

    def __init__(self, code: Code) -> None:
        self._code = code

    def __call__(self, instruction: str, x: str | int, y: str | int) -> str:
        """The result of an instruction, such as `add` or `icmp slt`."""
        return self._code.let(f"{instruction} i64 {x}, {y}")

    def pick(self, condition: str, x: str | int, y: str | int) -> str:
        """`x` if an i1 is true, and else `y`."""
        # Without the mark, LLVM would make a branch of one that waits for a load.
        return self._code.let(f"select i1 {condition}, i64 {x}, i64 {y}, !unpredictable !{{}}")

    def least(self, x: str | int, y: str | int) -> str:
        """The lesser of two."""
        return self.pick(self("icmp slt", x, y), x, y)

    def load(self, pointer: str, index: str | int = 0) -> str:
        """An element of an array."""
        return self._code.let(f"load i64, ptr {self._code.offset(pointer, 'i64', index)}")

    def store(self, value: str | int, pointer: str, index: str | int = 0) -> None:
        """Set an element of an array."""
        self._code.do(f"store i64 {value}, ptr {self._code.offset(pointer, 'i64', index)}")

    def count_up(self, variable: str) -> str:
        """Add 1 to a variable, and give what it was before."""
        self.store(self("add", before := self.load(variable), 1), variable)
        return before
