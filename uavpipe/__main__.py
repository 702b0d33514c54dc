"""The `uavpipe` program. It listens for Ctrl-C before it loads anything that takes time."""

from contextlib import ExitStack

from uavpipe.stopping import run_stoppably


def main() -> None:
    run_stoppably(_command)


def _command(at_exit: ExitStack) -> None:
    from uavpipe import cli
    from uavpipe.storage.scratch import own_scratch

    at_exit.enter_context(own_scratch())
    cli.main(prog_name="uavpipe")


if __name__ == "__main__":
    main()
