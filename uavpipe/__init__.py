"""Per-tree fruit counts from drone photos."""
