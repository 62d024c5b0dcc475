"""Contexts that run each op in this process, as it comes.

Read `local` first: it is the default context, and defines what every op means. `asynchronous`
runs the same kernels on a thread of their own, which is in `worker`.
"""
