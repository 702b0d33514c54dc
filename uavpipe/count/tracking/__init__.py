"""Fruit followed through the frames of a video, from its boxes alone."""
