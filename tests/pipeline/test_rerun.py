"""A second run repeats only what its changed input bears on. These use the real detector, cluster and cache."""

import pytest

import uavpipe
from uavpipe.pipeline import work


@pytest.fixture
def sent(monkeypatch):
    """The names of the functions that went to workers."""
    names, dispatch = set(), work.dispatch

    def noting(cluster, function, items, detecting):
        names.update([getattr(function, "func", function).__name__] if len(items) else [])
        return dispatch(cluster, function, items, detecting)

    monkeypatch.setattr(work, "dispatch", noting)
    return names


def test_another_tree_map_sends_nothing_to_a_worker(first_run, rendered, out, sent):
    census = uavpipe.run(rendered / "photos", out=out, trees=rendered / "trees.geojson")
    assert not sent
    assert census.layers.trees.fruit_count.notna().all()
    assert set(census.layers.trees.tree_id).isdisjoint(first_run.layers.trees.tree_id)


def test_another_threshold_repeats_neither_detection_nor_poses(first_run, rendered, out, sent):
    score = float(first_run.layers.detections.score.median())
    census = uavpipe.run(rendered / "photos", out=out, score=score, workers=1)
    assert sent == {"_crown_outlines"}  # fruit marks foliage
    assert 0 < len(census.layers.detections) < len(first_run.layers.detections)
