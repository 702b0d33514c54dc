"""The `uavpipe` program. It listens for Ctrl-C before it loads anything that takes time."""

import os
import sys
from contextlib import ExitStack

from uavpipe.stopping import run_stoppably


def main() -> None:
    _fill_closed_streams()
    run_stoppably(_command)


def _fill_closed_streams() -> None:
    """A job may be started without them. The first files that it opens would take their numbers, and be printed to."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            os.set_inheritable(number := os.open(os.devnull, os.O_RDWR), True)
            setattr(sys, name, os.fdopen(number, mode, encoding="utf-8", errors="backslashreplace", closefd=False))


def _command(at_exit: ExitStack) -> None:
    from uavpipe import cli

    if "--help" not in sys.argv:  # which is to answer at once
        from uavpipe.storage.scratch import own_scratch

        at_exit.enter_context(own_scratch())
    cli.main(prog_name="uavpipe")


if __name__ == "__main__":
    main()
