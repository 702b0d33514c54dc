"""Processes that end with their parent, even if that is killed. This module must stay quick to import."""

import ctypes
import os
import runpy
import signal
import sys

PR_SET_PDEATHSIG = 1


def end_with_parent() -> None:
    """Have Linux kill this process when the thread that started it ends. Other systems have no such call."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def tethered(module: str, *arguments: str) -> list[str]:
    """The command line for `python -m module arguments`, to be waited for by the thread that starts it."""
    return [sys.executable, "-P", "-m", "uavpipe.tether", str(os.getpid()), module, *arguments]


if __name__ == "__main__":
    end_with_parent()
    _, parent, *sys.argv = sys.argv
    if sys.platform != "linux" or os.getppid() == int(parent):  # or else it ended before that call
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
