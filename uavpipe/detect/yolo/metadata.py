"""What a model's file says of itself, and whether it is a kind of detector that can be used."""

import ast
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import onnx
from google.protobuf.message import DecodeError, Message
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator

from uavpipe.detect.yolo.checkpoint import AS_ONNX, reading_checkpoint
from uavpipe.detect.yolo.graph import EXPORT_AGAIN, read_graph
from uavpipe.errors import InputError
from uavpipe.markup import parse_xml
from uavpipe.settings.config import read_yaml
from uavpipe.weights import CARD_KEY

SIDECAR = "metadata.yaml"
BOXED_TASKS = ("detect", "segment", "pose")
BOXED_HEADS = ("Detect", "v10Detect", "Segment", "Segment26", "Pose", "Pose26")  # that a .pt file may have
OTHER_KINDS = {
    "classify": "a classifier, which gives no boxes",
    "obb": "a detector of rotated boxes, which overstate a fruit's size",
    "rtdetr": "an RT-DETR detector, whose outputs are not YOLO's",
}


class Metadata(BaseModel):
    """Ultralytics' keys. An ONNX file holds each value as Python would print it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    names: dict[int, str] = Field(min_length=1)
    task: str | None = None  # the original yolov5 states none
    imgsz: list[PositiveInt] = Field([640], min_length=1)
    stride: int = Field(32, ge=1, le=128)
    end2end: bool = False
    args: dict[str, Any] = {}
    card: str | None = Field(None, validation_alias=CARD_KEY)
    shape: tuple[int | None, ...] = (None, 3, None, None)  # of the input, with None for a free size

    @field_validator("names", "imgsz", "args", mode="before")
    @classmethod
    def _literal(cls, value: Any, field: Any) -> Any:
        try:
            value = ast.literal_eval(value) if isinstance(value, str) else value
        except (SyntaxError, TypeError, RecursionError, MemoryError):
            raise ValueError("not a literal") from None
        if field.field_name == "names" and isinstance(value, list | tuple):
            return dict(enumerate(value))
        return [value] if isinstance(value, int) else value


def read_metadata(path: Path) -> Metadata:
    """Of a .pt, .onnx or .xml file."""
    stated = {".pt": _of_checkpoint, ".onnx": _of_onnx, ".xml": _of_openvino}[path.suffix.lower()](path)
    if "names" not in stated:
        raise InputError(f"{path}: it has no metadata to say what its outputs and classes are; {EXPORT_AGAIN}")
    # Earlier releases of ultralytics state no head, but open the description with the network's name.
    name = str(stated.get("description")).lower().partition(" trained on")[0].replace("-", "")
    task = stated.get("task", "detect")
    words = f"{task} {stated.get('head', 'rtdetr' * ('rtdetr' in name))}".lower()
    kind = next((text for word, text in OTHER_KINDS.items() if word in words), None)
    if kind or task not in BOXED_TASKS:
        kind = kind or f"a {task} model"
        raise InputError(f"{path}: it is {kind}; give a YOLO model for detection, segmentation or pose")
    try:
        metadata = Metadata.model_validate(stated)
    except ValidationError as error:
        raise InputError(f"{path}: its `{error.errors()[0]['loc'][0]}` cannot be read; {EXPORT_AGAIN}") from None
    if len(metadata.shape) != 4 or metadata.shape[1] not in (3, None):
        shape = " by ".join(str(side or "any") for side in metadata.shape)
        raise InputError(
            f"{path}: its input is {shape}, not pictures by 3 colours by height by width; give an RGB model"
        )
    return metadata


def _of_checkpoint(path: Path) -> dict[str, Any]:
    with reading_checkpoint(path) as checkpoint:
        state, head = checkpoint.network.state, checkpoint.layers[-1]
        if head.name not in BOXED_HEADS:
            if not any(word in head.name.lower() for word in OTHER_KINDS):
                raise InputError(f"{path}: its head, {head.name!r:.60}, cannot be read from a .pt file; {AS_ONNX}")
            return {"names": {}, "head": head.name}
        return {
            "names": state["names"],
            "task": "detect",
            "imgsz": checkpoint.training.get("imgsz") or 640,
            "stride": max(32, 2 ** (len(head.state["f"]) + 2)),  # the coarsest, or a multiple of it
            "shape": (None, state.get("yaml", {}).get("channels", 3), None, None),
        }


def _of_onnx(path: Path) -> dict[str, Any]:
    try:
        content = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise InputError(f"{path}: not an ONNX file, or a damaged one; copy it again") from None
    if _names_a_file(content):
        raise InputError(f"{path}: its weights are in another file; save it as one file, or {EXPORT_AGAIN}")
    return {entry.key: entry.value for entry in content.metadata_props} | _input(path)


def _names_a_file(part: Any) -> bool:
    """A tensor may also stand in a node, a branch or a function."""
    if isinstance(part, onnx.TensorProto):
        return bool(part.external_data) or part.data_location == onnx.TensorProto.EXTERNAL
    groups = (
        [value] if isinstance(value, Message) else value for field, value in part.ListFields() if field.message_type
    )
    return any(_names_a_file(inner) for group in groups for inner in group)


def _of_openvino(path: Path) -> dict[str, Any]:
    # The original yolov5 names it after the graph.
    sidecar = own if (own := path.with_suffix(".yaml")).is_file() else path.with_name(SIDECAR)
    for needed in (path.with_suffix(".bin"), sidecar):
        if not needed.is_file():
            raise InputError(f"{path}: {needed.name} is not beside it; copy the export's whole folder")
    try:
        parse_xml(path, path.read_bytes())  # OpenVINO goes by content, and would take an unchecked ONNX file too
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: damaged, or not for OpenVINO ({error}); {EXPORT_AGAIN}") from None
    return read_yaml(sidecar) | _input(path)


def _input(path: Path) -> dict[str, Any]:
    inputs = read_graph(path).inputs
    if len(inputs) != 1 or not inputs[0].element_type.is_real() or inputs[0].partial_shape.rank.is_dynamic:
        raise InputError(f"{path}: its input is not one picture of floats; {EXPORT_AGAIN}")
    return {"shape": [side.get_length() if side.is_static else None for side in inputs[0].partial_shape]}
