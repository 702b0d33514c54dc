"""From photos to poses, ground and crowns."""
