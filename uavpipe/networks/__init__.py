"""Layers, losses and the model zoo."""

from uavpipe.offline import silence_libraries

silence_libraries()
