"""What the drone believes of each frame, as the .SRT that a DJI camera writes beside its video."""

from dataclasses import astuple
from datetime import datetime, timedelta

import numpy as np

from uavpipe.flight.camera import Camera
from uavpipe.simulate.course import wander
from uavpipe.simulate.orchard import TAKE_OFF_ALTITUDE_M, Orchard
from uavpipe.simulate.tags import ERRORS, TAKE_OFF_TIME, draw_biases

FIXES_PER_S = 10  # the frames between two fixes repeat the first
DRIFT_PERIODS_S = (4.0, 40.0)  # what is noise from photo to photo is a slow drift from frame to frame
EXPOSURE = "[iso: 100] [shutter: 1/2000.0] [fnum: 2.8] [ev: 0] [color_md: default]"


def subtitles(orchard: Orchard, cameras: list[Camera]) -> str:
    """One cue a frame, with the errors of the scene's kind of GPS."""
    scene, errors = orchard.scene, ERRORS[orchard.scene.gps]
    rng = np.random.default_rng([scene.seed, 0, 2])
    bias_m, bias_deg, altitude_bias_m = draw_biases(scene, rng)
    numbers = np.arange(len(cameras))
    drift = wander(numbers / scene.fps, DRIFT_PERIODS_S, 6, rng)
    believed_m = np.array([camera.position_m for camera in cameras]) + bias_m + drift[:, :3] * errors.noise_m
    angles_deg = np.array([astuple(camera.attitude) for camera in cameras]) + bias_deg + drift[:, 3:] * errors.noise_deg
    fixes = numbers * FIXES_PER_S // scene.fps
    latest = np.searchsorted(fixes, fixes)
    places, angles_deg = orchard.lon_lat_altitude(believed_m)[latest], angles_deg[latest]
    cues = []
    for index, ((lon, lat, altitude_m), (yaw, pitch, roll)) in enumerate(zip(places, angles_deg, strict=True)):
        start, end = (timedelta(milliseconds=int(1000 * each / scene.fps)) for each in (index, index + 1))
        fields = (
            f"{EXPOSURE} [focal_len: {scene.focal_mm:.2f}] "
            f"[latitude: {lat:.{scene.srt_decimals}f}] [longitude: {lon:.{scene.srt_decimals}f}] "
            f"[rel_alt: {altitude_m - TAKE_OFF_ALTITUDE_M:.1f}00 abs_alt: {altitude_m + altitude_bias_m:.3f}] "
        )
        if scene.srt_angles:
            fields += f"[gb_yaw: {(yaw + 180) % 360 - 180:.1f} gb_pitch: {pitch:.1f} gb_roll: {roll:.1f}] "
        cues.append(
            f"{index + 1}\n{_clock(start)} --> {_clock(end)}\n"
            f'<font size="28">FrameCnt: {index + 1}, DiffTime: {(end - start) // timedelta(milliseconds=1)}ms\n'
            f"{(TAKE_OFF_TIME + start).isoformat(' ', 'milliseconds')}\n{fields}</font>\n\n"
        )
    return "".join(cues)


def _clock(since_start: timedelta) -> str:
    return (datetime.min + since_start).time().isoformat("milliseconds").replace(".", ",")
