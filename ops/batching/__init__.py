"""`vmap`: running a function once, on values that each stand for many lanes.

`context` has the handle and the context, `rules` and `control` say how each op treats the lanes,
and `api` is the function that users call. Read `context` first.
"""
