"""From a photo to boxes."""
