"""EXIF as a flat table of text.

Pillow's reader gives up the rest of a directory at one bad offset, and with it the position or the orientation.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress

from PIL import ExifTags

MAX_ENTRIES = 1000  # a directory; cameras write under 100
MAX_TEXT_BYTES, MAX_NUMBERS = 256, 4  # a value; the longest in use are a model's name and a latitude
TEXT, UNDEFINED, RATIONALS = 2, 7, (5, 10)
# Python's `struct` format for each TIFF type.
FORMATS = {
    1: "B",
    2: "c",
    3: "H",
    4: "I",
    5: "II",
    7: "c",
    8: "h",
    9: "i",
    10: "ii",
    11: "f",
    12: "d",
    13: "I",
    16: "Q",
    18: "Q",
}
DAMAGE = (struct.error, KeyError, ValueError, OverflowError)


def parse_exif(tiff: bytes) -> dict[str, str]:
    """The main, camera and GPS directories of a TIFF, BigTIFF or EXIF block, by tag name.

    Numbers are separated by spaces, and a fraction is `above/below`. What is damaged is left out.
    """
    main: dict[int, str] = {}
    with suppress(*DAMAGE):
        order, word = _layout(tiff)
        main = dict(_entries(tiff, struct.unpack_from(order + word, tiff, struct.calcsize(order + word))[0]))
    values = {ExifTags.TAGS[code]: text for code, text in main.items() if code in ExifTags.TAGS}
    for directory, names in ((ExifTags.IFD.Exif, ExifTags.TAGS), (ExifTags.IFD.GPSInfo, ExifTags.GPSTAGS)):
        with suppress(*DAMAGE):
            values |= {names[code]: text for code, text in _entries(tiff, int(main[directory])) if code in names}
    return values


def _layout(tiff: bytes) -> tuple[str, str]:
    """The formats of the byte order and of an offset."""
    return {b"II": "<", b"MM": ">"}[tiff[:2]], "Q" if b"+" in tiff[2:4] else "I"


def _entries(tiff: bytes, start: int) -> Iterator[tuple[int, str]]:
    order, word = _layout(tiff)
    length, entry = struct.Struct(order + ("Q" if word == "Q" else "H")), struct.Struct(f"{order}HH{word}{word}")
    word_bytes = struct.calcsize(order + word)
    for index in range(min(length.unpack_from(tiff, start)[0], MAX_ENTRIES)):
        with suppress(*DAMAGE):
            at = start + length.size + index * entry.size
            code, kind, count, offset = entry.unpack_from(tiff, at)
            if count * struct.calcsize(order + FORMATS[kind]) <= word_bytes:  # a short value stands in for its offset
                offset = at + entry.size - word_bytes
            yield code, _value(tiff, order, kind, count, offset)


def _value(tiff: bytes, order: str, kind: int, count: int, offset: int) -> str:
    if kind in (TEXT, UNDEFINED):
        return tiff[offset : offset + min(count, MAX_TEXT_BYTES)].decode(errors="replace")
    numbers = struct.unpack_from(order + FORMATS[kind] * min(count, MAX_NUMBERS), tiff, offset)
    if kind in RATIONALS:
        return " ".join(f"{above}/{below}" for above, below in zip(numbers[::2], numbers[1::2], strict=True))
    return " ".join(map(str, numbers))
