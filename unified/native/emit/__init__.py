"""Stage 6: from a `Plan` to a `Program`, which is LLVM IR as text.

Read `code`, whose `Code` and `Module` collect the text, and then `program`, which writes each
action. For a kernel, `nests` writes the loops, with `bands`, and `evaluator` their body.

`control`, `stacks`, `products` (with `tiles` and `packing`), `ordering` (with `sorting`), `lapack`
and `fourier` each write one family of actions, and load when a plan has one. `ufuncs` writes calls
of ufuncs' C loops, `progress` what lets a profile sample a loop, and `integers` is shorthand for
code that has no formula.
"""
