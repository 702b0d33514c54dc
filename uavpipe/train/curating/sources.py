"""Finding the photos and labels of a folder, a label file, a ZIP file or a DATA.yaml."""

import re
import shutil
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from uavpipe.archives import check_members
from uavpipe.errors import InputError
from uavpipe.flight.files import PHOTO_SUFFIXES, VIDEO_SUFFIXES, Listing, list_flight, list_folder
from uavpipe.labels import read_class_names
from uavpipe.settings.dataset import DatasetSettings
from uavpipe.train.datasets import SPLITS, class_names, read_dataset, read_keys
from uavpipe.train.findings import Finding, Findings
from uavpipe.train.formats.matching import folded, match_sheets
from uavpipe.train.formats.reading import read_sheets
from uavpipe.train.formats.sheets import Sheet

YAML_SUFFIXES = (".yaml", ".yml")
MAX_PACKING = 100  # times a zip's size, once it unpacks to over 1 GB. Photos hardly shrink, and labels to a twentieth
CLASS_FILES = ("classes.txt", "labels.txt", "_darknet.labels")
SPLIT_FOLDERS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}
YEAR = re.compile(r"20\d\d$")  # COCO's folders are train2017 and so on


@dataclass(frozen=True)
class Source:
    photos: list[Path]
    sheets: dict[Path, Sheet]
    given: dict[Path, int] = field(default_factory=dict)  # the split that a photo came in, as an index of SPLITS
    classes: tuple[str, ...] = ()  # of a DATA.yaml
    complete: set[Path] = field(default_factory=set)  # folders in which a photo with no labels shows no fruit


def find_source(path: Path, settings: DatasetSettings, scratch: Path, findings: Findings) -> Source:
    """It has no sheets if there are no labels at all. A ZIP file is unpacked into `scratch`."""
    if not path.exists():
        raise InputError(f"{path}: no such folder or file; check the path")
    if path.suffix.lower() in YAML_SUFFIXES and path.is_file():
        if settings.photos or settings.format:
            raise InputError(f"{path}: it names its own photos; with --photos or --format, give the labels' folder")
        return _from_yaml(path)
    place = _unpack(path, scratch) if path.suffix.lower() == ".zip" and path.is_file() else path.resolve()
    listing = list_folder(place) if place.is_dir() else Listing(place.parent, labels=[place])
    is_video = place.suffix.lower() in VIDEO_SUFFIXES or (listing.videos and not listing.photos)
    if is_video and not (settings.photos or settings.format):
        return Source([], {})  # its keyframes are not made yet, and have no labels
    photos = _photos(path, place, listing, settings.photos)
    sheets = [sheet for sheet in _sheets(listing, photos) if settings.format in (None, sheet.format)]
    matched = match_sheets(sheets, photos)
    if sheets and not matched.sheets:
        raise InputError(
            f"{sheets[0].source}: its photo {sheets[0].photo or sheets[0].source.stem} was not found, nor any other; "
            "give the folder of the photos with --photos"
        )
    if not sheets and (settings.format or settings.photos or not (path.is_dir() or place in photos)):
        raise InputError(
            f"{path}: no {settings.format or 'YOLO, VOC, COCO, LabelMe, CVAT or Label Studio'} labels were found; "
            "export them in such a format, and in Label Studio submit each task first"
        )
    for sheet in matched.strays:
        findings.add(Finding.STRAY, sheet.source)
    for sheet in matched.rivals:
        findings.add(Finding.RIVAL, sheet.source)
    root = settings.photos.resolve() if settings.photos else listing.root
    given = {
        photo: SPLIT_FOLDERS[name]
        for photo in photos
        if photo.is_relative_to(root)
        for folder in photo.relative_to(root).parent.parts
        if (name := YEAR.sub("", folded(folder))) in SPLIT_FOLDERS
    }
    described = any(file.suffix.lower() in YAML_SUFFIXES and _listed_classes(file) for file in listing.labels)
    # A DATA.yaml speaks only for its own set: not for the flight that was labelled in part, or other pictures nearby.
    complete = {photo.parent for photo in matched.sheets} if described and not settings.photos else set()
    return Source(photos, matched.sheets, given, complete=complete)


def _from_yaml(path: Path) -> Source:
    dataset = read_dataset(path)
    if not dataset.sources:
        raise InputError(f"{path}: it names no photos; add `train`, or give the folder in its place")
    given = {photo: SPLITS.index(split) for split in dataset.sources for photo in dataset.paths(split)}
    if not (sheets := dataset.sheets(list(given))):
        raise InputError(f"{path}: no labels were found near its photos; give the folder that holds both")
    return Source(list(given), sheets, given, dataset.classes, {photo.parent for photo in given})


def _unpack(path: Path, scratch: Path) -> Path:
    try:
        with zipfile.ZipFile(path) as archive:
            room_mb = min(shutil.disk_usage(scratch).free, max(MAX_PACKING * path.stat().st_size, 1 << 30)) >> 20
            check_members(path, archive.infolist(), room_mb, "unpack it where there is room, and give that folder")
            archive.extractall(folder := scratch / path.name)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: cannot be unpacked ({error}); download it again, or unpack it yourself") from None
    return folder


def _photos(path: Path, place: Path, listing: Listing, named: Path | None) -> list[Path]:
    if named:
        return list_flight(named.resolve()).photos
    if place.suffix.lower() in PHOTO_SUFFIXES and place.is_file():
        return [place]
    photos = sorted(listing.photos if place.is_dir() else list_folder(place.parent).photos)
    if not photos and listing.labels:
        raise InputError(f"{path}: no JPEG, TIFF or PNG photo lies with it; give their folder with --photos")
    return photos or list_flight(path).photos  # which says why there are none


def _sheets(listing: Listing, photos: list[Path]) -> list[Sheet]:
    stems = {folded(name) for photo in photos for name in (photo.stem, photo.name)}
    files = sorted(listing.labels)
    lists = [file for file in files if _lists_classes(file) and folded(file.stem) not in stems]

    @cache
    def classes_for(folder: Path) -> tuple[str, ...]:
        """From the nearest list above the folder, or else from the first anywhere."""
        order = sorted(lists, key=lambda file: -len(file.parts) * folder.is_relative_to(file.parent))
        return next(filter(None, map(_listed_classes, order)), ())

    texts = [file for file in files if file.suffix.lower() == ".txt" and file not in lists]
    sheets = [
        Sheet(file, "yolo", "", None, True, classes_for(file.parent))
        for file in texts
        if folded(file.stem) in stems or _starts_like_yolo(file)
    ]
    others = (file for file in files if file.suffix.lower() in (".xml", ".json"))
    return sheets + [sheet for file in others for sheet in read_sheets(file, stems)]


def _starts_like_yolo(path: Path) -> bool:
    with path.open("rb") as stream:
        words = stream.readline(200).split()
    return len(words) >= 5 and words[0].isdigit() and all(word[:2] in (b"0.", b"1.") for word in words[1:3])


def _lists_classes(path: Path) -> bool:
    return path.name.lower() in CLASS_FILES or path.suffix.lower() in (".names", *YAML_SUFFIXES)


def _listed_classes(path: Path) -> tuple[str, ...]:
    if path.suffix.lower() in YAML_SUFFIXES:
        if not re.search(rb"(?i)\bnames\W*:", path.read_bytes().replace(b"\0", b"")):
            return ()  # some other program's
        content = read_keys(path)
        return class_names(content, path) if "names" in content else ()
    return read_class_names(path)
