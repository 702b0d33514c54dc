"""`uavpipe batch`."""

from uavpipe.cli.commands import make_command
from uavpipe.settings.batch import BatchSettings

HELP = """Count every new or changed flight of an inbox, once. For cron and systemd.

A flight is a folder, a video or an orthomosaic in INBOX. Its result goes to OUT/<flight name>, and OUT/index.html and
OUT/flights.csv list them all. The flags of `uavpipe run` are the defaults of every flight, which may carry its own
uavpipe.yaml, trees.gpkg and harvest.csv.
"""

command = make_command("batch", "batch", "inbox", BatchSettings, HELP)
