"""Pictures of graphs: `drawing` writes DOT text, and `rendering` hands that to Graphviz."""
