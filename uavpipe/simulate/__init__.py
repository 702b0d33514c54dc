"""Rendered flights with known truth."""
