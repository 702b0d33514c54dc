from dataclasses import astuple

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from uavpipe.flight.camera import Attitude, Camera, Lens

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
attitudes = st.builds(Attitude, st.floats(-180, 180), st.floats(-90, 90), st.floats(-180, 180))
BARREL = Lens(5472, 3648, 3654.0, (2732.0, 1847.1), (-0.267, 0.112, 0.0009, 0.0001, -0.033))
lenses = st.just(BARREL) | st.builds(
    Lens,
    st.just(4000),
    st.just(3000),
    st.floats(2300, 20_000),
    st.tuples(st.floats(1950, 2050), st.floats(1450, 1550)),
    st.tuples(st.floats(-0.1, 0.1), st.floats(0, 0.05), st.floats(-2e-3, 2e-3), st.floats(-2e-3, 2e-3), st.just(0.0)),
)


def grid(lens):
    """Reaches the very corners."""
    return np.array([(x, y) for x in np.linspace(0, lens.width, 7) for y in np.linspace(0, lens.height, 5)])


@seeded
@given(lenses, attitudes, st.floats(1, 200))
def test_pixels_return_from_the_world(lens, attitude, range_m):
    camera = Camera(lens, np.array([512_345.678, 6_123_456.789, 300.0]), attitude)
    points_m = camera.position_m + range_m * camera.pixel_to_ray(grid(lens))
    assert_allclose(camera.world_to_pixel(points_m), grid(lens), atol=0.01)


@seeded
@given(lenses)
def test_projection_is_opencvs(lens):
    rays = lens.pixel_to_ray(grid(lens))
    expected, _ = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), lens.matrix, np.array(lens.distortion))
    assert_allclose(lens.ray_to_pixel(rays), expected.reshape(-1, 2), atol=1e-6)


@seeded
@given(attitudes)
def test_attitude_is_z_y_x_in_north_east_down(attitude):
    forward_right_down = Rotation.from_euler("ZYX", astuple(attitude), degrees=True).as_matrix()
    expected = forward_right_down[[1, 0, 2]][:, [1, 2, 0]] * [[1], [1], [-1]]
    assert_allclose(attitude.camera_to_world, expected, atol=1e-12)
    assert_allclose(Attitude.from_matrix(expected).camera_to_world, expected, atol=1e-6)


@seeded
@given(lenses, attitudes)
def test_a_turned_picture_has_the_same_rays(lens, attitude):
    x, y = grid(lens).T
    turned = Camera(lens.turned(1), np.zeros(3), attitude.turned(1))
    expected = Camera(lens, np.zeros(3), attitude).pixel_to_ray(grid(lens))
    assert_allclose(turned.pixel_to_ray(np.column_stack([lens.height - y, x])), expected, atol=1e-7)


def test_looking_down_the_top_of_the_picture_lies_along_the_yaw():
    camera = Camera(Lens(400, 300, 100.0, (200, 150)), np.array([0, 0, 10.0]), Attitude(90, -90))
    assert_allclose(camera.world_to_pixel(np.array([[5.0, 0, 0], [0, -5, 0]])), [[200, 100], [250, 150]])


def test_points_behind_or_far_outside_are_not_folded_into_the_picture():
    assert np.isnan(BARREL.ray_to_pixel(np.array([[0, 0, -1.0], [1, 0, 0], [1.95, 0, 1]]))).all()


@pytest.mark.parametrize("lens", [BARREL, Lens(4, 3, 2.0, (2, 1.5))])
def test_no_points(lens):
    assert lens.ray_to_pixel(lens.pixel_to_ray(np.empty((0, 2)))).shape == (0, 2)
