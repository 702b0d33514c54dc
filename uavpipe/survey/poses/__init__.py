"""Camera poses from the pixels, with the tags as priors. docs/poses.md gives the method."""

from uavpipe.survey.poses.result import Poses, solve_adrift, solve_poses

__all__ = ["Poses", "solve_adrift", "solve_poses"]
