"""Picking, joining and rearranging elements."""
