"""Where a video's camera was at each moment, from its subtitles. docs/telemetry.md lists the dialects."""

from uavpipe.flight.telemetry.reading import Reading
from uavpipe.flight.telemetry.srt import parse_srt, read_srt
from uavpipe.flight.telemetry.timeline import Telemetry

__all__ = ["Reading", "Telemetry", "parse_srt", "read_srt"]
