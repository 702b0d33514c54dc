"""Writing a video, frame by frame."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Literal

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc
from av.video.stream import VideoStream
from numpy.typing import NDArray

from uavpipe.storage import replacing

TICK_S = Fraction(1, 90_000)  # MPEG's clock
QUALITY = 23  # the encoders' constant rate factor, where no bit rate is asked for
THREADS = 4  # the bytes depend on this number, so it does not follow the cores

AddFrame = Callable[[NDArray[np.uint8], float], None]


@dataclass(frozen=True)
class Encoding:
    codec: Literal["h264", "h265"] = "h264"
    preset: str = "veryfast"  # of x264 or x265; slower ones make smaller files
    bits_per_s: int | None = None  # None keeps the quality constant
    keyframe_s: float = 2.0


@contextmanager
def writing_video(
    path: Path, size_px: tuple[int, int], fps: float, encoding: Encoding | None = None
) -> Iterator[AddFrame]:
    """Yield `add(image_rgb, time_s)`. The MP4 or MOV takes the place of `path` only if the block succeeds.

    `size_px` is (width, height), and an odd side grows by a pixel. Frames keep their own times, which should rise;
    `fps` is their mean rate. At least one frame must be added.
    """
    with replacing(path) as draft, av.open(str(draft.absolute()), "w", options={"movflags": "faststart"}) as container:
        stream = _stream(container, size_px, fps, encoding or Encoding())
        last_tick = -1

        def add(image_rgb: NDArray[np.uint8], time_s: float) -> None:
            nonlocal last_tick
            frame = _frame(image_rgb)
            frame.pts = last_tick = max(round(time_s / TICK_S), last_tick + 1)  # the file cannot hold a time twice
            frame.time_base = TICK_S
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode(None))


def _stream(
    container: av.container.OutputContainer, size_px: tuple[int, int], fps: float, encoding: Encoding
) -> VideoStream:
    # Without B-frames, frames are stored in the order shown, and uneven times give the file its right length.
    options = {"preset": encoding.preset, "bf": "0", "g": str(max(round(encoding.keyframe_s * fps), 1))}
    options |= {"b": str(encoding.bits_per_s)} if encoding.bits_per_s else {"crf": str(QUALITY)}
    rate = Fraction(fps).limit_denominator(1001)
    if encoding.codec == "h265":
        options["x265-params"] = f"log-level=error:bframes=0:frame-threads=1:pools={THREADS}"
        stream = container.add_stream("libx265", rate, options)
        stream.codec_context.codec_tag = "hvc1"  # Apple's players refuse the default
    else:
        stream = container.add_stream("libx264", rate, options)
    assert isinstance(stream, VideoStream)
    codec = stream.codec_context
    codec.width, codec.height = (side + side % 2 for side in size_px)
    codec.pix_fmt, codec.thread_count, codec.thread_type = "yuv420p", THREADS, "FRAME"
    codec.time_base = stream.time_base = TICK_S
    codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
    codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    return stream


def _frame(image_rgb: NDArray[np.uint8]) -> av.VideoFrame:
    height, width, _ = image_rgb.shape
    if height % 2 or width % 2:  # colour is stored for each two by two pixels
        image_rgb = np.pad(image_rgb, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
    # Left to itself, FFmpeg would convert by BT.601, whatever the stream says.
    return av.VideoFrame.from_ndarray(image_rgb, "rgb24").reformat(
        format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
    )
