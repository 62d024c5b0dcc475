"""Picking, joining and rearranging elements.

Read `slice_gather` first, for the ops, then `indexing`. The rest are plain functions over those.
"""
