"""The options of `uavpipe batch`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from uavpipe.settings import RunSettings


class BatchSettings(RunSettings):
    """Those of `run` are the defaults of every flight."""

    out: Path = Field(description="Folder for the index, and for a result folder for each flight.")
    quiet_s: float = Field(10, ge=0, le=3600, description="Count a flight once it has not changed for these seconds.")
    stalled_min: float = Field(
        60, ge=0, description="Count a flight whose copy is unfinished once it has not changed for these minutes."
    )
    flight_hours: float = Field(24, gt=0, le=1000, description="Stop a flight that takes longer, and go on.")
    retry: bool = Field(False, description="Try the flights that failed again, though they have not changed.")
    log: Literal["plain", "json"] = Field("plain", description="The form of the log on standard error.")
    on_done: str | None = Field(
        None, description="Shell command to run at the end, if a flight was tried. It gets UAVPIPE_* variables."
    )
