"""Opening a picture file: its format, size and tags, without its pixels.

Pillow's PNG class is used in place of `Image.open`, which ultralytics replaces and whose size limit is global.
"""

from __future__ import annotations

import io
import math
import stat
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from PIL.PngImagePlugin import PngImageFile

from uavpipe.errors import PhotoError
from uavpipe.flight import jpeg
from uavpipe.flight.exif import parse_exif
from uavpipe.flight.tags import Tags
from uavpipe.flight.xmp import parse_xmp

MAX_PIXELS = 300_000_000  # the largest drone and phone cameras have 200 million
MAX_FILE_BYTES = 2 << 30  # holds 200 MP of uncompressed 16-bit colour
MAX_BLOCK_VALUES = 1 << 26  # in a TIFF's tile, unless the picture is as large; the usual has 200,000
HEAD_BYTES, TAIL_BYTES = 1 << 17, 1 << 12  # skimmed from a JPEG; the head grows until it holds the whole header
DAMAGED = "the file is cut off or damaged; copy it from the card again"
EXIF_LABEL, XMP_LABEL = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
PNG_START = b"\x89PNG"
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# GDAL's names for the EXIF tags that Pillow names differently.
GDAL_NAMES = {"PixelXDimension": "ExifImageWidth", "PixelYDimension": "ExifImageHeight"}

_warning_filters = threading.Lock()
_unopened: ContextVar[list[Path]] = ContextVar("unopened")


@dataclass(frozen=True)
class Picture:
    """A file's bytes and header. Width and height are as stored, before EXIF orientation."""

    data: bytes
    format: Literal["JPEG", "PNG", "TIFF"]
    width: int
    height: int
    bands: int  # of colour: 1 for grey, 4 for CMYK; alpha is not counted
    exif: dict[str, str]
    xmp: bytes

    @property
    def orientation(self) -> int:
        return int(Tags(self.exif).number("Orientation", within=(1, 8)) or 1)

    @property
    def upright_size(self) -> tuple[int, int]:
        return (self.height, self.width) if self.orientation > 4 else (self.width, self.height)

    def tags(self) -> Tags:
        return Tags(parse_xmp(self.xmp) | self.exif)


def open_picture(path: Path, *, skim: bool = False) -> Picture:
    """Read a JPEG, PNG or TIFF, whatever its suffix. Raises PhotoError.

    With `skim`, `data` may lack the middle of the file, so that it tells photos apart but cannot be decoded.
    """
    data = _read_bytes(path, skim)
    with reporting_damage():
        if data.startswith(jpeg.START):
            picture = _open_jpeg(data)
        elif data.startswith(PNG_START):
            picture = _open_png(data)
        elif data.startswith(TIFF_STARTS):
            picture = _open_tiff(data)
        else:
            raise PhotoError("the file is not a JPEG, TIFF or PNG picture; copy it from the card again, or convert it")
    if picture.width * picture.height > MAX_PIXELS:
        raise PhotoError(
            f"{picture.width} x {picture.height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels; "
            "use the camera's own photos"
        )
    return picture


@contextmanager
def noting_unopened() -> Iterator[list[Path]]:
    """Yields the files that this thread fails to read meanwhile. Another machine may be able to read them."""
    token = _unopened.set([])
    try:
        yield _unopened.get()
    finally:
        _unopened.reset(token)


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Turn whatever a decoder raises into PhotoError. Lack of memory or of a library is not the photo's fault."""
    try:
        yield
    except (PhotoError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise PhotoError(DAMAGED) from error


@contextmanager
def tiff_dataset(data: bytes) -> Iterator[Any]:
    """A rasterio dataset. Opened from memory, so that GDAL neither reads nor writes files beside the photo."""
    import rasterio

    with rasterio.MemoryFile(data) as memory:
        with without_warnings():
            dataset = memory.open(driver="GTiff")
        with dataset:
            yield dataset


@contextmanager
def without_warnings() -> Iterator[None]:
    """Libraries warn of odd tags and of photos that are not maps. The filters are global, hence the lock."""
    with _warning_filters, warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


def _read_bytes(path: Path, skim: bool) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise PhotoError("this is not an ordinary file; put the photo itself in its place")
        if status.st_size > MAX_FILE_BYTES:
            raise PhotoError(f"the file is over the limit of {MAX_FILE_BYTES >> 30} GiB; use the camera's own photos")
        data = (skim and _jpeg_ends(path, status.st_size)) or path.read_bytes()
    except OSError as error:
        _unopened.get([]).append(path)
        raise PhotoError(f"the file cannot be read ({error.strerror}); check the disk and permissions") from error
    if not data:
        raise PhotoError("the file is empty; copy it from the card again")
    return data


def _jpeg_ends(path: Path, size: int) -> bytes | None:
    """The header and the last bytes. None unless the file is a JPEG that plainly has its end."""
    with path.open("rb", buffering=0) as file:
        file.seek(max(size - TAIL_BYTES, 0))
        tail = file.read()
        file.seek(0)
        head = file.read(HEAD_BYTES)
        while head.startswith(jpeg.START) and jpeg.END in tail and len(head) < size - TAIL_BYTES:
            with suppress(ValueError):
                if jpeg.read_header(head + jpeg.END).end < len(head):
                    return head + tail
            if not (more := file.read(max(HEAD_BYTES, len(head) // 2))):
                break
            head += more
    return None


def _open_jpeg(data: bytes) -> Picture:
    header = jpeg.read_header(data)
    height, width, bands = header.shape
    exif, xmp = (b"".join(header.tag_blocks(label)) for label in (EXIF_LABEL, XMP_LABEL))
    return Picture(data, "JPEG", width, height, bands, parse_exif(exif), xmp)


def _open_png(data: bytes) -> Picture:
    with without_warnings():
        image = PngImageFile(io.BytesIO(data))
        image.verify()
    bands = 3 if image.mode in ("RGB", "RGBA", "P") else 1
    exif = parse_exif(image.info.get("exif", b"").removeprefix(EXIF_LABEL))
    return Picture(data, "PNG", *image.size, bands, exif, image.info.get("xmp", b""))


def _open_tiff(data: bytes) -> Picture:
    with tiff_dataset(data) as dataset:
        block_values = math.prod(dataset.block_shapes[0]) * dataset.count  # GDAL decodes a block whole
        if block_values > max(MAX_BLOCK_VALUES, 8 * dataset.width * dataset.height):
            raise PhotoError("its tiles or bands are over the limit for its size; save it again as plain RGB")
        # GDAL moves the EXIF of a photo that it converts into its own metadata, and writes bytes as 0x01.
        moved = {
            GDAL_NAMES.get(name[5:], name[5:]): value.removeprefix("0x")
            for name, value in dataset.tags().items()
            if name.startswith("EXIF_")
        }
        xmp = dataset.tags(ns="xml:XMP").get("xml:XMP", "").encode()
        bands = 3 if dataset.count >= 3 or dataset.colorinterp[0].name == "palette" else 1
        return Picture(data, "TIFF", dataset.width, dataset.height, bands, moved | parse_exif(data), xmp)
