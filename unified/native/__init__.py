"""The "native" implementation: a whole graph as one function in machine code, through LLVM.

Only `context`, which registers it, loads with the library. Read `expr` and `steps`, the two data
structures, and then `executable`, which takes a graph through these in order:

- `lowering` gives each value a formula (`expr`) for its element at any index, so that views and
  elementwise ops cost nothing until something needs their result in memory.
- `schedule` stores such values in buffers, and merges stores into kernels (`steps`).
- `program` writes the LLVM IR (`code`) that runs the steps, with buffers laid out by `memory`.
  For a kernel, `nests` arranges the loops, `loops` and `bands` write them, and `evaluator` their
  body.
- `jit` compiles the text or finds it in `disk_cache`, and `runtime` makes it callable.

The rest is for looking up:

- Rules: each `*_rules`; `control`, with `blocks`; `matmul`, with `product` and `tiles`; `solves`
  and `factorisations`, with `routines`. An op with none goes to `host`.
- Formulas: `elementwise`, each `vector_*` and `special_math`, made of `floats` and `polynomials`.
- Around the code: `machine`, `threads`, `recycling`, and `externals` for SciPy's C functions.
"""
