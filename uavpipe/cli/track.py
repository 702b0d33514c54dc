"""`uavpipe track`."""

from uavpipe.cli.commands import make_command
from uavpipe.settings.track import TrackSettings

HELP = """Count the fruit in a video by tracking it, with no map.

VIDEO is a file, or a folder with the files of one recording. It may be left out if --detections is given.
Writes tracks.txt, as MOT text with one id for each fruit, counts.csv and annotated.mp4.
"""

command = make_command("track", "track", "[video]", TrackSettings, HELP)
