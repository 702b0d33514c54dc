"""An orthomosaic as input: telling it from photos, its header, and its pixels a window at a time."""
