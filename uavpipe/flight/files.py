"""Finding the picture files of a flight, by name alone."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from uavpipe.errors import InputError

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".mpo", ".tif", ".tiff", ".png"}
RAW_SUFFIXES = {".dng", ".arw", ".cr2", ".cr3", ".nef", ".raf", ".rw2", ".orf", ".iiq", ".heic", ".heif"}
VIDEO_SUFFIXES = {".mp4", ".mov", ".avi", ".mkv", ".m4v", ".ts"}
PREVIEW_SUFFIXES = {".thm", ".lrf", ".lrv", ".scr"}
MARK_SUFFIXES = {".mrk"}
SUBTITLE_SUFFIXES = {".srt"}
LABEL_SUFFIXES = {".txt", ".xml", ".json", ".yaml", ".yml", ".names", ".labels"}
KEYFRAMES = "uavpipe-keyframes"  # in a cache, which has no run.json above it until a run has ended
# Where systems and storage boxes keep deleted files and previews. Names that start with a dot are passed over too.
SYSTEM_FOLDERS = {
    "$recycle.bin", "recycler", "#recycle", "@recycle", "#snapshot", "@recently-snapshot", "@eadir", "__macosx",
    "system volume information", "lost+found", "lost.dir", "thm", "thumbs", "thumbnails", KEYFRAMES,
}  # fmt: skip
RESULT_MARKER = "run.json"
RESULT_PICTURES = {"mosaic.tif", "yield.tif", "annotated.mp4", "pictures"}  # what commands write beside that


@dataclass
class Listing:
    """What a flight folder holds. Paths are absolute, and those of photos and videos are sorted."""

    root: Path
    photos: list[Path] = field(default_factory=list)
    raws: list[Path] = field(default_factory=list)
    videos: list[Path] = field(default_factory=list)
    subtitles: list[Path] = field(default_factory=list)
    previews: list[Path] = field(default_factory=list)
    marks: list[Path] = field(default_factory=list)  # the positions that an RTK drone logs
    labels: list[Path] = field(default_factory=list)  # files that may hold labels or the names of classes
    closed: list[Path] = field(default_factory=list)  # folders that could not be listed

    def name(self, path: Path) -> str:
        """The path below the root, with forward slashes, and with bytes that are not UTF-8 escaped."""
        return os.fsencode(path.relative_to(self.root).as_posix()).decode(errors="backslashreplace")

    def add(self, path: Path) -> None:
        for suffixes, paths in (
            (PHOTO_SUFFIXES, self.photos),
            (RAW_SUFFIXES, self.raws),
            (VIDEO_SUFFIXES, self.videos),
            (SUBTITLE_SUFFIXES, self.subtitles),
            (PREVIEW_SUFFIXES, self.previews),
            (MARK_SUFFIXES, self.marks),
            (LABEL_SUFFIXES, self.labels),
        ):
            if path.suffix.lower() in suffixes:
                paths.append(path)


class _Digested(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def digest(self) -> str: ...


File = TypeVar("File", bound=_Digested)


def without_copies(
    files: list[File], is_lesser: Callable[[File], bool] = lambda _: False
) -> tuple[list[File], dict[str, str]]:
    """With the name that was kept for each copy. Copying lengthens a name or moves it deeper, so the plainest stays."""
    kept: dict[str, str] = {}
    for file in sorted(files, key=lambda file: (is_lesser(file), file.name.count("/"), len(file.name), file.name)):
        kept.setdefault(file.digest, file.name)
    duplicates = {file.name: kept[file.digest] for file in files if kept[file.digest] != file.name}
    return [file for file in files if file.name not in duplicates], duplicates


def list_flight(flight: Path) -> Listing:
    """As `list_footage`, but raises InputError if there is no photo."""
    if not (listing := list_footage(flight)).photos:
        raise InputError(f"{flight}: there is only video; give a folder of photos, or count it with `uavpipe run`")
    return listing


def list_footage(flight: Path) -> Listing:
    """List a folder and those below it, or one file. Raises InputError if there is no photo and no video."""
    path = Path(os.path.abspath(flight))  # noqa: PTH100 - resolve() would rename a photo that is a link
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir() raises where permission is lacking
        listing = list_folder(path)
        if _is_result(listing):
            raise InputError(f"{flight}: that is a result of uavpipe; give the photos or video that it was made from")
    elif os.path.lexists(path):
        listing = Listing(path.parent)
        listing.add(path)
        if listing.videos:
            listing.subtitles = list(path.parent.glob("*.[sS][rR][tT]"))
    else:
        raise InputError(f"{flight}: no such folder or file; check the path and its permissions")
    if not (listing.photos or listing.videos):
        raise InputError(f"{flight}: {_why_empty(listing)}")
    listing.photos.sort(key=listing.name)
    listing.videos.sort(key=listing.name)
    return listing


def list_folder(root: Path) -> Listing:
    """Links are followed last, so that a folder keeps its own name, and never to a folder above the flight."""
    listing = Listing(root)
    seen = {*root.resolve().parents, *(parent.resolve() for parent in root.parents)} - {root.resolve()}
    folders, links = deque([root]), deque[Path]()
    while folders or links:
        folder = (folders or links).popleft()
        if folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        try:
            names = sorted(path.name for path in folder.iterdir())
        except OSError:
            listing.closed.append(folder)
            continue
        if folder != root and RESULT_MARKER in names:
            continue
        for path in (folder / name for name in names if not name.startswith(".")):
            if not os.path.isdir(path):  # noqa: PTH112
                listing.add(path)
            elif path.name.lower() not in SYSTEM_FOLDERS:
                (links if path.is_symlink() else folders).append(path)
    return listing


def _is_result(listing: Listing) -> bool:
    """A folder that has a run.json and other pictures too is still a flight."""
    names = {listing.name(path).partition("/")[0] for path in listing.photos + listing.videos}
    return os.path.lexists(listing.root / RESULT_MARKER) and names <= RESULT_PICTURES


def _why_empty(listing: Listing) -> str:
    if listing.closed:
        return f"the folder {listing.closed[0]} cannot be read; check its permissions"
    if listing.subtitles:
        return "there are subtitles, but no video; give the MP4 or MOV file, with its .SRT beside it"
    if listing.raws:
        return "there are only raw or HEIF photos, which are not read; export them as JPEG with their tags"
    return (
        "no JPEG, TIFF or PNG photo was found, and no MP4 or MOV video; give the folder that was copied from the card"
    )
