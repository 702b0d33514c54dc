"""pycolmap, without what importing it does to SIGTERM. Import this where it is used: most commands never need it.

Its logging library takes that signal over, to print a stack trace and end the process without any tidying.
"""

import ctypes
import signal
import sys

SIGACTION_BYTES = 512  # more than the structure takes on any system

if sys.platform == "win32":
    import pycolmap
else:
    # Not `signal.signal`, which only the main thread may call.
    _sigaction, _before = ctypes.CDLL(None).sigaction, ctypes.create_string_buffer(SIGACTION_BYTES)
    _sigaction(signal.SIGTERM, None, _before)
    import pycolmap

    _sigaction(signal.SIGTERM, _before, None)

__all__ = ["pycolmap"]
