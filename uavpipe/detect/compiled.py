"""Models compiled for this processor, kept in the user's cache folder."""

import hashlib
import io
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import openvino as ov
from filelock import FileLock
from platformdirs import user_cache_path

from uavpipe.detect.int8 import GRAPH_VERSION, INT8, read_int8
from uavpipe.errors import InputError
from uavpipe.storage import replacing
from uavpipe.weights import Model

INT8_MACHINES = ("x86_64", "amd64")  # where int8 has been checked
# A file is a byte that says whether it is int8, OpenVINO's export, and the SHA-256 of both. OpenVINO would load damaged
# tensors, and find no fruit.
SEAL_BYTES = 32


def compile_graph(graph: ov.Model, threads: int) -> ov.CompiledModel:
    return ov.Core().compile_model(graph, "CPU", _options(threads, graph.friendly_name == INT8))


def compile_model(model: Model, threads: int) -> ov.CompiledModel:
    """In int8 if the model's file has that graph, and else in floats."""
    core = ov.Core()
    # The machines of a cluster may share a home folder.
    processor = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = repr((model.digest, GRAPH_VERSION, ov.__version__, processor, os.environ.get("ONEDNN_MAX_CPU_ISA")))
    path = user_cache_path("uavpipe") / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.compiled"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            stored = path.read_bytes() if path.exists() else b""
            if hashlib.sha256(stored[:-SEAL_BYTES]).digest() != stored[-SEAL_BYTES:]:
                compiled = compile_graph(graph := _graph(model), threads)
                stored = bytes([graph.friendly_name == INT8]) + compiled.export_model().getvalue()
                with replacing(path) as draft:
                    draft.write_bytes(stored + hashlib.sha256(stored).digest())
                return compiled
    except OSError as error:
        raise InputError(
            f"{path.parent}: the model cannot be prepared there ({error.strerror}); "
            "make that folder writable, or name another in XDG_CACHE_HOME"
        ) from None
    return core.import_model(io.BytesIO(stored[1:-SEAL_BYTES]), "CPU", _options(threads, int8=bool(stored[0])))


def _options(threads: int, int8: bool) -> dict[str, Any]:
    """One single-threaded stream a core, which is the fastest use of them and gives the same sums on any number."""
    streams = {"NUM_STREAMS": str(threads), "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    # Between its int8 layers, bfloat16 would gain nothing, and make the sums differ from processor to processor.
    return streams | ({"INFERENCE_PRECISION_HINT": "f32"} if int8 else {})


def _graph(model: Model) -> ov.Model:
    int8 = read_int8(model) if platform.machine().lower() in INT8_MACHINES else None
    return _converted(model) if int8 is None else int8


def _converted(model: Model) -> ov.Model:
    """By a process of its own, since that needs torch."""
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "graph.xml")
        command = [sys.executable, "-P", "-m", "uavpipe.detect.conversion", model.source, str(graph)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if not done.returncode:
            return ov.Core().read_model(graph.read_bytes(), graph.with_suffix(".bin").read_bytes())
    cause = (done.stderr.strip() or f"exit code {done.returncode}").splitlines()[-1]
    if refusal := cause.partition("uavpipe.errors.InputError: ")[2]:
        raise InputError(refusal)
    raise InputError(f"{model.source}: could not be prepared for this CPU ({cause})")
