"""From graph to graph.

`simplify` makes one leaner, `hoist` moves work out of its loops, and `specialise` fills in its
unknown sizes. The others leave a graph fit only to be run: `checks` drops its code for failures
that raise, `unguard` trades the guards of its derivatives for a check, and `taping` makes its loops
store just what their gradients need.
"""
