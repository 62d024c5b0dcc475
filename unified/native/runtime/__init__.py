"""Stage 7: from a `Program` to a function that Python calls, and what that needs while it runs.

Read `entry`, which binds the code to the entry point in `entry.ll`. `jit` compiles the text, or
finds it in `disk_cache`, and holds it as a `Library`. During a call, `threads` shares out tasks,
`host` answers calls back into Python, and `recycling` supplies the memory of large results.
"""
