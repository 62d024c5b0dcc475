"""Streams of random words: what `vmap` and control flow need to know of a generator.

Read `words` first, for the ops, then `state`, for how a stream advances.
"""
