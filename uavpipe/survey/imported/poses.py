"""A flight's photos with imported poses in place of their tags."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from uavpipe.errors import InputError
from uavpipe.flight.camera import Camera
from uavpipe.flight.earth import to_geographic
from uavpipe.flight.photo import Photo
from uavpipe.flight.relocation import relocate
from uavpipe.survey.frame import Frame, Placement, place
from uavpipe.survey.imported.geo import read_geo
from uavpipe.survey.imported.names import match_names
from uavpipe.survey.imported.placing import Placed, place_block
from uavpipe.survey.imported.solution import Block
from uavpipe.survey.imported.sources import find_files, read_blocks

NOTABLE_LENS_ERROR_PX = 1.0


@dataclass(frozen=True, eq=False)
class Imported:
    photos: list[Photo]  # all of them, in their order
    names: set[str]  # of those that the file gave a pose
    notes: list[str]  # one line each
    block: Placed | None = field(default=None, repr=False)

    def cameras(self, frame: Frame) -> dict[str, Camera]:
        """Solved cameras that agree with each other, by photo name. Empty for a geo.txt, which is only better tags.

        Parts that were solved apart agree only as well as their GPS. These are the largest's; the rest are better tags.
        """
        return self.block.cameras(frame) if self.block else {}


def import_poses(path: Path, photos: Sequence[Photo]) -> Imported:
    """Raises InputError if the file cannot be read, is another flight's, or places no photo."""
    photos, tags, placed = list(photos), place(photos), list[Placed]()
    try:
        files = find_files(path)
        blocks = read_blocks(path, files)
        if blocks is None:
            better, notes = read_geo(files[0], photos)
        else:
            placed, notes = _place_blocks(path, blocks, photos, tags)
            better = {photo.name: photo for block in placed for photo in block.photos}
    except OSError as error:
        raise InputError(f"{error.filename or path}: cannot be read ({error.strerror}); check the path") from error
    if lacking := [photo.name for photo in photos if photo.name not in better]:
        notes.insert(0, f"No pose was imported for {len(lacking):,} of {len(photos):,} photos, such as {lacking[0]}.")
    batteries = {name: battery for name, battery in tags.batteries.items() if name in tags.positions_m}
    return Imported(relocate(photos, better, batteries), set(better), notes, placed[0] if placed else None)


def _place_blocks(
    path: Path, blocks: list[Block], photos: list[Photo], tags: Placement
) -> tuple[list[Placed], list[str]]:
    matched, numbers = match_names(path, [entry for block in blocks for entry in _entries(block)], photos), count()
    placed, failures = [], []
    for block in blocks:
        numbered = zip(block.cameras, numbers, strict=False)
        pairs = [(solved, matched[number]) for solved, number in numbered if number in matched]
        if not pairs:
            continue
        result = place_block(path, pairs, block.georeferences, tags)
        if isinstance(result, Placed):
            placed.append(result)
        else:
            failures.append((len(pairs), result))
    if not placed:
        raise InputError(f"{path}: {max(failures)[1]}; give this flight's georeferenced poses, or run without --poses")
    placed.sort(key=lambda block: -len(block.photos))
    notes = [f"A part of the imported poses was not used: {max(failures)[1]}."] if failures else []
    if len(placed) > 1:
        notes.append(
            f"The imported poses are in {len(placed):,} separate parts: the largest, of {len(placed[0].photos):,} "
            "photos, is kept as it is, and the others are refined."
        )
    if (error_px := max(block.lens_error_px for block in placed)) > NOTABLE_LENS_ERROR_PX:
        notes.append(f"An imported lens has terms that are not supported, and is followed to within {error_px:.1f} px.")
    return placed, notes


def _entries(block: Block) -> list[tuple[str, tuple[float, float] | None]]:
    """Each camera's name, and where it is if the file says."""
    if not block.georeferences:
        return [(solved.name, solved.lon_lat) for solved in block.cameras]
    places = to_geographic(block.georeferences[0].to_ecef(block.positions)).tolist()
    return [(s.name, s.lon_lat or (lon, lat)) for s, (lon, lat, _) in zip(block.cameras, places, strict=True)]
