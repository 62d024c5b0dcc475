"""Special functions, with SciPy's names. Read `definitions` first, then `table`.

Most are a `row` of that table, which gives the op, its function and its derivatives in one place.
Some derivatives are ops of their own, where the obvious formula would cancel in a tail.
"""
