"""An int8 graph for CPUs, by NNCF."""

import io
import logging
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import nncf
import numpy as np
import openvino as ov
from openvino import opset13

from uavpipe.detect.conversion import float_graph
from uavpipe.detect.int8 import INT8
from uavpipe.flight.pixels import read_rgb
from uavpipe.weights import Model

CALIBRATION_TILES = 128


def quantise(model: Model, tiles: Sequence[Path]) -> ov.Model:
    """The ranges of its values are measured on a spread of the tiles."""
    chosen = tiles[:: -(-len(tiles) // CALIBRATION_TILES)]
    nncf.set_log_level(logging.ERROR)
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF loads it, and it warns without a card
    # Processors without VNNI add pairs of products in 16 bits. Weights of 7 bits cannot overflow them.
    safe = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)
    with redirect_stdout(io.StringIO()):  # its progress bars have no switch
        graph = nncf.quantize(
            float_graph(model),
            nncf.Dataset(chosen, lambda tile: read_rgb(tile)[None]),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(chosen),
            advanced_parameters=safe,
        )
    _keep_pixels(graph)
    graph.set_friendly_name(INT8)
    return graph


def _keep_pixels(graph: ov.Model) -> None:
    """Pixels are bytes already. NNCF would round them anew, to the range of a typical tile, and cut off highlights."""
    rounding = next(node for node in graph.get_ordered_ops() if node.get_type_name() == "FakeQuantize")
    for number, limit in enumerate((0, 255, 0, 255), 1):
        rounding.input(number).replace_source_output(opset13.constant(np.float32(limit)).output(0))
