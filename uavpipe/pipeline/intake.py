"""The start of a command: its folders are checked, and the flight is read."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.files import VIDEO_SUFFIXES
from uavpipe.flight.folder import Flight, read_photo
from uavpipe.flight.source import read_source
from uavpipe.pipeline.cache import Cache
from uavpipe.publish.record import read_record
from uavpipe.storage import claiming
from uavpipe.wording import counted

if TYPE_CHECKING:  # `check` uses this module, and does without Dask
    from uavpipe.pipeline.cluster import Cluster

READING_THREADS = 4  # enough to keep a card reader or a network share busy


def take_in(
    folder: Path, out: Path, cluster: "Cluster", *, videos: bool | None = None, claimed: bool = False
) -> tuple[Flight, list[str]]:
    """The flight, and notes on files left out of it. Raises InputError if `out` is one of its folders of photos.

    The keyframes of videos are written into the cache in `out`, which is claimed meanwhile unless it is `claimed`.
    """
    with ThreadPoolExecutor(READING_THREADS) as pool:
        source = read_source(folder, videos, pool.map)
    if isinstance(source, Flight):
        check_apart(folder, out, [photo.path for photo in source.photos], "photos")
        flight = source
    else:
        from uavpipe.pipeline.keyframes import keyframe_flight  # here, since photos do without PyAV
        from uavpipe.pipeline.work import ClusterWork

        paths, cache = [part.video.path for own in source.recordings for part in own.parts], Cache(out / "cache")
        check_apart(folder, out, paths, "videos")
        with nullcontext() if claimed else claiming(out):
            cluster.shared = [out.absolute(), *paths]
            flight = keyframe_flight(source, cache.folder, ClusterWork(cluster, cache))
            cluster.shared = []
    repeated = counted(len(flight.duplicates), "repeated video" if flight.videos else "repeated photo")
    return flight, [f"Left out {repeated}."] * bool(flight.duplicates) + flight.notes


def check_apart(folder: Path, out: Path, paths: list[Path], kind: str) -> None:
    """A folder that holds a result is passed over when a flight is read, so the next run would lose its photos."""
    holders = {place.resolve() for place in {place for path in paths for place in path.parents}}
    root = folder.resolve() if folder.is_dir() else folder.parent.resolve()
    if out.resolve() in holders - set(root.parents):
        raise InputError(f"--out {out}: that is a folder of the {kind}, which is never written to; choose another")


def default_out(flight: Path) -> Path:
    """results/<flight name>, but never inside the flight, and never the result of another flight of that name."""
    flight = flight.resolve()
    results = flight.parent / "results" if Path.cwd().is_relative_to(flight) else Path("results")
    name = flight.stem if flight.is_file() else flight.name or "flight"
    folders = (results / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(out for out in folders if _may_hold(out, flight))


def _may_hold(out: Path, flight: Path) -> bool:
    """Whether a folder is new, or this flight's: known by its path, or after a move by its first photo or video."""
    record = read_record(out)
    if record.get("command") == "track":
        return False
    if record.get("flight", str(flight)) == str(flight):
        return True
    if os.path.lexists(str(record["flight"])):  # so this is a copy, perhaps of only a part
        return False
    try:
        name, digest = record["first_photo"]["name"], record["first_photo"]["digest"]
        path = flight / name if flight.is_dir() else flight
        if path.suffix.lower() in VIDEO_SUFFIXES:
            from uavpipe.flight.video.reading import open_video

            return bool(open_video(path).digest == digest)
        return bool(read_photo(path, name).digest == digest)
    except (KeyError, TypeError, PhotoError):
        return False
