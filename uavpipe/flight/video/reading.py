"""The only code that decodes video."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import xxhash
from av.container import InputContainer
from av.stream import Disposition
from av.subtitles.subtitle import AssSubtitle
from av.video.reformatter import Interpolation
from numpy.typing import NDArray

from uavpipe.errors import PhotoError

MAX_PIXELS = 36_000_000  # 8K. A decoder holds up to 16 frames, which is then 1.7 GB at 10 bits
# FFmpeg goes by a file's content, and a playlist named .mp4 would have it open other files and addresses.
# Nor may it decode a frame of unchecked size while it opens the file.
OPTIONS = {"format_whitelist": "mov,matroska", "protocol_whitelist": "none", "codec_whitelist": "none"}
TRUE_COLOUR = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT  # or else colours are up to 2 levels dark
TURNS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}
NOT_A_VIDEO = "it is not an MP4 or MOV video, or was cut off before its index; copy it from the card again"


@dataclass(frozen=True, eq=False)
class Video:
    """One file. Sizes are those of the upright picture, and times count from the first frame."""

    path: Path  # absolute
    digest: str  # of the coded frames and their times
    width: int
    height: int
    duration_s: float
    stamps: NDArray[np.int64]  # of every frame, rising, in ticks
    entries: NDArray[np.int64]  # the stamps at which decoding can start
    tick_s: float
    quarter_turns: int  # clockwise, from the stored picture to the upright one
    subtitles: str | None = None  # the subtitle stream, as SRT text
    created: datetime | None = None
    lost_frames: int = 0  # listed in the index, but past the end of a cut-off file

    @property
    def frames(self) -> int:
        return len(self.stamps)

    @property
    def rate_fps(self) -> float:
        """The mean."""
        return self.frames / self.duration_s

    @property
    def times_s(self) -> NDArray[np.float64]:
        """Of every frame: number 1 is at index 0."""
        return np.asarray((self.stamps - self.stamps[0]) * self.tick_s)


@dataclass(frozen=True, eq=False)
class Frame:
    """A decoded frame, whose pixels are converted only when asked for."""

    number: int  # from 1
    time_s: float
    video: Video
    decoded: av.VideoFrame

    def rgb(self, scale: float = 1.0) -> NDArray[np.uint8]:
        """Upright, height by width by 3, each side `scale` times the video's, rounded."""
        return self._converted("rgb24", scale, TRUE_COLOUR)

    def grey(self, scale: float = 1.0) -> NDArray[np.uint8]:
        """Like `rgb`, and several times quicker."""
        return self._converted("gray", scale)

    def _converted(self, layout: str, scale: float, flags: int = 0) -> NDArray[np.uint8]:
        turns = self.video.quarter_turns
        size = [max(1, round(side * scale)) for side in (self.video.width, self.video.height)]
        width, height = size[::-1] if turns % 2 else size
        pixels = self.decoded.to_ndarray(
            format=layout,
            width=width,
            height=height,
            src_color_range=self.decoded.color_range,
            dst_color_range="JPEG",
            interpolation=(Interpolation.AREA if scale < 1 else Interpolation.BILINEAR) | flags,
            threads=1,
        )
        return np.ascontiguousarray(cv2.rotate(pixels, TURNS[turns]) if turns else pixels, np.uint8)


def open_video(path: Path) -> Video:
    """Read the file through once, and decode one frame. Raises PhotoError, whose message lacks the file's name."""
    with _opened(path) as (container, stream):
        texts, cues = container.streams.subtitles[:1], []
        digest = xxhash.xxh3_128(stream.codec_context.extradata or b"")
        stamps, entries, present, end, first = [], [], 0, 0, None
        for packet in _packets(container, stream, *texts):
            if packet.pts is None:
                continue
            if packet.stream is not stream:
                cues += _cues(packet)
                continue
            digest.update(memoryview(packet))
            present += 1
            if packet.is_keyframe:
                entries.append(packet.pts)
            if not packet.is_discard:  # as are those before the cut in a video that was trimmed without coding it anew
                stamps.append(packet.pts)
                end = max(end, packet.pts + (packet.duration or 1))
            if first is None:
                first = next(iter(_decoded(stream, packet) or []), None)
        first = first or next(iter(_decoded(stream, None) or []), None)
        if first is None or not stamps or not entries or not stream.time_base:
            raise PhotoError("none of its frames can be decoded; copy it from the card again, or export it as H.264")
        rising, tick_s, turns = np.unique(stamps), float(stream.time_base), round(-first.rotation / 90) % 4
        size = round(first.width * float(stream.sample_aspect_ratio or 1)), first.height
        _check_size(*size)
        width, height = size[::-1] if turns % 2 else size
        digest.update(rising.tobytes() + f"{tick_s} {turns} {size}".encode())
        return Video(
            path.absolute(),
            digest.hexdigest(),
            width,
            height,
            float(end - rising[0]) * tick_s,
            rising,
            np.unique(entries),
            tick_s,
            turns,
            subtitles=_as_srt(cues, float(rising[0]) * tick_s) or None,
            created=_created(container),
            lost_frames=max(len(stream.index_entries) - present, 0),
        )


