"""`uavpipe check`."""

from uavpipe.cli.commands import make_command
from uavpipe.settings.check import CheckSettings

HELP = """Say in seconds whether a flight can be counted, and what to fly again.

FLIGHT is a folder of drone photos, a video, or the card itself. Reads the tags of all and the pixels of a few, and
writes nothing. The exit code does not give the verdict; --format json does.
"""

command = make_command("check", "check_flight", "flight", CheckSettings, HELP)
