"""Fruit as points in space, from the boxes of overlapping photos."""
