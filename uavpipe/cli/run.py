"""`uavpipe run`."""

from uavpipe.cli.commands import make_command
from uavpipe.settings import RunSettings

HELP = """Count the fruit on each tree of a flight.

FLIGHT is a folder of drone photos, searched recursively; a video with its .SRT, or a folder of them; or an orthomosaic
as a GeoTIFF. Writes report.html, yield.gpkg, yield.tif and tables.
"""

command = make_command("run", "run", "flight", RunSettings, HELP)
