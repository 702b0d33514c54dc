"""Whether a flight is its photos or its videos."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uavpipe.errors import InputError
from uavpipe.flight.files import list_footage
from uavpipe.flight.folder import Flight, read_listed
from uavpipe.flight.orthomosaic.files import without_maps
from uavpipe.wording import counted, listed

if TYPE_CHECKING:
    from uavpipe.flight.video.recordings import Footage

# Pilots take a few stills while they film, and a short clip while they photograph.
MOST_STILLS, LEAST_VIDEO_S = 3, 10.0


def read_source(
    folder: Path, videos: bool | None, map: Callable[..., Iterable[Any]] = map, *, skim: bool = False
) -> "Flight | Footage":
    """Never both, and the notes say what was left out. `videos` is the user's word on it. Raises InputError."""
    listing, maps = without_maps(list_footage(folder))
    stills, clips = ([listing.name(path) for path in paths] for paths in (listing.photos, listing.videos))
    notes = [f"Left out {listed(maps)}: maps, and not photos."] if maps else []
    if videos is not None and not (clips if videos else stills):
        kind, flag = ("video", "--videos") if videos else ("photo", "--no-videos")
        raise InputError(f"{folder}: no {kind} was found; check the folder, or leave out {flag}")
    if videos or (videos is None and clips and len(stills) <= MOST_STILLS):
        from uavpipe.flight.video.recordings import read_recordings  # here, since photos do without PyAV

        footage = read_recordings(listing, map)
        if videos or not stills or sum(recording.duration_s for recording in footage.recordings) >= LEAST_VIDEO_S:
            if not footage.recordings:
                raise InputError(
                    f"{folder}: no video can be used. {footage.skipped[0].name}: {footage.skipped[0].reason}"
                )
            notes += _left_out(stills, "photo", "--no-videos")
            return replace(footage, ignored=sorted(footage.ignored + stills + maps), notes=notes)
    flight = read_listed(folder, listing, map, skim=skim)
    notes += _left_out(clips, "video", "--videos")
    return replace(flight, ignored=sorted(flight.ignored + clips + maps), notes=flight.notes + notes)


def _left_out(names: list[str], kind: str, flag: str) -> list[str]:
    return [f"Left out {counted(len(names), kind)} ({listed(names)}). To use only the {kind}s, give {flag}."] * bool(
        names
    )
