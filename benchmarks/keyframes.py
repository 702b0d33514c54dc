"""The CPU time of decoding a video and of choosing its keyframes, for each second of it.

python benchmarks/keyframes.py VIDEO [--seconds 8]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2

from uavpipe.flight.video.keyframes import choose_keyframes, spans_of
from uavpipe.flight.video.reading import open_video, read_frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--seconds", type=float, default=8.0, help="of the video, rounded up to whole spans")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    video = open_video(arguments.video)
    with tempfile.TemporaryDirectory() as folder:
        spans = [span for span in spans_of(video, Path(folder)) if span.start_s < arguments.seconds]
        end_s = spans[-1].end_s
        steps: dict[str, Callable[[], int]] = {
            "Decoding every frame": lambda: sum(1 for _ in read_frames(video, 0, end_s)),
            "Decoding referenced frames": lambda: sum(1 for _ in read_frames(video, 0, end_s, referenced_only=True)),
            "Decoding, choosing and writing": lambda: sum(len(choose_keyframes(span)["numbers"]) for span in spans),
        }
        print(f"{video.width}x{video.height}, {video.rate_fps:.0f} frames a second, the first {end_s:.1f} s\n")
        print("| Step | Frames | CPU seconds for a second of video |\n|---|---|---|")
        for name, step in steps.items():
            start = time.process_time()
            frames = step()
            print(f"| {name} | {frames} | {(time.process_time() - start) / end_s:.2f} |", flush=True)


if __name__ == "__main__":
    main()
