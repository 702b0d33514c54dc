"""Layers, losses and the model zoo."""
