"""Ops that do more than compute: print, raise, name a value or use a queue.

Read `checks` first: other packages use its `require` for errors that depend on data.
"""
