"""The "native" implementation: a whole graph as one function in machine code, through LLVM.

Only `context`, which registers it, loads with the library. `executable` looks for a graph's code
in the caches, and otherwise has `compiler` take it through the stages. Each is a package that
imports only from those before it:

1. `target`: the processor, and every tuning threshold.
2. `ir`: the data. Formulas for one element, buffers, and steps.
3. `math`: the formula of each elementwise op.
4. `lower`: from a graph to steps.
5. `plan`: from steps to a plan of memory, loops and tasks, which prints.
6. `emit`: from a plan to LLVM IR.
7. `runtime`: from the IR to a function that Python calls.

docs/internals/compiler.md follows one function through them.
"""
