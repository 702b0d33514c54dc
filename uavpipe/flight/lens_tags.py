"""The lens of a picture as stored, from the best tags that it has."""

import math
from dataclasses import replace

from uavpipe.flight import vendors
from uavpipe.flight.camera import Lens
from uavpipe.flight.tags import Tags

Size = tuple[float, float]

FILM_DIAGONAL_MM = math.hypot(36, 24)
MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # by EXIF's FocalPlaneResolutionUnit
PIXELS = (1.0, 1e6)
FOCAL_MM = (0.5, 2000.0)
SENSOR_WIDTHS_MM = (3.0, 60.0)  # from a quarter-inch sensor to medium format
FOCAL_PER_WIDTH = (0.2, 200.0)  # from a view of 136 degrees to the longest zoom
MAX_DISTORTION = 10.0  # real coefficients are under 1
MAX_CENTRE_SHIFT = 0.1  # of a side; real lenses are within 0.02
SHAPE_TOLERANCE = 0.02  # allows for rounding when a photo is resized
WIDEST_SENSOR = 1.6  # a photo wider than this is a crop of the sensor
MAX_CROP_FACTOR = 8.0  # a 1/3.2-inch sensor has 7.6, so a 35 mm equivalent beyond this includes digital zoom
# The ratios by which another source may differ from the 35 mm equivalent. A calibration beyond its ratio belongs to
# another of the aircraft's cameras, and a focal plane resolution beyond its ratio predates a resize.
CALIBRATION_AGREES, FOCAL_PLANE_AGREES = 1.5, 1.15


def read_lens(tags: Tags, width: int, height: int) -> Lens | None:
    """None if the tags give no believable focal length, or the picture was cropped at an unknown place."""
    if height > width:  # sensors are described lying down, and no tag says which way a calibration was turned
        lying = read_lens(tags, height, width)
        if lying is None:
            return None
        k1, k2, _, _, k3 = lying.distortion
        return Lens(width, height, lying.focal_px, (width / 2, height / 2), (k1, k2, 0.0, 0.0, k3))
    scale = _scale_from(_design_size(tags) or _exif_size(tags) or (width, height), width, height)
    if scale is None:
        return None
    plain = Lens(width, height, 1.0, (width / 2, height / 2))
    zoom = tags.number("DigitalZoomRatio", within=(1, 200)) or 1.0
    nominal_px = _equivalent_focal_px(tags, width, height, zoom)
    px_per_mm = _px_per_mm(tags, width, height) * zoom
    design_px = (tags.number(*vendors.DESIGN_FOCAL, within=PIXELS) or 0) * scale * zoom
    for lens, ratio in (
        (_dewarp_lens(tags, plain, scale * zoom), CALIBRATION_AGREES),
        (replace(plain, focal_px=design_px), CALIBRATION_AGREES),
        (_perspective_lens(tags, plain, px_per_mm, zoom), FOCAL_PLANE_AGREES),
        (replace(plain, focal_px=(tags.number("FocalLength", within=FOCAL_MM) or 0) * px_per_mm), FOCAL_PLANE_AGREES),
        (replace(plain, focal_px=nominal_px), CALIBRATION_AGREES),
    ):
        if lens and _is_believable(lens) and (not nominal_px or 1 / ratio < lens.focal_px / nominal_px < ratio):
            return lens
    return None


def _is_believable(lens: Lens) -> bool:
    shift = max(abs(lens.centre_xy[0] / lens.width - 0.5), abs(lens.centre_xy[1] / lens.height - 0.5))
    return (
        FOCAL_PER_WIDTH[0] <= lens.focal_px / lens.width <= FOCAL_PER_WIDTH[1]
        and shift <= MAX_CENTRE_SHIFT
        and max(map(abs, lens.distortion)) <= MAX_DISTORTION
    )


def _exif_size(tags: Tags) -> Size | None:
    width, height = (tags.number(name, within=PIXELS) for name in ("ExifImageWidth", "ExifImageHeight"))
    return (max(width, height), min(width, height)) if width and height else None


def _design_size(tags: Tags) -> Size | None:
    """The size that the maker's calibration is for. Unlike the EXIF size, editors leave it alone."""
    x, y = (tags.number(*names, within=PIXELS) for names in (vendors.DESIGN_CENTRE_X, vendors.DESIGN_CENTRE_Y))
    if not x or not y:
        return None
    design, exif = (2 * max(x, y), 2 * min(x, y)), _exif_size(tags)
    if exif and all(math.isclose(a, b, rel_tol=0.05) for a, b in zip(design, exif, strict=True)):
        return exif  # a measured centre is only near the middle
    return design


