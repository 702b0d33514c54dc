"""What to render. This module stays light, because the command line builds its flags from it."""

import math
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
FILMS = ("film", "film-back")
FILM_DEFAULTS = {"rows": 1, "width_px": 3840, "focal_mm": 24, "gps": "consumer"}  # a small drone's 4K, along one row


class Scene(BaseModel):
    """An orchard and a flight over it. The defaults are the sample flight."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    seed: int = Field(default=1, ge=0, lt=2**32, description="The same seed gives the same orchard and photos.")
    pattern: Literal["stations", "grid", "oblique", "passes", "line", "closeups", "high", "film", "film-back"] = Field(
        default="stations",
        description="stations: one downward photo a tree. grid: overlapping downward passes. oblique: a tilted photo "
        "from each side of a tree. passes: overlapping tilted passes on both sides of each row. line: one downward "
        "pass along the middle row. closeups: circling chosen trees by hand. high: a grid from too high to show "
        "fruit, over many trees. film: a downward video along the middle row. film-back: the same, out and back. "
        "Videos default to --rows 1 --width-px 3840 --focal-mm 24 --gps consumer.",
    )
    rows: int = Field(default=2, ge=1, le=30, description="Rows of trees.")
    trees_per_row: int = Field(default=4, ge=1, le=30, description="Trees in each row.")
    spacing_m: float = Field(default=3.4, ge=2.5, le=6, description="Distance between trees and between rows.")
    fruit_load: int = Field(default=330, ge=0, le=2000, description="Fruit on an average tree, hidden ones too.")
    fruit_mm: float = Field(default=36, ge=10, le=90, description="Typical diameter of the fruit.")
    height_m: float = Field(default=2.8, ge=1.5, le=120, description="Height of the camera above the treetops.")
    gps: Literal["rtk", "consumer"] = Field(default="rtk", description="How good the positions in the tags are.")
    heading_deg: float = Field(default=65, ge=0, le=360, description="Direction of the rows, clockwise from north.")
    slope_deg: float = Field(default=3, ge=0, le=25, description="Slope of the ground across the rows.")
    weeds: float = Field(default=0.2, ge=0, le=1, description="Weeds and grass, from 0 (none) to 1 (overgrown).")
    lon: float = Field(default=113.094, ge=-180, le=180, description="Longitude of the first plot, WGS 84.")
    lat: float = Field(default=27.436, ge=-80, le=80, description="Latitude of the first plot, WGS 84.")
    focal_mm: int = Field(default=35, ge=24, le=170, description="Focal length of the lens, as its 35 mm equivalent.")
    width_px: int = Field(default=4000, ge=160, le=8000, description="Width of the photos (4:3) or the video (16:9).")
    jpeg_quality: int = Field(default=85, ge=30, le=100, description="JPEG quality of the photos.")

    overlap: float = Field(default=0.7, ge=0, le=0.95, description="Overlap along a pass, at the level of the fruit.")
    side_overlap: float = Field(default=0.6, ge=0, le=0.95, description="Overlap between the passes of a grid.")
    chosen_trees: int = Field(default=1, ge=1, le=30, description="Trees that close-ups circle, from the middle out.")
    photos_per_tree: int = Field(default=16, ge=1, le=200, description="Close-ups of each chosen tree.")
    sample: Path | None = Field(
        default=None,
        description="A table of tree ids and places, as `uavpipe plan` writes. Close-ups are of these trees, in one "
        "folder for each id, and harvest.csv has the same ids.",
    )

    fps: float = Field(default=30, ge=1, le=120, description="Frames a second of a video.")
    speed_m_s: float = Field(default=1, ge=0.1, le=15, description="Speed of the drone in a video.")
    turn_s: float = Field(default=3, ge=0.5, le=30, description="Seconds between the two legs of film-back.")
    tail_first: bool = Field(default=False, description="In film-back, fly back without turning round.")
    codec: Literal["h264", "h265"] = Field(default="h264", description="How a video is compressed.")
    srt_angles: bool = Field(default=False, description="Give the gimbal's angles in a video's .SRT.")
    srt_decimals: int = Field(default=6, ge=4, le=9, description="Decimals of a degree in the .SRT. 4 is about 11 m.")

    riser_m: float = Field(default=0, ge=0, le=2, description="Put the rows on curved terraces, each this much higher.")
    in_row_m: float | None = Field(
        default=None, ge=1.2, le=6, description="Distance between the trees of a row, if not the spacing."
    )
    gaps: float = Field(default=0, ge=0, le=0.9, description="Share of the places in the rows that have no tree.")
    young: float = Field(default=0, ge=0, le=1, description="Share of the trees that are young, and half as wide.")
    wind_m: float = Field(default=0, ge=0, le=0.3, description="How far the tips of branches sway, as an RMS.")
    size_ratio: float = Field(default=1, ge=1, le=4, description="A tree's large fruit over its small, by diameter.")
    fallen_fruit: int = Field(default=0, ge=0, le=500, description="Fruit on the ground under each tree.")
    detections: bool = Field(default=False, description="Also write detections/, as an imperfect detector would.")
    false_leaves: int = Field(
        default=0, ge=0, le=500, description="Leaves on each tree that are always taken for fruit. Writes detections/."
    )

    batteries: int = Field(default=1, ge=1, le=50, description="Parts of the flight, each with its own GPS error.")
    gps_offset_m: float | None = Field(
        default=None, ge=0, le=100, description="How far off the tags are on the map. Drawn at random if unset."
    )
    gps_offset_deg: float | None = Field(
        default=None, ge=0, le=360, description="The bearing of that offset. Drawn at random if unset."
    )
    omit_gps: bool = Field(default=False, description="Leave the position and the altitude out of the tags.")
    omit_attitude: bool = Field(default=False, description="Leave the gimbal's and aircraft's angles out of the tags.")
    rough_lens: bool = Field(default=False, description="Tag a focal length about 3% too long, and no distortion.")

    @model_validator(mode="before")
    @classmethod
    def _with_film_defaults(cls, given: Any) -> Any:
        return FILM_DEFAULTS | given if isinstance(given, dict) and given.get("pattern") in FILMS else given

    @property
    def filmed(self) -> bool:
        return self.pattern in FILMS

    @property
    def size_px(self) -> tuple[int, int]:
        if self.filmed:
            return self.width_px // 2 * 2, self.width_px * 9 // 32 * 2
        return self.width_px, self.width_px * 3 // 4

    @property
    def focal_px(self) -> float:
        """A video is cut from the 4:3 sensor, whose diagonal the focal length still refers to."""
        return self.focal_mm / FULL_FRAME_DIAGONAL_MM * math.hypot(self.width_px, self.width_px * 3 // 4)

    @property
    def plot_length_m(self) -> float:
        """Along the row. A plot's width is `spacing_m`."""
        return self.in_row_m or self.spacing_m
