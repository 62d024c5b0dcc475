"""Branches and loops: plain Python where the values are known, and otherwise ops with subgraphs.

- `staging` traces a callback into a closed graph, and `agreement` makes two results fit one spec.
- `branching` and `loops` hold the functions, and `definitions` the ops that they record.
- `python_state` carries the names, attributes and items that a callback rebinds.
- `pruning` cuts from those ops what nothing needs, and `dependence` says what affects what.
- `counting` writes the reverse pass of a `While` as plain loops.
- `chunking` runs loops in chunks, for `checkpoint`.

Read `branching` first. A transform's rule for one of these ops calls `run_cond`, `run_while` or
`run_scan` again, on transformed callbacks.
"""
