"""Models compiled for this processor, kept in the user's cache folder."""

import hashlib
import io
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import openvino as ov
from filelock import FileLock

from uavpipe.detect.int8 import GRAPH_VERSION, INT8, read_int8
from uavpipe.detect.runtime import runs_int8
from uavpipe.detect.yolo.graph import read_graph, taking_bytes
from uavpipe.detect.yolo.model import YoloModel
from uavpipe.errors import InputError
from uavpipe.installation import releases
from uavpipe.storage import model_cache, read_checked, write_checked
from uavpipe.tether import tethered
from uavpipe.weights import Model

KEPT_KERNELS = 400  # a stream: those of about twenty shapes of tile, at 8 MB a shape. OpenVINO would keep 5,000


def compile_graph(graph: ov.Model, threads: int, exact: bool = False) -> ov.CompiledModel:
    """`exact` is for a graph that works out corners itself, which bfloat16 would put pixels off."""
    return ov.Core().compile_model(graph, "CPU", _options(threads, exact or graph.friendly_name == INT8))


def compile_model(model: Model, threads: int) -> ov.CompiledModel:
    """In int8 if the model's file has that graph, and else in floats."""
    core, exact = ov.Core(), isinstance(model, YoloModel)
    # The machines of a cluster may share a home folder.
    processor = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = repr((model.digest, GRAPH_VERSION, releases(), processor, os.environ.get("ONEDNN_MAX_CPU_ISA")))
    name = hashlib.sha256(key.encode()).hexdigest()[:32]
    with model_cache() as folder, FileLock(folder / f"{name}.lock"):
        # A byte that says whether it is int8, then the export. OpenVINO would load a damaged one, and find no fruit.
        if not (stored := read_checked(path := folder / f"{name}.compiled")):
            compiled = compile_graph(graph := _graph(model), threads, exact)
            write_checked(path, bytes([graph.friendly_name == INT8]) + compiled.export_model().getvalue())
            return compiled
    return core.import_model(io.BytesIO(stored[1:]), "CPU", _options(threads, exact or bool(stored[0])))


def _options(threads: int, float32: bool) -> dict[str, Any]:
    """One single-threaded stream a core, which is the fastest use of them and gives the same sums on any number."""
    streams = {"NUM_STREAMS": str(threads), "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    streams["CPU_RUNTIME_CACHE_CAPACITY"] = str(KEPT_KERNELS)
    # Between its int8 layers, bfloat16 would gain nothing, and make the sums differ from processor to processor.
    return streams | ({"INFERENCE_PRECISION_HINT": "f32"} if float32 else {})


def _graph(model: Model) -> ov.Model:
    if isinstance(model, YoloModel):
        return taking_bytes(_converted(model, "yolo.layers") if model.runs_in_torch else read_graph(model.path))
    int8 = read_int8(model) if runs_int8() else None
    return _converted(model, "conversion") if int8 is None else int8


def _converted(model: Model, module: str) -> ov.Model:
    """By a process of its own, since that needs torch."""
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "graph.xml")
        command = tethered(f"uavpipe.detect.{module}", model.source, str(graph))
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if not done.returncode:
            return ov.Core().read_model(graph.read_bytes(), graph.with_suffix(".bin").read_bytes())
    cause = (done.stderr.strip() or f"exit code {done.returncode}").splitlines()[-1]
    if refusal := cause.partition("uavpipe.errors.InputError: ")[2]:
        raise InputError(refusal)
    raise InputError(f"{model.source}: could not be prepared for this CPU ({cause})")
