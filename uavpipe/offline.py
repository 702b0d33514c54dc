"""Keeping the libraries off the network."""

import os


def silence_libraries() -> None:
    """Stop ultralytics and OpenVINO from sending events, looking up hosts and installing packages.

    They read these variables when they are imported, so each package that imports them calls this first.
    """
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", OPENVINO_TELEMETRY_OPTOUT="1")
