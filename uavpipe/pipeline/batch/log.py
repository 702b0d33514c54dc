"""The batch's log: one line for each event, on standard error."""

import json
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


@dataclass(frozen=True)
class Log:
    form: Literal["plain", "json"]

    def tell(self, event: str, message: str, flight: str | None = None, **facts: object) -> None:
        with suppress(OSError, AttributeError):  # the log's disk may be the full one, and pythonw has no stderr
            sys.stderr.write(self.line(event, message, flight, **facts) + "\n")
            sys.stderr.flush()

    def line(self, event: str, message: str, flight: str | None = None, **facts: object) -> str:
        time = datetime.now().astimezone().isoformat(timespec="seconds")
        if self.form == "json":
            return json.dumps({"time": time, "event": event, "flight": flight, "message": message, **facts})
        return printable(f"{time} {event:<8} {flight + ': ' if flight else ''}{message}")


def printable(text: str) -> str:
    """On one line and with no escape code, whatever a folder is named."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
