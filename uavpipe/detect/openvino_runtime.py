"""Running the network with OpenVINO: the path for CPUs. It loads neither torch nor ultralytics."""

import hashlib
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import openvino as ov
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from uavpipe.boxes import Boxes
from uavpipe.detect.anchors import LOWEST_LOGIT, decode
from uavpipe.detect.tiles import STEP_PX
from uavpipe.errors import InputError
from uavpipe.weights import Model

GRAPH_VERSION = 1  # raise it when InferenceNetwork or the conversion changes


class OpenVinoRuntime:
    """One single-threaded stream a core, which is the fastest use of them and gives the same sums on any number."""

    name = "CPU (OpenVINO)"

    def __init__(self, model: Model, threads: int) -> None:
        self.threads = threads
        options = {"NUM_STREAMS": str(threads), "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        self.network = ov.Core().compile_model(_converted(model), "CPU", options)
        # OpenVINO's bindings deadlock if two threads make their first call at once: one waits for Python's lock while
        # it sets up a C++ static, and the other holds that lock and waits for the static.
        self([np.zeros((STEP_PX, STEP_PX, 3), np.uint8)])

    def __call__(self, tiles_rgb: Sequence[NDArray[np.uint8]]) -> list[Boxes]:
        height, width = tiles_rgb[0].shape[:2]
        found = []
        for start in range(0, len(tiles_rgb), self.threads):
            batch = tiles_rgb[start : start + self.threads]
            requests = [self.network.create_infer_request() for _ in batch]
            for request, tile in zip(requests, batch, strict=True):
                request.start_async(tile[None], share_inputs=True)
            for request in requests:
                request.wait()
                output = request.get_output_tensor().data[0]
                anchors = np.flatnonzero(output[:, 4:].max(axis=1) >= LOWEST_LOGIT)
                found.append(decode(anchors, output[anchors], width, height))
        return found


def _converted(model: Model) -> Path:
    """The model as an OpenVINO graph, made once on each machine, in a process of its own since that needs torch."""
    release = ov.__version__.partition("-")[0]
    graph = user_cache_path("uavpipe") / f"{model.digest[:32]}-{GRAPH_VERSION}-{release}.xml"
    seal = graph.with_suffix(".sha256")  # OpenVINO would load damaged tensors, and find no fruit
    try:
        graph.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(graph.with_suffix(".lock")):
            with suppress(FileNotFoundError):
                if seal.read_bytes() == _checksum(graph):
                    return graph
            _convert(model, graph)
            seal.write_bytes(_checksum(graph))
    except OSError as error:
        raise InputError(
            f"{graph.parent}: the model cannot be prepared there ({error.strerror}); "
            "make that folder writable, or name another in XDG_CACHE_HOME"
        ) from None
    return graph


def _checksum(graph: Path) -> bytes:
    return hashlib.sha256(graph.read_bytes() + graph.with_suffix(".bin").read_bytes()).digest()


def _convert(model: Model, graph: Path) -> None:
    command = [sys.executable, "-P", "-m", "uavpipe.detect.conversion", model.source, str(graph)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = (done.stderr.strip() or f"exit code {done.returncode}").splitlines()[-1]
        if refusal := cause.partition("uavpipe.errors.InputError: ")[2]:
            raise InputError(refusal)
        raise InputError(f"{model.source}: could not be prepared for this CPU ({cause})")
