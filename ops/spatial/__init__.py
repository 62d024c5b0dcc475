"""Distances between sets of points: `distance` applies `metrics`, which fold over `pairs`."""
