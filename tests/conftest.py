import os
from functools import cache

import pytest
from hypothesis import settings

import uavpipe
from uavpipe.offline import silence_libraries

silence_libraries()
# Tests run side by side, where threads that spin while they wait make each other ten times slower.
os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """Converted models and records of evaluations go here, not among the user's."""
    for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME"):
        os.environ[name] = str(tmp_path_factory.mktemp(name))


@pytest.fixture(scope="session")
def film(tmp_path_factory):
    """`film(**scene)` is a folder, not to be changed, with 15 frames of two trees whose fruit is about 18 px wide."""
    tiny = {"pattern": "film", "width_px": 640, "height_m": 1.5, "fps": 6, "speed_m_s": 1.5, "turn_s": 2, "weeds": 0.05}
    tiny |= {"seed": 8, "trees_per_row": 2, "spacing_m": 2.5, "fruit_load": 40, "fruit_mm": 80}

    @cache
    def filmed(**scene):
        folder = tmp_path_factory.mktemp("film")
        uavpipe.simulate_flight(folder, **tiny | scene)
        return folder

    return filmed
