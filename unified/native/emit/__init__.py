"""Stage 6: from a `Plan` to a `Program`, which is LLVM IR as text.

Read `code`, whose `Code` and `Module` collect the text, and then `program`, which writes each
action. For a kernel, `nests` writes the loops, with `bands`, and `evaluator` their body.

`control`, `products` (with `tiles`), `ordering` and `lapack` each write one family of actions, and
load when a plan has one. `progress` writes what lets a profile sample a loop.
"""