def read_frames(
    video: Video,
    start_s: float = 0.0,
    end_s: float = np.inf,
    *,
    referenced_only: bool = False,
    threads: int = 1,
    damage_s: list[float] | None = None,
) -> Iterator[Frame]:
    """The frames with `start_s <= time_s < end_s`, in order. Raises PhotoError if the file can no longer be opened.

    A damaged frame is left out, with those after it up to the next entry, which are built on it. Its time
    is added to `damage_s`. `referenced_only` also leaves out, undecoded, the frames that no other is built on.
    """
    times_s = video.times_s
    first, stop = np.searchsorted(times_s, [start_s, end_s])
    if first >= stop:
        return
    entry = max(int(np.searchsorted(video.entries, video.stamps[first], "right")) - 1, 0)
    with _opened(video.path) as (container, stream):
        stream.codec_context.thread_count, stream.codec_context.thread_type = threads, "FRAME"
        stream.codec_context.skip_frame = "NONREF" if referenced_only else "DEFAULT"
        if entry > 1:  # to the one before, since the index goes by times of decoding, not of showing
            with suppress(av.FFmpegError):
                container.seek(int(video.entries[entry - 1]), stream=stream)
        for decoded in _sound_frames(container, stream, int(video.entries[entry])):
            if isinstance(decoded, int):
                if damage_s is not None and video.stamps[first] <= decoded <= video.stamps[stop - 1]:
                    damage_s.append(float(decoded - video.stamps[0]) * video.tick_s)
                continue
            index = int(np.searchsorted(video.stamps, decoded.pts or 0))
            if first <= index < stop and video.stamps[index] == decoded.pts:
                first = index + 1
                yield Frame(index + 1, float(times_s[index]), video, decoded)
            if index + 1 >= stop:
                return


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    try:
        if not path.is_file() or not path.stat().st_size:
            raise PhotoError("the file is empty or missing; copy it from the card again")
        # FFmpeg never sees the path, in which it would take `a:b.mp4` for a protocol.
        with path.open("rb") as file, av.open(file, "r", options=OPTIONS) as container:
            films = [
                s for s in container.streams.video if s.codec_context and Disposition.attached_pic not in s.disposition
            ]
            if not films:
                raise PhotoError("it holds no video that can be decoded; export it as H.264 or H.265")
            stream = max(films, key=lambda s: (s.frames != 1, s.codec_context.width * s.codec_context.height))
            _check_size(stream.codec_context.width, stream.codec_context.height)
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            stream.codec_context.thread_count = 1
            yield container, stream
    except av.FFmpegError:
        raise PhotoError(NOT_A_VIDEO) from None
    except OSError as error:
        raise PhotoError(f"the file cannot be read ({error.strerror}); check the disk and its permissions") from None


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise PhotoError(
            f"its frames of {width}x{height} are over {MAX_PIXELS // 10**6} megapixels; export it at 8K or less"
        )


def _packets(container: InputContainer, *streams: av.stream.Stream) -> Iterator["av.Packet[Any]"]:
    """Up to the end of the file, or to where it breaks off."""
    with suppress(av.InvalidDataError, av.EOFError):
        yield from (packet for packet in container.demux(streams) if packet.size and not packet.is_corrupt)


def _decoded(stream: av.VideoStream, packet: "av.Packet[Any] | None") -> list[av.VideoFrame] | None:
    """None if the packet is damaged. No packet asks for the frames that the decoder still holds."""
    try:
        return stream.decode(packet)
    except av.FFmpegError:
        return None


def _sound_frames(container: InputContainer, stream: av.VideoStream, entry: int) -> Iterator[av.VideoFrame | int]:
    """In place of damaged frames, the stamp of the packet at which that showed."""
    is_sound = False
    for packet in _packets(container, stream):
        is_sound |= packet.is_keyframe and (packet.pts or 0) >= entry
        if is_sound:
            frames = _decoded(stream, packet)
            if frames is None or any(frame.is_corrupt for frame in frames):
                is_sound = False
                stream.codec_context.flush_buffers()
                yield packet.pts or 0
            else:
                yield from frames
    yield from (frame for frame in _decoded(stream, None) or [] if not frame.is_corrupt)


def _cues(packet: "av.Packet[Any]") -> list[tuple[float, float, str]]:
    """Start, length and text."""
    try:
        texts = [part.dialogue for part in packet.decode() if isinstance(part, AssSubtitle)]
    except av.FFmpegError:
        return []
    tick_s = float(packet.time_base or 0)
    start_s, length_s = (packet.pts or 0) * tick_s, (packet.duration or 0) * tick_s
    return [(start_s, length_s, text.decode(errors="replace").strip()) for text in texts if text.strip()]


def _as_srt(cues: list[tuple[float, float, str]], zero_s: float) -> str:
    def clock(time_s: float) -> str:
        ms = max(round((time_s - zero_s) * 1000), 0)
        return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"

    return "".join(
        f"{number}\n{clock(start_s)} --> {clock(start_s + length_s)}\n{text}\n\n"
        for number, (start_s, length_s, text) in enumerate(cues, 1)
    )


def _created(container: InputContainer) -> datetime | None:
    try:
        return datetime.fromisoformat(container.metadata["creation_time"])
    except (KeyError, ValueError):
        return None
