"""Forward and reverse mode on flat lists of tensors, and on graphs.

Both take and give `Derivatives`: a `Masked` value or None for each tensor. Read `pullback` first:
a `Pullback` runs a function under a tape. `forward.push_forward` is its counterpart, whose rules
`forward_rules` mostly derives from the reverse ones. `subgraphs` applies both to a graph.
"""
