"""Reductions, running totals, sorting and statistics."""
