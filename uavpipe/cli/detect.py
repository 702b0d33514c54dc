"""`uavpipe detect`."""

from uavpipe.cli.commands import make_command
from uavpipe.settings import DetectSettings

HELP = """Find the fruit in each photo, with no map.

PHOTOS is a folder, one photo, or a video, whose keyframes are searched. Writes labels/<photo>.txt,
as YOLO text, and counts.csv.
"""

command = make_command("detect", "detect_photos", "photos", DetectSettings, HELP)
