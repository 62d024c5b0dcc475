"""Graphs: recording them, replaying them, simplifying them and running them in NumPy.

Read in this order:

- `ir`: `Graph`, `Node` and `Value`.
- `context` records a graph, and `capture` does so for a Python function and the tensors that it
  closes over.
- `replay` runs a graph under any context, which is all that inlining and differentiating one take.
- `function` makes a graph callable, through the interface in `executable`. `executor` implements
  that with the NumPy kernels.

The rest is for looking up:

- From graph to graph: `passes/`, `decompose`, `complex_pairs/`, and `fetching` for a part of one.
- For transforms: `derived` traces a function from another, and `recompute` runs one again.
- About a graph: `needs` finds what its outputs depend on, and `known` the values that depend on no
  input. `unrolling` warns of a Python loop that records too many ops.
- `conforming` checks an argument against its spec.
- `optimistic` runs derivatives without their guards, for as long as values are finite.
- Two ways to run a graph in parts, so that a large tensor is not copied: `stages` for writes to a
  small part of it, and `overwriting` for arithmetic that replaces all of it.
- `sizes` has the ops for unknown sizes, `sized` chooses the program for each call's sizes, and
  `padding/` makes one that serves many.
- `fingerprint` tells equal graphs, for caches, and `display/` draws graphs.
"""
