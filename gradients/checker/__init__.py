"""Checking derivatives against finite differences, and the other ways to run a function.

Read `api` first. A `UsersCall` runs the user's function from the same `saved_state` each time, with
no `repeated_warnings`. A `CheckedFunction` is that as one number, computed in float64 under
`widening`. `differences` gives an `Estimate` of one slope and of its own error, and a `Comparison`
holds a `Finding` for each direction. If one is wrong, `culprit` checks each op in the `op_log` on
its own. `report` has the `GradientReport` that the user gets.

All of that runs op by op. `compiled` and `plain_numpy` compare it with what compiled code and NumPy
give. They allow for `rounding`, which `jitter` measures, and the latter for `known_differences`.
"""
