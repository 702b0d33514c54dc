"""The int8 graph that a model file may hold beside its float tensors."""

import hashlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from numpy.typing import NDArray
from safetensors.numpy import load_file

from uavpipe.weights import Model

GRAPH_VERSION = 3  # raise it when a graph's inputs or outputs change
INT8 = "int8"  # the name of such a graph
STRUCTURE, VALUES, SEAL = "int8.xml", "int8.bin", "int8.sha256"


def with_int8(model: Model, graph: ov.Model) -> dict[str, NDArray[Any]]:
    """The model's tensors, and the graph as three more."""
    tensors = load_file(model.path)
    with tempfile.TemporaryDirectory() as folder:
        ov.serialize(graph, Path(folder, STRUCTURE), Path(folder, VALUES))
        tensors |= {name: np.fromfile(Path(folder, name), np.uint8) for name in (STRUCTURE, VALUES)}
    return tensors | {SEAL: _seal(tensors, model)}


def read_int8(model: Model) -> ov.Model | None:
    """None if the file has no graph, or if the graph or the tensors that it was made from have been changed since."""
    tensors = load_file(model.path)
    if SEAL not in tensors or not np.array_equal(tensors[SEAL], _seal(tensors, model)):
        return None
    return ov.Core().read_model(tensors[STRUCTURE].tobytes(), tensors[VALUES].tobytes())


def _seal(tensors: Mapping[str, NDArray[Any]], model: Model) -> NDArray[np.uint8]:
    digest = hashlib.sha256(bytes([GRAPH_VERSION, model.card.levels]))
    for name in sorted(tensors.keys() - {SEAL}):
        digest.update(tensors[name].tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
