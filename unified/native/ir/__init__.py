"""Stage 2: the data that the compiler works on. Nothing here decides anything, or writes code.

Read `expr` first: an `Expr` is a formula for one element, which loads from `Buffer`s. Then `steps`:
a `Step` fills buffers, and a `Block` is the steps of one graph. `indexing` builds offsets, and
`traversal` walks and rewrites formulas. `ramps` finds evenly spaced positions in them, and
`printing` shows them.

`control`, `stacks`, `products`, `ordering`, `lapack` and `fourier` each hold a family of steps that
few graphs need.
"""
