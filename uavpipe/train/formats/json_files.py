"""COCO, LabelMe and Label Studio. Malformed content raises LookupError, TypeError, AttributeError or ValueError."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from uavpipe.train.formats.sheets import Corners, Sheet, around, size_of, turned, turned_box

LABELME_AREAS = ("rectangle", "polygon", "mask", "rotation", "oriented_rectangle", "quadrilateral")
PICTURE_ENDINGS = (".jpg", ".jpeg", ".png", ".tif", ".tiff")


def json_sheets(content: Any, path: Path) -> list[Sheet]:
    """No sheets for JSON of another kind."""
    if isinstance(content, list):
        tasks = (_label_studio(task, path) for task in content if isinstance(task, dict))
        return [sheet for sheet in tasks if sheet]
    if isinstance(content, dict) and "shapes" in content:
        return [_labelme(content, path)]
    if isinstance(content, dict) and "images" in content and "annotations" in content:
        return _coco(content, path)
    return []


def _coco(content: dict[str, Any], path: Path) -> list[Sheet]:
    names = {str(category["id"]): str(category["name"]) for category in content.get("categories") or []}
    declared, info = tuple(names.values()), content.get("info")
    # Label Studio draws on the upright picture, but writes the size of the stored one.
    sized = not (isinstance(info, dict) and info.get("contributor") == "Label Studio")
    sheets: dict[str, Sheet] = {}
    for image in content["images"]:
        size = size_of(image.get("width"), image.get("height")) if sized else None
        sheet = Sheet(path, "coco", str(image["file_name"]), size, len(content["images"]) == 1, declared)
        if sheets.setdefault(str(image["id"]), sheet).photo != sheet.photo:
            raise ValueError(f"two images have the id {image['id']}")
    for item in content["annotations"]:
        for key, known in (("image_id", sheets), ("category_id", names)):
            if str(item[key]) not in known:
                raise ValueError(f"annotation {item.get('id')} has the unknown {key} {item[key]}")
        by_model = "score" in item or (item.get("attributes") or {}).get("source") == "auto"
        sheets[str(item["image_id"])].add(names[str(item["category_id"])], _coco_corners(item), by_model=by_model)
    return list(sheets.values())


def _coco_corners(item: dict[str, Any]) -> Corners | None:
    # CVAT, which writes attributes, calls every mask a crowd.
    if item.get("iscrowd") in (1, "1") and "attributes" not in item:
        return None
    if item.get("bbox"):
        x, y, width, height = map(float, item["bbox"])
        return turned_box((x, y, x + width, y + height), float((item.get("attributes") or {}).get("rotation") or 0))
    outlines = item.get("segmentation")
    return around([value for part in outlines for value in part]) if outlines and isinstance(outlines, list) else None


def _labelme(content: dict[str, Any], path: Path) -> Sheet:
    size = size_of(content.get("imageWidth"), content.get("imageHeight"))
    sheet = Sheet(path, "labelme", str(content.get("imagePath") or ""), size, own_file=True)
    pieces: dict[tuple[str, int], list[Any]] = defaultdict(list)  # of one fruit that a twig cuts in two
    for shape in content["shapes"]:
        kind, points, corners = shape.get("shape_type") or "polygon", shape["points"], None
        if kind == "polygon" and shape.get("group_id") is not None:
            pieces[shape["label"], shape["group_id"]] += points
            continue
        if kind == "circle":
            (x, y), rim = points
            radius = math.dist((x, y), rim)
            corners = turned(x, y, radius, radius, 0)
        elif kind in LABELME_AREAS:
            corners = around(points)
        sheet.add(shape["label"], corners, by_model=shape.get("score") is not None)
    for (name, _), points in pieces.items():
        sheet.add(name, around(points))
    return sheet


def _label_studio(task: dict[str, Any], path: Path) -> Sheet | None:
    """From its JSON or JSON-MIN. A task that nobody submitted has no sheet: predictions are not labels."""
    if isinstance(data := task.get("data"), dict):
        submitted = [one for one in task.get("annotations") or [] if not one.get("was_cancelled")]
        if not submitted:
            return None
        latest = max(submitted, key=lambda one: (bool(one.get("ground_truth")), one.get("updated_at") or ""))
        regions = [result | result["value"] for result in latest["result"] if "value" in result]
    elif "annotation_id" in task:
        data = task
        regions = [one for value in task.values() if isinstance(value, list) for one in value if isinstance(one, dict)]
    else:
        return None
    addresses = (unquote(value).rpartition("?d=")[2].partition("?")[0] for value in map(str, data.values()))
    photo = next((address for address in addresses if address.lower().endswith(PICTURE_ENDINGS)), None)
    if photo is None:
        return None
    sheet = Sheet(path, "label-studio", photo)
    for region in regions:
        if names := next((value for key, value in region.items() if key.endswith("labels")), None):
            sheet.size = size_of(region["original_width"], region["original_height"])
            if sheet.size is None:
                raise ValueError(f"a box of {photo} is a share of a picture that has no size")
            corners = _region_corners(region, sheet.size[0] / 100, sheet.size[1] / 100)
            sheet.add(names[0], corners, by_model=region.get("origin") == "prediction")
    return sheet


def _region_corners(region: dict[str, Any], unit_x: float, unit_y: float) -> Corners | None:
    if "points" in region:
        return around([(x * unit_x, y * unit_y) for x, y in region["points"]])
    if "radiusX" not in region and "height" not in region:
        return None
    x, y, angle_deg = region["x"] * unit_x, region["y"] * unit_y, region.get("rotation") or 0
    if "radiusX" in region:
        return turned(x, y, region["radiusX"] * unit_x, region["radiusY"] * unit_y, angle_deg, ellipse=True)
    half = complex(region["width"] * unit_x, region["height"] * unit_y) / 2
    centre = complex(x, y) + half * 1j ** (angle_deg / 90)  # a rectangle turns about its first corner
    return turned(centre.real, centre.imag, half.real, half.imag, angle_deg)
