"""`uavpipe simulate`."""

from uavpipe.cli.commands import make_command
from uavpipe.simulate.scene import Scene

HELP = """Render a flight whose every fruit is known.

OUT is a new folder. It gets photos/ or video/, trees.geojson, harvest.csv and truth/.
"""

command = make_command("simulate", "simulate_flight", "out", Scene, HELP)
