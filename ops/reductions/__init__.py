"""Reductions, running totals, sorting and statistics.

Read `reduce` first. It, `cumulative` and `sorting` define the ops, on which the rest are built.
"""
