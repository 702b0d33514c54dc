"""The command line. It loads nothing heavy until a command runs."""

import click

from uavpipe.cli import (
    batch,
    calibrate,
    check,
    compare,
    dataset,
    detect,
    evaluate,
    export,
    merge,
    plan,
    run,
    simulate,
    track,
    train,
    tune,
)
from uavpipe.cli.commands import Commands

COMMANDS = [
    run.command,
    batch.command,
    calibrate.command,
    merge.command,
    check.command,
    plan.command,
    compare.command,
    detect.command,
    track.command,
    dataset.command,
    train.command,
    evaluate.command,
    tune.command,
    export.command,
    simulate.command,
]
CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 120}


@click.group(cls=Commands, commands=COMMANDS, context_settings=CONTEXT)
@click.version_option(package_name="uavpipe")
def main() -> None:
    """Per-tree fruit counts from drone photos, video or an orthomosaic of an orchard.

    Start with `uavpipe run FLIGHT`. `uavpipe COMMAND --help` explains each command.

    Exit codes: 0 done; 3 done, but some inputs were skipped; 2 bad usage or input; 1 anything else.
    """
