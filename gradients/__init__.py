"""Derivatives. Rules call ordinary ops, so the same code runs under every context.

A derivative is a `Masked`: a tensor, and which of its elements were selected. A `Tape` keeps a
`Record` of each op, and the backward pass shows each to its `Rule` as an `Op`.

Read in this order:

- `reverse_rules` and `registry`: what a reverse rule is, and where it is kept.
- `rules`: the built-in rules, beginning with `math_grad`.
- `tape` records ops, and `backward` walks the records. `eager_backward` makes that quick.
- `masks`: how an element that was not selected comes to add exactly zero.
- `pinning` and `kinks`, with `repeats` and `crossings`: edges that no rule of one op can see.
- `engine`: both modes on flat lists of tensors, and on graphs.
- `transforms`: the functions that users call. `validation` checks what they pass in.
- `sparsity`: Jacobians and Hessians that are mostly zeros.
- `checker`: comparing all of the above with finite differences.
"""
