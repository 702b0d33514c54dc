from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from tests.count.scenery import LENS, Remembering, Scenery
from uavpipe.count import bundles
from uavpipe.flight.camera import Attitude, Camera
from uavpipe.pipeline import mapping
from uavpipe.survey.poses import solve_poses

APART_M = 30.0


class Noting(Remembering):
    """Notes the number of tasks in each batch that had to be computed, by function."""

    def __init__(self, results=()):
        self.results, self.batches = dict(results), defaultdict(list)

    def cached(self, activity, function, keys, item):
        before = len(self.results)
        results = super().cached(activity, function, keys, item)
        if len(self.results) > before:
            self.batches[function.__name__].append(len(self.results) - before)
        return results


@pytest.fixture(scope="module")
def three_trees(tmp_path_factory):
    """Far apart, with eight overlapping photos of each. It has been run once."""
    planted = Scenery.planted(rows=1, trees=4, fruit_m=0.08)
    moves_m = np.outer([0, -1, 1, 2], (0, APART_M, 0))  # the barren tree is not flown
    scenery = replace(planted, centres=planted.centres + moves_m, fruit=planted.fruit + moves_m[planted.tree_of])
    offsets_m = [(x, y, 4.5) for y in (-0.6, 0.6) for x in (-1.2, -0.4, 0.4, 1.2)]
    cameras = [Camera(LENS, scenery.centres[n] + step, Attitude(90, -90)) for n in (0, 2, 3) for step in offsets_m]
    flight = replace(scenery.fly(cameras, tmp_path_factory.mktemp("three")), work=Noting())
    flight.run()
    return flight


def counts(layers):
    return sorted(layers.trees.fruit_count.dropna())


def test_bundles_of_separate_trees_go_to_the_workers_together(three_trees):
    layers, _ = three_trees.run()
    assert set(layers.trees.method.dropna()) == {"triangulated"}
    assert counts(layers) == pytest.approx(sorted(three_trees.seen[[0, 2, 3]]), rel=0.1)
    for function in ("_canopy_voxels", "canopy_heights", "_canopy_ground", "match_patch", "canopy_crowns"):
        (tasks,) = three_trees.work.batches[function]
        assert tasks >= 3


def test_another_tree_map_computes_nothing(three_trees):
    layers, _ = three_trees.run(inventory=three_trees.tree_map(), work=(work := Noting(three_trees.work.results)))
    assert not work.batches
    assert layers.trees.fruit_count.notna().tolist() == [True, False, True, True]


def test_other_boxes_are_only_matched_again(three_trees):
    fewer = {name: boxes[::2] for name, boxes in three_trees.boxes.items()}
    replace(three_trees, boxes=fewer).run(work=(work := Noting(three_trees.work.results)))
    assert set(work.batches) == {"match_patch"}


@pytest.mark.parametrize("waits", [True, False], ids=["known to be beside it", "matched at the same time"])
def test_a_small_bundle_of_the_same_tree_is_taken_in_by_the_larger(three_trees, monkeypatch, waits):
    def broken_in_two(*arguments):
        first, *others = (poses := solve_poses(*arguments)).bundles
        parts = [replace(first, shots=first.shots[:5]), replace(first, shots=first.shots[5:])]
        return replace(poses, bundles=[*others, *parts])

    def noting(*arguments):
        matched.extend(bundles.match_bundles(*arguments))
        return matched

    matched, whole = [], counts(three_trees.run()[0])
    monkeypatch.setattr(mapping, "solve_poses", broken_in_two)
    monkeypatch.setattr(mapping, "match_bundles", noting)
    if not waits:
        monkeypatch.setattr(bundles, "_precedence", lambda every: dict.fromkeys(range(len(every)), ()))
    layers, _ = three_trees.run(work=(work := Noting(three_trees.work.results)))
    assert [len(source.views) for source in matched] == [8, 8, 8]
    assert work.batches["match_patch"][0] == (1 if waits else 2)
    assert counts(layers) == pytest.approx(whole, rel=0.03)
