"""The layers and columns of a result, and the fitting of tables to them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from uavpipe.survey.edits import CLASS_COUNT_PREFIX

# Rises when a layer or column is removed or changes its meaning. New ones do not raise it.
FORMAT_VERSION = 1

TEXT, INTEGER, REAL = "string", "Int64", "float64"
KEY_COLUMN, GEOMETRY_COLUMN = "fid", "geom"


class Field(NamedTuple):
    """A column: its pandas type, and the description that QGIS shows as its comment."""

    dtype: str
    description: str


@dataclass(frozen=True)
class Layer:
    """A layer: its OGR geometry type (None for a plain table), what a row is, and its columns in order."""

    geometry_type: str | None
    description: str
    fields: dict[str, Field]


_PHOTO = Field(TEXT, "Path of the photo, relative to the flight folder")
_FLIGHT = Field(TEXT, "In a farm, the flight that the photo is of")
_CLASS = Field(TEXT, "The detector's class")
_SCORE = Field(REAL, "The detector's confidence, 0 to 1")
_ZONE = Field(TEXT, "low, middle or high: the crop on this ground, against the rest of the result")


def _estimates(of: str) -> dict[str, Field]:
    fields = {}
    for name, dtype, what in (
        ("fruit_total", INTEGER, "All the fruit"),
        ("yield_kg", REAL, "Kilograms of fresh fruit"),
    ):
        fields[name] = Field(dtype, f"{what} {of}, seen or hidden. NULL until calibrated")
        fields[f"{name}_low"] = Field(dtype, f"Lower end of the 90% interval of {name}")
        fields[f"{name}_high"] = Field(dtype, f"Upper end of the 90% interval of {name}")
    return fields


def _visible(what: str) -> dict[str, Field]:
    return {
        "fruit_visible": Field(INTEGER, f"{what}. Not a yield. NULL where no tree is estimated"),
        "fruit_visible_low": Field(INTEGER, "Lower end of the 90% interval of fruit_visible"),
        "fruit_visible_high": Field(INTEGER, "Upper end of the 90% interval of fruit_visible"),
    }


SCHEMA = {
    "trees": Layer(
        "MultiPolygon",
        "One crown for each tree",
        {
            "tree_id": Field(TEXT, "The tree's id, from the tree map if one was given"),
            "block": Field(TEXT, "The block that the tree stands in"),
            "fruit_count": Field(INTEGER, "Distinct fruit seen: the tree's rows in fruit. NULL if not counted"),
            "method": Field(TEXT, "How the tree was counted, or estimated if a farm predicts it from others"),
            "photos": Field(INTEGER, "Number of photos that show the tree"),
            "coverage": Field(REAL, "Share of the crown that the photos show, 0 to 1"),
            "crown_area_m2": Field(REAL, "Area of the crown from above, in square metres"),
            "height_m": Field(REAL, "Height of the tree, in metres"),
            "mean_diameter_mm": Field(REAL, "Mean diameter of the tree's fruit, in millimetres"),
            "fallen_fruit": Field(INTEGER, "Fruit seen twice or more on the ground under it. Not in fruit_count"),
            "hedge": Field(TEXT, "For a length of a hedge or bed, the id of its row line"),
            "exclude": Field(INTEGER, "1 for a tree that is not the crop. Set it here, and give this file to --trees"),
            **_visible("fruit_count, or for an estimated tree the fruit that photos would show"),
            **_estimates("on the tree"),
            "estimate": Field(TEXT, "Basis of the totals: harvested, calibrated, partial, extrapolated or estimated"),
            "zone": _ZONE,
            "harvest_rank": Field(INTEGER, "1, 2, 3...: the trees to harvest for the best calibration, in order"),
            "flight": Field(TEXT, "In a farm, the flight that the count is from, or else the crown"),
            "date": Field(TEXT, "The day on which its flight began, as YYYY-MM-DD"),
            "setup": Field(TEXT, "Where a farm's counts were not made alike: the detector and the way of flying"),
        },
    ),
    "fruit": Layer(
        "Point Z",
        "One point for each counted fruit",
        {
            "fruit_id": Field(INTEGER, "The fruit's number in this result"),
            "tree_id": Field(TEXT, "The tree that the fruit hangs on. NULL in a video that is not on the map"),
            "class": _CLASS,
            "score": _SCORE,
            "views": Field(INTEGER, "Number of photos that the fruit was counted from"),
            "diameter_mm": Field(REAL, "Diameter, in millimetres. NULL for a fruit seen in one photo"),
        },
    ),
    "photos": Layer(
        "Point Z",
        "One row for each photo, at the camera; no geometry if its place is unknown",
        {
            "photo": _PHOTO,
            "status": Field(TEXT, "ok or skipped"),
            "reason": Field(TEXT, "Why the photo was skipped or left off the map"),
            "pose_source": Field(TEXT, "tags, refined, imported or none"),
            "yaw_deg": Field(REAL, "Gimbal yaw, in degrees clockwise from north"),
            "pitch_deg": Field(REAL, "Gimbal pitch, in degrees; -90 is straight down"),
            "roll_deg": Field(REAL, "Gimbal roll, in degrees"),
            "focal_px": Field(REAL, "Focal length, in pixels"),
            "detections": Field(INTEGER, "Number of boxes in the photo. NULL if it was not searched"),
            "heading_deg": Field(REAL, "Bearing of the view or, straight down, of the picture's top, in degrees"),
            "centre_x_px": Field(REAL, "Principal point, in pixels from the left edge"),
            "centre_y_px": Field(REAL, "Principal point, in pixels from the top edge"),
            **{name: Field(REAL, "Lens distortion, as OpenCV defines it") for name in ("k1", "k2", "p1", "p2", "k3")},
            "digest": Field(TEXT, "Stands for the photo's bytes: the same in every result that has this photo"),
            "rtk": Field(INTEGER, "1 if the photo's position is from a fixed RTK solution"),
            "flight": _FLIGHT,
        },
    ),
    "footprints": Layer(
        "MultiPolygon", "The ground that each mapped photo shows", {"photo": _PHOTO, "flight": _FLIGHT}
    ),
    "detections": Layer(
        None,
        "One row for each box in each photo",
        {
            "photo": _PHOTO,
            "x1": Field(REAL, "Left edge, in pixels"),
            "y1": Field(REAL, "Top edge, in pixels"),
            "x2": Field(REAL, "Right edge, in pixels"),
            "y2": Field(REAL, "Bottom edge, in pixels"),
            "class": _CLASS,
            "score": _SCORE,
            "fruit_id": Field(INTEGER, "The fruit that the box was counted as. NULL if none"),
            "verdict": Field(TEXT, "counted, or why the box was not"),
            "flight": _FLIGHT,
        },
    ),
    "blocks": Layer(
        "MultiPolygon",
        "One outline for each block of trees",
        {
            "block": Field(TEXT, "The block's name"),
            "trees": Field(INTEGER, "Number of trees in the block"),
            "fruit_count": Field(INTEGER, "Sum of the trees' fruit_count"),
            "trees_counted": Field(INTEGER, "Number of its trees that have a count"),
            "trees_estimated": Field(INTEGER, "Number of its trees that have none, and are predicted from others"),
            "trees_calibrated": Field(INTEGER, "Number of its trees that fruit_total and yield_kg take in"),
            "area_ha": Field(REAL, "Area of the block, in hectares"),
            "surveyed_ha": Field(REAL, "The part of it that the trees in the sums stand on, in hectares"),
            **_visible("Sum of the trees' fruit_visible"),
            **_estimates("in the block"),
            **{
                f"yield_{unit}{end}": Field(REAL, f"yield_kg{end} over surveyed_ha, in {words}")
                for unit, words in (("t_per_ha", "tonnes a hectare"), ("kg_per_mu", "kilograms a mu (1/15 ha)"))
                for end in ("", "_low", "_high")
            },
        },
    ),
    "zones": Layer(
        "MultiPolygon",
        "The ground with a low, middle and high crop",
        {
            "zone": _ZONE,
            "trees": Field(INTEGER, "Number of counted trees in the zone"),
            "trees_estimated": Field(INTEGER, "Number of estimated trees in the zone"),
            "area_ha": Field(REAL, "Area of the zone, in hectares"),
            "fruit_per_m2": Field(REAL, "Fruit seen, or that would be on estimated trees, for each square metre of it"),
            "yield_t_per_ha": Field(REAL, "Tonnes of fresh fruit a hectare. NULL until calibrated"),
            "yield_kg_per_mu": Field(REAL, "Kilograms of fresh fruit a mu (1/15 ha). NULL until calibrated"),
        },
    ),
}


def types_of(layer: str, columns: Iterable[str]) -> dict[str, str | None]:
    """Return the types of the layer's columns in order, then of the others: None where the schema does not say."""
    own = {name: field.dtype for name, field in SCHEMA[layer].fields.items()}
    return {
        **own,
        **{name: INTEGER if name.startswith(CLASS_COUNT_PREFIX) else None for name in columns if name not in own},
    }