def _scale_from(original: Size, width: int, height: int) -> float | None:
    """Pixels of the picture per original pixel, if it is the original or a camera's centred crop, perhaps resized."""
    across, down = width / original[0], height / original[1]
    if math.isclose(across, down, rel_tol=SHAPE_TOLERANCE):
        return across
    if any(math.isclose(width / height, shape, rel_tol=SHAPE_TOLERANCE) for shape in (4 / 3, 3 / 2, 16 / 9)):
        return max(across, down)
    return None


def _equivalent_focal_px(tags: Tags, width: int, height: int, zoom: float) -> float:
    """From the 35 mm equivalent, which compares the diagonal of the whole sensor. Zero if there is none."""
    equivalent_mm = tags.number("FocalLengthIn35mmFilm", "exif:FocalLengthIn35mmFilm", within=(8, 5000))
    if equivalent_mm is None:
        return 0.0
    original = _exif_size(tags) or (width, height)
    shape = original[0] / original[1]
    if tags.model in vendors.SENSORS_3_BY_2:
        shape = 3 / 2
    elif shape > WIDEST_SENSOR:
        shape = 4 / 3
    diagonal_px = max(width, height * shape) * math.hypot(1, 1 / shape)
    crop_factor = equivalent_mm / (tags.number("FocalLength", within=FOCAL_MM) or math.inf)
    return equivalent_mm / FILM_DIAGONAL_MM * diagonal_px * (1.0 if crop_factor > MAX_CROP_FACTOR else zoom)


def _px_per_mm(tags: Tags, width: int, height: int) -> float:
    """Pixels of the picture per millimetre of sensor. Zero if unknown."""
    if tags.model in vendors.SENSOR_WIDTH_MM:
        return width / vendors.SENSOR_WIDTH_MM[tags.model]
    resolution = tags.number("FocalPlaneXResolution", within=(1e-3, 1e6))
    unit_mm = MM_PER_UNIT.get(int(tags.number("FocalPlaneResolutionUnit", within=(1, 5)) or 2))
    original = _exif_size(tags) or (width, height)
    scale = _scale_from(original, width, height)
    if not (resolution and unit_mm and scale):
        return 0.0
    believable = SENSOR_WIDTHS_MM[0] <= original[0] / resolution * unit_mm <= SENSOR_WIDTHS_MM[1]
    return resolution / unit_mm * scale if believable else 0.0


def _dewarp_lens(tags: Tags, plain: Lens, scale: float) -> Lens | None:
    """DJI's `date;fx,fy,cx,cy,k1,k2,p1,p2,k3`, with the centre measured from the middle of the picture."""
    numbers = next(filter(None, map(tags.numbers, vendors.DEWARP_DATA)), [])
    if len(numbers) != 9:
        return None
    fx, fy, cx, cy, *distortion = numbers
    lens = replace(plain, focal_px=(fx + fy) / 2 * scale)
    if tags.number(*vendors.DEWARP_FLAG, within=(1, 1)):  # the camera has already corrected the picture
        return lens
    centre_xy = plain.centre_xy[0] + cx * scale, plain.centre_xy[1] + cy * scale
    return replace(lens, centre_xy=centre_xy, distortion=tuple(distortion))


def _perspective_lens(tags: Tags, plain: Lens, px_per_mm: float, zoom: float) -> Lens | None:
    """Pix4D's model: millimetres from the top left corner, and distortion as k1, k2, k3, p1, p2."""
    focal_mm = tags.number("Camera:PerspectiveFocalLength", within=FOCAL_MM)
    if focal_mm is None:
        return None
    lens = replace(plain, focal_px=focal_mm * px_per_mm)
    centre_mm, distortion = tags.numbers("Camera:PrincipalPoint"), tags.numbers("Camera:PerspectiveDistortion")
    if len(distortion) == 5:
        k1, k2, k3, p1, p2 = distortion
        lens = replace(lens, distortion=(k1, k2, p1, p2, k3))
    if len(centre_mm) == 2 and zoom == 1:
        shifted = replace(lens, centre_xy=(centre_mm[0] * px_per_mm, centre_mm[1] * px_per_mm))
        return shifted if _is_believable(shifted) else lens  # a 16:9 crop moves the corner
    return lens
