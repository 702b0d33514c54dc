"""Videos: their frames, and the keyframes that stand in for photos."""
