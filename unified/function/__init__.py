"""`un.function`: tracing a Python function once for each kind of call.

Read in this order:

- `call` turns a call into a cache key and a list of tensors, once `signature` has applied what
  the user declared.
- `entries` makes a trace, with guards on the Python state that it read: see `unified.state`.
- `api` keeps the traces, and chooses how a call runs.
- `lost_writes` warns of the writes that a call does not pass back.

`shortcut` is the quick way through a repeated call, `methods` keeps traces for each object, and
`traced` is what `.trace(...)` gives. For arguments from pandas, `tables` has the tensors that stand
for them, and `labels` carries their labels through a trace.

The attribute `unified.function` is the decorator, so reach these with `from unified.function...`.
"""
