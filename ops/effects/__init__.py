"""Ops that do more than compute: print, raise, name a value or use a queue."""
