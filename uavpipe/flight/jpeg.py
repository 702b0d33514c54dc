"""The segments of a JPEG file, and decoding that tells damage from untidiness. Both raise ValueError."""

import re
from dataclasses import dataclass

import numpy as np
import simplejpeg
from numpy.typing import NDArray

START, END = b"\xff\xd8", b"\xff\xd9"
SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # searched for, since some writers leave bytes between segments
TAGS, ADOBE, SCAN = 0xE1, 0xEE, 0xDA
FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
SEQUENTIAL_FRAMES = (0xC0, 0xC1)
ALL_COEFFICIENTS = b"\x00\x3f\x00"  # how a sequential scan's header must end; some phones write zeros
MAX_SEGMENTS = 10_000  # thermal photos, which have the most, have under 100
# Some encoders flush up to a word after the last pixel. A decoder that has lost its place leaves whole blocks.
FEW_SPARE_BYTES = re.compile(r"\b[1-8] extraneous bytes before marker 0xd9")


@dataclass(frozen=True)
class Header:
    """Each segment's marker and contents, up to and including the header of the first scan."""

    segments: list[tuple[int, bytes]]
    end: int  # where the compressed pixels start

    @property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and bands."""
        frame = next((body for marker, body in self.segments if marker in FRAMES), b"").ljust(6, b"\0")
        return int.from_bytes(frame[1:3]), int.from_bytes(frame[3:5]), frame[5]

    def tag_blocks(self, label: bytes) -> list[bytes]:
        return [body[len(label) :] for marker, body in self.segments if marker == TAGS and body.startswith(label)]


def read_header(jpeg: bytes) -> Header:
    """Of the first picture in the file, which in an MPO is the full-size one."""
    segments: list[tuple[int, bytes]] = []
    at = len(START)
    while len(segments) < MAX_SEGMENTS and (found := SEGMENT.search(jpeg, at)):
        at = found.end() + max(2, int.from_bytes(jpeg[found.end() : found.end() + 2]))
        segments.append((found[0][1], jpeg[found.end() + 2 : at]))
        if found[0][1] == SCAN:
            header = Header(segments, at)
            if all(header.shape) and jpeg.rfind(END, at) >= 0:
                return header
            break
    raise ValueError("the JPEG has no frame, scan or end marker")


def decode_rgb(jpeg: bytes, width: int, height: int) -> NDArray[np.uint8]:
    """Decode at the coarsest reduction that gives this size. Where libjpeg would fill in missing data, raise."""
    try:
        return np.asarray(simplejpeg.decode_jpeg(jpeg, min_width=width, min_height=height))
    except ValueError:
        # libjpeg reports only its first complaint, so a harmless one is removed, not overlooked.
        jpeg = _tidied(jpeg)
    try:
        return np.asarray(simplejpeg.decode_jpeg(jpeg, min_width=width, min_height=height))
    except ValueError as complaint:
        if not FEW_SPARE_BYTES.search(str(complaint)):
            raise
    return np.asarray(simplejpeg.decode_jpeg(jpeg, min_width=width, min_height=height, strict=False))


def _tidied(jpeg: bytes) -> bytes:
    """The same picture without tags, stray bytes between segments, or zeros as padding before its end."""
    header = read_header(jpeg)
    sequential = any(marker in SEQUENTIAL_FRAMES for marker, _ in header.segments)
    parts = [START]
    for marker, body in header.segments:
        if marker == SCAN and sequential:
            body = body[: -len(ALL_COEFFICIENTS)] + ALL_COEFFICIENTS
        if marker <= 0xDF or marker == ADOBE:  # of the application segments only Adobe's bears on the colours
            parts += [bytes([0xFF, marker]), (len(body) + 2).to_bytes(2), body]
    pixels = jpeg[header.end : jpeg.index(END, header.end)]
    return b"".join([*parts, pixels[: len(pixels.rstrip(b"\0")) + 2], END])  # the last pixels may end in zeros
