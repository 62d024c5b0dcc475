"""Contexts that watch the ops of the one around them: `numerics` for NaN, `profiling` for time.

`sampling` has the thread by which a profile sees into compiled loops.
"""
