"""Computing on complex numbers as pairs of real ones, which a back end can fuse and vectorise.

This runs after derivatives and taping, on graphs that are about to be compiled. Read `parts`, in
which the formulas are written, and then `splitting`, the pass itself. The formulas are in
`arithmetic` and `functions`, and `folds` has the reductions that mix the two parts.

An op with no formula, such as a solve, stays as it is: `Complex` joins its operands, and `Real` and
`Imag` take its results apart. So do they for the graph's own parameters and outputs.
"""
