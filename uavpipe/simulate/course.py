"""Where the drone really is for each frame of a video."""

import math

import numpy as np

from uavpipe.errors import InputError
from uavpipe.flight.camera import Attitude, Camera, Floats
from uavpipe.simulate.orchard import TYPICAL_HEIGHT_M, Orchard
from uavpipe.simulate.parts import UP
from uavpipe.simulate.route import GIMBAL_WOBBLE_DEG, HOVER_M, check_views, true_lens
from uavpipe.simulate.scene import Scene

MAX_FRAMES = 20_000  # hours of rendering, and 8 GB in 4K
RUN_UP_PLOTS = 0.25  # beyond each outer trunk
RETURN_ASIDE_M, RETURN_ABOVE_M = 0.3, 0.15  # no pilot retraces a line exactly
WOBBLE_PERIODS_S = (2.0, 12.0)  # of a drone that holds its course in light air
WAVES = 8


def fly_row(orchard: Orchard) -> list[Camera]:
    """One camera a frame, looking down. A single pass is the first leg of the same seed's out and back."""
    scene, lens, row = orchard.scene, true_lens(orchard.scene), orchard.flown[0][0]
    leg_s = _leg_s(scene)
    count = math.ceil((2 * leg_s + scene.turn_s if scene.pattern == "film-back" else leg_s) * scene.fps)
    if count > MAX_FRAMES:
        raise InputError(
            f"this video needs {count:,} frames, over the limit of {MAX_FRAMES:,}; "
            "fly faster, or choose a lower --fps or fewer trees"
        )
    times_s = np.arange(count) / scene.fps
    turn = np.pi * ((times_s - leg_s) / scene.turn_s).clip(0, 1)
    # The drone brakes past the end of the row, and is up to speed again when it is back there.
    along_s = (
        np.minimum(times_s, leg_s) + scene.turn_s / np.pi * np.sin(turn) - (times_s - leg_s - scene.turn_s).clip(0)
    )
    places = along_s * scene.speed_m_s / scene.plot_length_m - RUN_UP_PLOTS
    back = (1 - np.cos(turn)) / 2
    wobble = wander(times_s, WOBBLE_PERIODS_S, 6, np.random.default_rng([scene.seed, 0, 1]))
    positions_m = np.array([orchard.terrain.course_m(row, place) for place in places]) + HOVER_M * wobble[:, :3]
    positions_m += UP * (TYPICAL_HEIGHT_M + scene.height_m)
    positions_m += np.outer(back, RETURN_ASIDE_M * orchard.terrain.across_rows + RETURN_ABOVE_M * UP)
    angles_deg = wobble[:, 3:] * GIMBAL_WOBBLE_DEG + (scene.heading_deg, -90, 0)
    angles_deg[:, 0] += 0 if scene.tail_first else 180 * back
    cameras = [Camera(lens, at_m, Attitude(*angles)) for at_m, angles in zip(positions_m, angles_deg, strict=True)]
    check_views(orchard, cameras)
    return cameras


def wander(times_s: Floats, periods_s: tuple[float, float], count: int, rng: np.random.Generator) -> Floats:
    """N by `count` smooth random curves with a deviation of 1, made of waves with periods in this range."""
    period_s, phase = rng.uniform(*periods_s, (count, WAVES)), rng.random((count, WAVES))
    return np.asarray(np.sin(2 * np.pi * (times_s[:, None, None] / period_s + phase)).sum(axis=2) * np.sqrt(2 / WAVES))


def _leg_s(scene: Scene) -> float:
    return (scene.trees_per_row - 1 + 2 * RUN_UP_PLOTS) * scene.plot_length_m / scene.speed_m_s
