"""Converts a model to an OpenVINO graph: `python -m uavpipe.detect.conversion MODEL GRAPH.xml`."""

import sys

import openvino as ov

from uavpipe.networks.inference import InferenceNetwork
from uavpipe.weights import Model, find_model


def float_graph(model: Model) -> ov.Model:
    """It takes one tile of bytes, of any size."""
    return ov.convert_model(InferenceNetwork(model).traced(), input=[([1, -1, -1, 3], ov.Type.u8)])


if __name__ == "__main__":
    ov.serialize(float_graph(find_model(sys.argv[1])), sys.argv[2])
