"""From graph to graph: `simplify` makes one leaner, and `specialise` fills in its unknown sizes."""
