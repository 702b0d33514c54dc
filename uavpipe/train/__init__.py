"""Data sets, training and evaluation."""

from uavpipe.offline import silence_libraries

silence_libraries()
