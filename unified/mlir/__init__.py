"""The "mlir" implementation: a graph as StableHLO text, which a PJRT client compiles and runs.

Only `context`, which registers it, loads with the library. In the order that a graph passes through
the rest:

- `executable` splits it into compiled parts and the ops between them that stay on the host.
- `emitter` is the context under which a part is replayed. Its operations call the rules in
  `elementwise`, `functions`, `array_rules`, `math_rules` and `control`, which write `code`:
  a `Code` is one function's text, an `Ssa` a value in it, and a `TensorType` that value's type.
- `pjrt` compiles and runs the text. Nothing else needs JAX.
"""
