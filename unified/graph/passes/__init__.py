"""From graph to graph.

`simplify` makes one leaner, `hoist` moves work out of its loops, `specialise` fills in its unknown
sizes, and `unguard` trades the guards of its derivatives for a check.
"""
