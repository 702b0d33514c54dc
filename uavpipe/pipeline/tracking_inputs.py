"""What `uavpipe track` is given: one recording, a file of boxes, and a folder that it may write to."""

from pathlib import Path

import numpy as np

from uavpipe.count.tracking.mot import read_mot
from uavpipe.errors import InputError
from uavpipe.flight.files import list_footage
from uavpipe.flight.photo import Skipped
from uavpipe.flight.video.recordings import Recording, read_recordings
from uavpipe.pipeline.intake import check_apart
from uavpipe.pipeline.tracking_search import Found
from uavpipe.publish.record import read_record
from uavpipe.settings.track import TrackSettings
from uavpipe.wording import counted, listed

COMMAND = "track"
TRACKS, DETECTIONS, COUNTS, ANNOTATED = "tracks.txt", "detections.txt", "counts.csv", "annotated.mp4"


def check_out(settings: TrackSettings) -> None:
    """Raises InputError if writing there would cost another command's result, or the boxes that were given."""
    out, given = settings.out, settings.detections
    if (command := read_record(out).get("command", COMMAND)) != COMMAND:
        raise InputError(f"--out {out}: it holds the result of `uavpipe {command}`; choose another folder")
    if any(is_given(settings, name) for name in (TRACKS, COUNTS, ANNOTATED)):
        raise InputError(f"{given}: the result would take its place; copy it elsewhere, or choose another --out")


def is_given(settings: TrackSettings, name: str) -> bool:
    """Whether the file of that name in the result folder is the one that --detections names."""
    given, own = settings.detections, settings.out / name
    return given is not None and given.exists() and own.exists() and given.samefile(own)


def open_recording(path: Path, out: Path) -> tuple[Recording, list[Skipped]]:
    """The one recording in a file or folder, and the files that are cut off or cannot be read."""
    listing = list_footage(path)
    if not listing.videos:
        raise InputError(f"{path}: no MP4 or MOV video was found; give one, or count photos with `uavpipe run`")
    check_apart(path, out, listing.videos, "videos")
    footage, names = read_recordings(listing), set(map(listing.name, listing.videos))
    skipped = [item for item in footage.skipped if item.name in names]  # telemetry is not needed
    if not footage.recordings:
        raise InputError(f"{listing.root / skipped[0].name}: {skipped[0].reason}")
    if len(footage.recordings) > 1:
        raise InputError(
            f"{path}: it holds {len(footage.recordings)} recordings, which start with "
            f"{listed(each.name for each in footage.recordings)}; give one file, or a folder with the files of one"
        )
    return footage.recordings[0], skipped


def import_boxes(path: Path, recording: Recording | None, settings: TrackSettings) -> Found:
    """Raises InputError if they cannot be this recording's."""
    text = read_mot(path)
    sightings, notes, classes = text.from_one(), list(text.notes), text.classes()
    if len(names := settings.class_names or classes) < len(classes):
        raise InputError(f"--class-names: {path} has {len(classes)} classes; name them all, from {classes[0]} up")
    if settings.score and len(sightings) and (sightings.boxes.score == 1).all():
        notes.append(f"--score left out nothing, as {path} has no scores.")
    if recording:
        video = recording.parts[0].video
        if (late := sightings.frame > recording.frames).any():
            raise InputError(
                f"{path}, line {text.lines[late][0]}: frame {text.sightings.frame[late][0]} is past the end of "
                f"{recording.name}, which has {counted(recording.frames, 'frame')}; give the boxes of that video"
            )
        if outside := len(sightings) - len(sightings.boxes.clipped(video.width, video.height)):
            notes.append(
                f"In {counted(outside, 'line')} of {path} the box lies outside the picture. They are counted; "
                f"check that the boxes are in this video's pixels, which upright are {video.width}x{video.height}."
            )
    first_frame = int(np.min(text.sightings.frame, initial=1))
    return Found(sightings, names, settings.score or 0.0, notes, first_frame=first_frame, first_class=text.first_class)
