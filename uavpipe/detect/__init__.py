"""From a photo to boxes."""

from uavpipe.offline import silence_libraries

silence_libraries()
