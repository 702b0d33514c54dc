"""Small videos of a camera that moves over a painted field, in forms that the product's own writer never makes."""

from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
from av.stream import Disposition

from uavpipe.flight.files import list_footage
from uavpipe.flight.video.recordings import read_recordings

WIDTH, HEIGHT, FPS = 192, 108, 10


@cache
def field():
    rng = np.random.default_rng(8)
    layers = [cv2.resize(rng.uniform(0, 127, (400 // px, 2400 // px, 3)), (2400, 400)) for px in (4, 20)]
    return sum(layers).astype(np.uint8)


def view(x, turn_deg=0.0):
    """From `x` pixels along the field."""
    matrix = cv2.getRotationMatrix2D((x + 200.0, 200.0), turn_deg, 1.0)
    matrix[:, 2] += (WIDTH / 2 - x - 200, HEIGHT / 2 - 200)
    return cv2.warpAffine(field(), matrix, (WIDTH, HEIGHT))


def pan(frames, start=0, step_px=4):
    return [view(step_px * number) for number in range(start, start + frames)]


def cues(frames, start_s=0, focal=" [focal_len: 28.00]"):
    """Flying north at about 1 m/s."""
    return [
        f"2026-10-12 09:30:{start_s + n / FPS:06.3f}\n[iso: 100] [shutter: 1/1000.0]{focal} "
        f"[latitude: {27.4 + (start_s * FPS + n) * 1e-6:.6f}] [longitude: 113.100001] [rel_alt: 5.000 abs_alt: 95.000]"
        for n in range(frames)
    ]


def write_srt(path, texts):
    clocks = [f"00:00:{n / FPS:06.3f}".replace(".", ",") for n in range(len(texts) + 1)]
    path.write_text("".join(f"{n + 1}\n{clocks[n]} --> {clocks[n + 1]}\n{text}\n\n" for n, text in enumerate(texts)))


def write(path, images, *, codec="libx264", layout="yuv420p", colours=("ITU709", "MPEG"), times_s=None, **extras):
    """With B-frames, and an entry every second. `extras`: turn_deg (anticlockwise), subtitles, cover, created."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tick_s, (height, width, _) = Fraction(1, 1000), images[0].shape
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        if "created" in extras:
            container.metadata["creation_time"] = extras["created"]
        if codec == "libx265":
            options = {"x265-params": f"log-level=none:keyint={FPS}:pools=1:frame-threads=1"}
        else:
            options = {"x264-params": f"keyint={FPS}:bframes=2:b-adapt=0:scenecut=0:threads=1"}
        stream = container.add_stream(codec, FPS, options | {"crf": "16", "preset": "superfast"})
        coder = stream.codec_context
        coder.width, coder.height, coder.pix_fmt, coder.time_base = width, height, layout, tick_s
        frames = [
            av.VideoFrame.from_ndarray(image).reformat(
                format=layout, dst_colorspace=colours[0], dst_color_range=colours[1]
            )
            for image in images
        ]
        coder.colorspace, coder.color_range = frames[0].colorspace, frames[0].color_range
        stream.set_display_rotation(extras.get("turn_deg", 0))
        packets = [*_cover(container, extras.get("cover")), *_subtitles(container, extras.get("subtitles"))]
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = round((times_s[number] if times_s else number / FPS) / tick_s), tick_s
            container.mux(stream.encode(frame))
        container.mux([*stream.encode(None), *packets])
    return path


def _cover(container, image):
    if image is None:
        return []
    stream = container.add_stream("mjpeg")
    coder, stream.disposition = stream.codec_context, Disposition.attached_pic
    coder.height, coder.width, coder.pix_fmt = *image.shape[:2], "yuvj420p"
    packet = av.Packet(cv2.imencode(".jpg", image)[1].tobytes())
    packet.stream, packet.pts, packet.dts = stream, 0, 0
    return [packet]


def _subtitles(container, texts):
    if texts:
        stream = container.add_mux_stream("mov_text")
        stream.time_base = Fraction(1, FPS)
        for number, text in enumerate(texts):
            packet = av.Packet(len(text).to_bytes(2) + text.encode())
            packet.stream, packet.time_base = stream, Fraction(1, FPS)
            packet.pts, packet.dts, packet.duration = number, number, 1
            yield packet


def damage(path, number):
    """Overwrite the start of the `number`th coded frame."""
    with av.open(str(path)) as container:
        place = container.streams.video[0].index_entries[number - 1].pos
    with path.open("r+b") as file:
        file.seek(place)
        file.write(b"\xff" * 16)


def footage(path):
    return read_recordings(list_footage(path))
