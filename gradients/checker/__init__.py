"""Checking derivatives against finite differences.

Read `api` first. A `CheckedFunction` is the user's function as one number, computed in float64
under `widening`. `differences` gives an `Estimate` of one slope and of its own error, and a
`Comparison` holds a `Finding` for each direction. If one is wrong, `culprit` checks each op in the
`op_log` on its own. `report` has the `GradientReport` that the user gets.
"""
