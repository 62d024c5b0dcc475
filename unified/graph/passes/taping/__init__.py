"""Making each loop keep what its backward loop needs, and no more.

As it is recorded, a backward loop takes the whole carry from before each step, and runs the step
again. That is simple to differentiate, map and save, but reading one element then costs a copy of
the array. This pass runs last, on graphs that are about to be compiled. Read `pairs` first:

1. `conversion` opens the graph into `blocks`, in which inner steps read outer values directly.
2. `splitting` moves all that does not depend on the cotangents into the forward loop, where
   `merging` finds, by `equality`, that most of it is there already.
3. `reversal` picks the counters and arrays that the backward loop can step backwards.
4. `residuals` chooses which of the other values to store, and which to compute again.
5. `recovery` rewrites the backward loop to get each value that way. What a scan stores is stacked
   as its outputs are, and what a branch or a `While` stores goes on one of the `stacks`.

`costs` has the estimates behind these choices, and `cuts` the minimum cut that `residuals` takes.
"""
