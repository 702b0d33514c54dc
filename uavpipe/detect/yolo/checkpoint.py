"""Reading a .pt file as plain data, without torch.

The file is a pickle, which may name any function and have it called. Here no name is looked up: each becomes a
`Record` of what was asked for. Ultralytics' restricted loader is not as strict. It lets a file call the constructor of
any layer, of which one downloads weights, and lets it keep classes to be called when the network runs.
"""

import io
import pickle
import pickletools
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

from uavpipe.archives import check_members, read_member
from uavpipe.errors import InputError

MAX_UNPACKED_MB, MAX_PICKLE_MB = 4096, 16  # the largest YOLO has 600 with its optimiser, and a pickle of under 1
AS_ONNX = "export it where it was trained, with `yolo export model=FILE format=onnx dynamic=True`, and give that file"
# What checkpoints mention. Other names would be as harmless here, but their owner should hear of them.
USUAL = ("torch.", "torchvision.", "ultralytics.", "numpy.", "pathlib.", "argparse.", "collections.", "_codecs.encode")
USUAL_BUILTINS = ("set", "frozenset", "range", "slice", "bytes", "getattr", "_load_type")  # the last is dill's


class Record:
    """An object that the file asked for, and did not get."""

    kind: str  # its class or function, with the module
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> NoReturn:
        raise pickle.UnpicklingError("it asks to run a method, which is no part of ultralytics")

    @property
    def name(self) -> str:
        return self.kind.rpartition(".")[2]

    @property
    def children(self) -> dict[str, Any]:
        """Of a torch module."""
        return dict(self.state["_modules"])


class _Reader(pickle.Unpickler):
    path: Path

    def find_class(self, module: str, name: str) -> Any:
        kind = f"{module}.{name}"
        if kind == "collections.OrderedDict":
            return OrderedDict
        if module.startswith("models."):
            raise InputError(
                f"{self.path}: from the original yolov5 repository or a fork, whose code it needs; "
                "run `python export.py --weights FILE --include onnx` there, and give the .onnx file"
            )
        if not kind.startswith(USUAL) and not (
            module in ("__builtin__", "builtins", "dill._dill") and name in USUAL_BUILTINS
        ):
            raise InputError(
                f"{self.path}: it asks to run {kind!r:.80}, which is no part of ultralytics. Nothing was run; "
                f"if you trust the file, {AS_ONNX}"
            )
        return type("Record", (Record,), {"kind": kind})

    def persistent_load(self, storage: Any) -> Any:
        return storage


@dataclass(frozen=True)
class Checkpoint:
    archive: zipfile.ZipFile
    folder: str  # within it
    network: Record
    training: dict[str, Any]  # the options that it was trained with

    @property
    def layers(self) -> list[Record]:
        """The head is the last."""
        return list(self.network.children["model"].children.values())

    def values(self, key: str) -> bytes:
        return read_member(self.archive, f"{self.folder}/data/{key}")


@contextmanager
def reading_checkpoint(path: Path) -> Iterator[Checkpoint]:
    """Whatever goes wrong in the block is taken for a fault of the file, since that may hold anything anywhere."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield _checkpoint(archive, path)
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(
            f"{path}: not a checkpoint of ultralytics, or a damaged one ({cause:.120}); "
            f"copy it again, or if you trust it, {AS_ONNX}"
        ) from None


def _checkpoint(archive: zipfile.ZipFile, path: Path) -> Checkpoint:
    folder = archive.namelist()[0].partition("/")[0]
    if f"{folder}/constants.pkl" in archive.namelist():
        raise InputError(f"{path}: a TorchScript program, which is not run; give the .pt file that it was made from")
    check_members(path, archive.infolist(), MAX_UNPACKED_MB, AS_ONNX)
    check_members(path, [archive.getinfo(f"{folder}/data.pkl")], MAX_PICKLE_MB, AS_ONNX)
    data = read_member(archive, f"{folder}/data.pkl")
    # The reader would fill memory up to the highest slot that is named.
    if any(code.name.endswith("PUT") and int(slot or 0) > len(data) for code, slot, _ in pickletools.genops(data)):
        raise pickle.UnpicklingError("it names more objects than it holds")
    reader = _Reader(io.BytesIO(data))
    reader.path = path
    content = reader.load()
    content = content if isinstance(content, dict) else {"model": content}
    network = content.get("ema") or content.get("model")
    if not isinstance(network, Record):
        raise InputError(f"{path}: it holds weights but no network; give the best.pt that ultralytics wrote")
    return Checkpoint(archive, folder, network, dict(content.get("train_args") or {}))
