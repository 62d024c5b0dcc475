"""Contexts that run each op in this process, as it comes.

Read `local` and `operation` first: they are the default context, which defines what every op means.
`in_place` has the operations that write to a large array without copying it, and `versions` what
keeps its earlier values. `asynchronous` runs the same kernels on a thread of their own, which is
in `worker`.
"""
