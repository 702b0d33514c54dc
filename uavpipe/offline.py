"""Keeping the libraries off the network, off the terminal and out of the user's settings."""

import os
import sys
from contextlib import suppress

from platformdirs import user_cache_dir


def silence_libraries() -> None:
    """Stop ultralytics, OpenVINO and NNCF from sending events, looking up hosts, installing packages and printing.

    They read these variables when they are imported, so each package that imports them calls this first.
    """
    with suppress(OSError):  # given a folder that does not exist, ultralytics writes to /tmp or the current one
        user_cache_dir("uavpipe", ensure_exists=True)
    os.environ.update(
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
        YOLO_CONFIG_DIR=user_cache_dir("uavpipe"),  # it writes a settings file on import
        OPENVINO_TELEMETRY_OPTOUT="1",
        NNCF_CI="1",  # with this, NNCF does not load its telemetry at all
    )


def keep_proj_offline() -> None:
    """Stop PROJ from fetching datum grids, as conda sets it to. A grid's name would tell a server where the farm is."""
    os.environ["PROJ_NETWORK"] = "OFF"  # for the copies of PROJ in rasterio and pyogrio too
    if pyproj := sys.modules.get("pyproj"):  # which read the variable when it was imported
        pyproj.network.set_network_enabled(False)
