"""Picking, joining and rearranging elements.

Read `slice_gather` first, for the ops, then `indexing`. `unfolding` has the ops for sliding
windows, and the rest are plain functions.
"""
