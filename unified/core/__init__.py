"""The ideas that everything else stands on. Defines no op and knows no back end.

Read in this order:

- `spec` and `handles`: a shape and a dtype; an immutable value, known to tapes by its `Token`.
- `opdef`: what an op is, and the registry of them.
- `context`: the interfaces that run ops, and the stack of `Frame`s that says which is current.
- `wrapping`: the contexts that run ops under another, such as a tape's or a debugger's.
- `scope` and `tensor/`: the user's mutable array, and who sees writes to it.

The rest is for looking up:

- Sizes and types: `shapes`, `dtypes`, and `dims` for sizes that are unknown while tracing.
- For transforms: `tree/`, and `watchers`, by which no gradient is dropped in silence.
- For ops: `attributes` declares and checks their attributes, and `failures` has `errstate`.
- Facts beside values: `marks` follow a value through ops, and `writes` tells which views are stale.
- For back ends: `implementations`, `devices`, `kernels`, and `memory` for who holds an array.
- Errors: `errors`, `warnings`, and `origin` for the user's line.
- `interrupts`: the `with` blocks that no Ctrl-C can leave open.
- `process/`: settings, caches, lazy loading, forking and counts.
"""
