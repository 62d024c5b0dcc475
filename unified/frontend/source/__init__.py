"""From a function's source to code in which each operation calls a hook.

- `finding` gets the syntax tree of a function, and `building` compiles the rewritten one.
- `statements` makes a function of each branch and loop body, and a flag of each jump.
  `expressions` rewrites the rest, and `syntax` helps both to write code.
- `names`, `jumps` and `liveness` are the analyses that they need.

The new code keeps the user's file name and line numbers, so tracebacks need no translation.
"""