def attributes(layer: str, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the layer's columns, typed and in order, then the frame's other columns. Geometry is left out."""
    given = pd.DataFrame(frame.select_dtypes(exclude="geometry")).reset_index(drop=True)
    types = types_of(layer, given.columns)
    table = given.reindex(columns=list(types))
    # Columns of Python objects have no type of their own, and pandas' NA among them does not cast to float.
    loose = table.columns[table.dtypes == "object"]
    table[loose] = table[loose].where(table[loose].notna(), None).convert_dtypes()
    return table.astype({name: kind for name, kind in types.items() if kind})


def distinct_names(columns: Iterable[str]) -> list[str]:
    """Return the names with `_2`, `_3`... added to those that SQLite, which ignores case, would find taken."""
    columns = list(columns)
    wanted = {column.lower() for column in columns}
    taken = {KEY_COLUMN, GEOMETRY_COLUMN}
    names = []
    for column in columns:
        name, number = column, 1
        while name.lower() in taken or (number > 1 and name.lower() in wanted):
            number += 1
            name = f"{column}_{number}"
        taken.add(name.lower())
        names.append(name)
    return names


def describe(layer: str, column: str) -> str | None:
    """Return what a column of the layer holds, or None for one that the schema does not know."""
    if column in SCHEMA[layer].fields:
        return SCHEMA[layer].fields[column].description
    if column.startswith(CLASS_COUNT_PREFIX):
        return f"Fruit of the class {column.removeprefix(CLASS_COUNT_PREFIX)}"
    return None
