"""`un.function`: tracing a Python function once for each kind of call.

Read in this order:

- `call` turns a call into a cache key and a list of tensors, once `signature` has applied what
  the user declared.
- `api` keeps the traces, and chooses how a call runs.
- `guards` notices when one of the `names` that the function read has been rebound, and
  `side_effects` deals with those that the function itself rebinds.

`shortcut` is the quick way through a repeated call, `methods` keeps traces for each object, and
`traced` is what `.trace(...)` gives.

The attribute `unified.function` is the decorator, so reach these with `from unified.function...`.
"""
