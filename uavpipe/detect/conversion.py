"""Converts a model to an OpenVINO graph: `python -m uavpipe.detect.conversion MODEL GRAPH.xml`."""

import sys
from pathlib import Path

import openvino as ov
import torch

from uavpipe.networks.inference import InferenceNetwork
from uavpipe.storage import replacing
from uavpipe.weights import find_model


def convert(source: str, graph_path: Path) -> None:
    example = torch.zeros((1, 64, 96, 3), dtype=torch.uint8)
    traced = torch.jit.trace(InferenceNetwork(find_model(source)), example, check_trace=False)
    graph = ov.convert_model(traced, example_input=example, input=[([1, -1, -1, 3], ov.Type.u8)])
    with replacing(graph_path) as structure, replacing(graph_path.with_suffix(".bin")) as tensors:
        ov.serialize(graph, structure, tensors)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
