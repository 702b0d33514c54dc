from dataclasses import replace

import numpy as np
import pytest

from uavpipe.flight.camera import Attitude, Camera, Lens
from uavpipe.simulate.parts import Parts
from uavpipe.simulate.raster import rasterise, visible_fruit
from uavpipe.simulate.sprites import Shape

# Looks down from 1 m, so that a millimetre on the ground is a pixel.
CAMERA = Camera(Lens(200, 200, 1000, (100, 100)), np.array([0, 0, 1.0]), Attitude(0, -90))


def boxes_of_fruit(east_m, cover=()):
    """A fruit of 40 px, and level parts just above it, each given as (shape, east_m, half_length_m)."""
    rng = np.random.default_rng(0)

    def part(shape, east_m, half_m, up_m):
        return Parts.of(shape, rng, np.array([[east_m, 0, up_m]]), np.array([[half_m, 0, 0]]), 2 * half_m, 100, tilt=0)

    fruit = replace(part(Shape.FRUIT, east_m, 0.02, 0), fruit_id=np.array([7]))
    seen = visible_fruit(rasterise(Parts.join([*(part(*over, 0.02) for over in cover), fruit]), CAMERA))
    assert list(seen.fruit_id) == [7] * len(seen.boxes)
    return seen.boxes.xyxy


def test_a_whole_fruit_has_a_box_of_its_diameter():
    assert boxes_of_fruit(0) == pytest.approx(np.array([[80, 80, 120, 120]]), abs=1)


def test_a_half_hidden_fruit_has_a_box_round_the_half_that_shows():
    assert boxes_of_fruit(0, [(Shape.TWIG, 0.1, 0.1)]) == pytest.approx(np.array([[80, 80, 100, 120]]), abs=1)


def test_a_sliver_has_no_box():
    assert len(boxes_of_fruit(0, [(Shape.TWIG, 0.09, 0.1)])) == 0


def test_the_edge_of_the_photo_hides_as_a_leaf_does():
    assert boxes_of_fruit(0.1) == pytest.approx(np.array([[180, 80, 200, 120]]), abs=1)
    assert len(boxes_of_fruit(0.11)) == 0
