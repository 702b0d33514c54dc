import shutil

import pytest

import uavpipe


@pytest.fixture(scope="session")
def rendered(tmp_path_factory):
    """Three small photos, one above each tree, with their truth. Tests only read it."""
    folder = tmp_path_factory.mktemp("rendered") / "flight"
    uavpipe.simulate_flight(folder, rows=1, trees_per_row=3, width_px=1000, fruit_mm=70, fruit_load=80, seed=5)
    return folder


@pytest.fixture(scope="session")
def first_run(rendered, tmp_path_factory):
    return uavpipe.run(rendered / "photos", out=tmp_path_factory.mktemp("first"), workers=1)


@pytest.fixture
def out(first_run, tmp_path):
    """A result folder whose cache already holds the rendered flight."""
    shutil.copytree(first_run.out / "cache", tmp_path / "out/cache")
    return tmp_path / "out"


@pytest.fixture
def photos(rendered, tmp_path):
    """A copy of the flight that a test may change."""
    return shutil.copytree(rendered / "photos", tmp_path / "photos")
