import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyproj import Transformer

from uavpipe.survey.frame import WGS84, Frame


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
