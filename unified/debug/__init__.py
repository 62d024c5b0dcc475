"""Contexts that watch the ops of the one around them: `numerics` for NaN, `profiling` for time."""
