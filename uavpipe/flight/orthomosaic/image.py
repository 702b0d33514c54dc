"""An orthomosaic, which stands in a flight as its one photo."""

from dataclasses import dataclass

from uavpipe.flight.photo import Photo

Corners = tuple[int, int, int, int]  # x1, y1, x2, y2 in the file's pixels
Block = tuple[int, int]  # the row and column of a tile or strip of the file

SQUARE_ENOUGH = 0.01  # pixels whose sides differ by a smaller share are not resampled for it


@dataclass(frozen=True, kw_only=True)
class Orthomosaic(Photo):
    """A checked file. No pixels are held. Width and height are the file's, and `lon_lat` is its middle."""

    crs_wkt: str
    transform: tuple[float, ...]  # the six terms from a pixel's corner to that CRS
    sides_m: tuple[float, float]  # of a pixel on the ground, along a row and down a column
    bands: tuple[int, int, int]  # red, green and blue, from 1
    bits: int  # that its values use, and so the stretch to 8
    block_px: tuple[int, int]  # width and height of the file's tiles or strips
    # How it marks the places without a picture. At most one of these is set.
    alpha: int | None = None
    has_mask: bool = False
    nodata: float | None = None
    damaged: frozenset[Block] = frozenset()  # as far as is known

    @property
    def pixel_m(self) -> float:
        return float((self.sides_m[0] * self.sides_m[1]) ** 0.5)

    @property
    def squaring(self) -> tuple[float, float]:
        """The resize factors along x and y that give square pixels of `pixel_m`."""
        x, y = (side_m / self.pixel_m for side_m in self.sides_m)
        return (1.0, 1.0) if abs(x / y - 1) < SQUARE_ENOUGH else (x, y)

    @property
    def is_striped(self) -> bool:
        return self.block_px[0] >= self.width

    @property
    def marks_gaps(self) -> bool:
        return self.alpha is not None or self.has_mask or self.nodata is not None

    @property
    def key(self) -> tuple[object, ...]:
        """Stands for its pixels in a key of the cache."""
        return self.digest, self.bits, hash(tuple(sorted(self.damaged)))  # the hash of integers has no salt

    def corners_of(self, block: Block) -> Corners:
        (row, column), (width, height) = block, self.block_px
        return column * width, row * height, min((column + 1) * width, self.width), min((row + 1) * height, self.height)

    def blocks_in(self, corners: Corners) -> list[Block]:
        (x1, y1, x2, y2), (width, height) = corners, self.block_px
        columns = range(x1 // width, -(-x2 // width))
        return [(row, column) for row in range(y1 // height, -(-y2 // height)) for column in columns]


@dataclass(frozen=True, kw_only=True)
class Piece(Photo):
    """A part of a mosaic that is looked at as a photo is."""

    mosaic: Orthomosaic
    corners: Corners

    @classmethod
    def of(cls, mosaic: Orthomosaic, corners: Corners) -> "Piece":
        x1, y1, x2, y2 = corners
        digest = f"{corners}{mosaic.key}"
        return cls(f"{mosaic.name} {corners}", mosaic.path, digest, x2 - x1, y2 - y1, mosaic=mosaic, corners=corners)
