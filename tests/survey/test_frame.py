from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyproj import Transformer

from uavpipe.flight.photo import Photo
from uavpipe.survey.frame import WGS84, Frame, Shot


@given(st.floats(-180, 180), st.floats(-70, 70), st.floats(-180, 180), st.floats(0, 5000))
@example(140, -35, 30, 0.01)
@example(-120, 40, -90, 100)
@example(179.9999, -17, 90, 100)
def test_a_place_goes_to_metres_and_back_to_the_millimetre(lon, lat, bearing_deg, range_m):
    frame, place = Frame(lon, lat), WGS84.fwd(lon, lat, bearing_deg, range_m)[:2]
    east_north_m, bearing = frame.to_metres(*place), np.radians(bearing_deg)
    assert_allclose(east_north_m, [range_m * np.sin(bearing), range_m * np.cos(bearing)], atol=1e-3)
    back = Transformer.from_crs(frame.crs, 4326, always_xy=True).transform(*east_north_m)
    assert WGS84.inv(*place, *back)[2] < 1e-3


@pytest.mark.parametrize(
    ("height_m", "altitude_m"), [(5.5, 120.5), (25.5, 105.5), (None, 105.5)], ids=["battery", "take-off", "no height"]
)
def test_a_jump_between_flights_is_no_climb(height_m, altitude_m):
    first, second = (
        Shot(Photo("a", Path("a"), "a", 4, 3, height_m=height, altitude_m=altitude), None)
        for height, altitude in ((5.0, 105.0), (height_m, altitude_m))
    )
    assert (first.rise_to(second), second.rise_to(first)) == (0.5, -0.5)
