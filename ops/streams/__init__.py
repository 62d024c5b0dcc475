"""Streams of random words: what `vmap` and control flow need to know of a generator."""
