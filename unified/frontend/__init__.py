"""`un.convert`: plain Python and NumPy, run on traced values.

Each subpackage imports only from those before it. Read `api` first.

- `source` rewrites a function, so that each of its operations calls a hook.
- `values` has what stands for the user's numbers, arrays and lists while that code runs.
- `control` makes branches and loops into ops, where Python cannot run them or should not.
- `python` has the hooks for operators, indexing, attributes and calls, and `hooks` lists them all.
"""
