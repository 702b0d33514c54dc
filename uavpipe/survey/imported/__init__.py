"""Poses from another program: COLMAP, OpenDroneMap or Metashape."""

from uavpipe.survey.imported.poses import Imported, import_poses

__all__ = ["Imported", "import_poses"]
