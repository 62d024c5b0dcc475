"""Stage 7: from a `Program` to a function that Python calls, and what that needs while it runs.

Read `binary`, which is what compiling gives, and `entry`, which binds that to the entry point in
`entry.ll`. `jit` compiles the text and links the code. `graph_cache` finds a whole binary by its
graph, and `jit` finds code by its text; both keep them in `disk_cache`. During a call, `threads`
shares out tasks, `host` answers calls back into Python, and `recycling` supplies the memory of
large results.
"""
