"""OpenDroneMap's geo.txt: a coordinate system, then `name x y [z] [yaw pitch roll] [horizontal vertical accuracy]`."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from uavpipe.errors import InputError
from uavpipe.flight.camera import Attitude, Floats
from uavpipe.flight.photo import QUARTER_TURNS, Photo
from uavpipe.flight.pose_tags import ALTITUDES_M, RTK_ACCURACY_M, looking_down
from uavpipe.survey.imported.agreement import MAX_TILT_DEG, check_place, tilt_deg
from uavpipe.survey.imported.names import SUFFIXES, match_names
from uavpipe.survey.imported.solution import check_count, check_size
from uavpipe.survey.table import Table

MAX_BYTES = 32 << 20
COLUMNS = ["name", "x", "y", "z", "yaw", "pitch", "roll", "accuracy"]
UTM = re.compile(r"WGS ?84 UTM (\d\d?) ?([NS])", re.IGNORECASE)
GIMBAL_PITCH_DEG = -20.0  # no flight is flown looking backwards and upside down, as OpenDroneMap would read less


def read_geo(path: Path, photos: list[Photo]) -> tuple[dict[str, Photo], list[str]]:
    """The photos that the file covers, with its values in place of their tags; and notes."""
    crs, table = _read(path)
    values = np.column_stack([table.numbers(column) for column in range(1, len(COLUMNS))])
    places = _places(crs, table, values[:, :3])
    rows = [row for row, (lon, lat, _) in enumerate(places) if np.isfinite(lon + lat)]
    if not rows:
        raise InputError(f"{path}: it gives no position; below the coordinate system, write lines of name, x, y and z")
    matched = match_names(path, [(table.rows[row][0], (places[row, 0], places[row, 1])) for row in rows], photos)
    rows, tagged = [rows[number] for number in matched], list(matched.values())
    attitudes, notes = _attitudes(path, values[rows, 3:6], tagged)
    better = [
        replace(
            photo,
            lon_lat=(lon, lat),
            altitude_m=photo.altitude_m if np.isnan(altitude_m) else altitude_m,
            attitude=attitude or photo.attitude,
            rtk=accuracy_m <= RTK_ACCURACY_M if accuracy_m > 0 else photo.rtk,
        )
        for photo, (lon, lat, altitude_m), attitude, accuracy_m in zip(
            tagged, places[rows].tolist(), attitudes, values[rows, 6].tolist(), strict=True
        )
    ]
    check_place(path, tagged, better)
    return {photo.name: photo for photo in better}, notes


def _read(path: Path) -> tuple[CRS, Table]:
    check_size(path, path.stat().st_size, MAX_BYTES)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path}: it is not UTF-8 text; save it as UTF-8") from None
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    (_, header), *lines = [(number, line) for number, line in lines if line[:1] not in ("", "#")] or [(1, "")]
    crs = _crs(path, header)
    check_count(path, len(lines))
    rows = {_cells(path, number, line): f"line {number}" for number, line in lines}  # a repeated line counts once
    return crs, Table(path, COLUMNS, list(map(list, rows)), list(rows.values()), " ")


def _crs(path: Path, header: str) -> CRS:
    header = " ".join(header.split()).strip("'\"")
    try:
        utm = UTM.fullmatch(header)
        if utm and 1 <= int(utm[1]) <= 60:
            return CRS.from_epsg((32600 if utm[2] in "Nn" else 32700) + int(utm[1]))
        if re.match(r"epsg:|.*\+proj", header, re.IGNORECASE) and (
            (crs := CRS(header)).is_geographic or crs.is_projected
        ):
            return crs
    except ProjError:
        pass
    raise InputError(
        f"{path}: its first line, {header[:40]!r}, is not a coordinate system; start a geo.txt with one such as "
        "EPSG:4326 or WGS84 UTM 50N, or give a COLMAP model, a reconstruction.json or Metashape's XML"
    )


def _cells(path: Path, number: int, line: str) -> tuple[str, ...]:
    """Tabs keep their empty cells. A name may hold spaces if a tab or its suffix shows where it ends."""
    if line.count("\t") >= 2:
        cells = [cell.strip() for cell in line.split("\t")]
    else:
        words = line.split()
        end = next((at for at, word in enumerate(words) if SUFFIXES.search(word.strip('"').lower())), 0) + 1
        cells = [" ".join(words[:end]), *words[end:]]
    if len(cells) < 3:
        raise InputError(f"{path}, line {number}: it has no x and y; write name, x, y and z with spaces between them")
    cells = cells[: 8 if len(cells) >= 9 else 7 if len(cells) >= 7 else 4]  # the rest is free text, to OpenDroneMap
    return tuple([cell.strip('"') for cell in cells] + [""] * (len(COLUMNS) - len(cells)))


def _places(crs: CRS, table: Table, xyz: Floats) -> Floats:
    """N by 3 longitude, latitude and altitude. NaN where there is none, or where the position is 0, 0."""
    x, y, z = xyz.T
    if len(crs.axis_info) == 3:
        z = z * crs.axis_info[2].unit_conversion_factor
    lon, lat = Transformer.from_crs(crs.to_2d(), 4326, always_xy=True).transform(x, y)
    known = np.isfinite(x + y) & ((x != 0) | (y != 0))
    for wrong, message in (
        (~((np.abs(lon) <= 180) & (np.abs(lat) <= 90)), "x and y are not on the Earth; put longitude or easting first"),
        ((z < ALTITUDES_M[0]) | (z > ALTITUDES_M[1]), "z is not an altitude; write it in metres, like 123.4"),
    ):
        if (wrong & known).any():
            raise table.error(int(np.argmax(wrong & known)), message)
    return np.where(known[:, None], np.column_stack([lon, lat, z]), np.nan)


def _attitudes(path: Path, angles_deg: Floats, photos: list[Photo]) -> tuple[list[Attitude | None], list[str]]:
    """OpenDroneMap's pitch is 0 straight down, but DJI's -90 is often copied in unchanged. Zeros mean unknown."""
    known = np.asarray(np.isfinite(angles_deg).all(axis=1) & angles_deg.any(axis=1))
    if not known.any():
        return [None] * len(photos), []
    angles = [Attitude(*row) if given else None for row, given in zip(angles_deg.tolist(), known, strict=True)]
    turns = [QUARTER_TURNS[photo.orientation] for photo in photos]
    documented = [a and looking_down(a).turned(turn) for a, turn in zip(angles, turns, strict=True)]
    gimbal = [a and a.turned(turn) for a, turn in zip(angles, turns, strict=True)]
    documented_deg, gimbal_deg = tilt_deg(photos, documented), tilt_deg(photos, gimbal)
    if documented_deg is None or gimbal_deg is None:
        is_gimbal = float(np.median(angles_deg[known, 1])) < GIMBAL_PITCH_DEG
    elif min(documented_deg, gimbal_deg) > MAX_TILT_DEG:
        return [None] * len(photos), [f"The angles in {path.name} were not used: they disagree with the gimbal's."]
    else:
        is_gimbal = gimbal_deg < documented_deg
    if is_gimbal:
        return gimbal, [f"The angles in {path.name} were read as DJI's, with pitch -90 straight down."]
    return documented, []
