from types import SimpleNamespace

import numpy as np
import pytest

from uavpipe.boxes import Boxes
from uavpipe.detect.scale import scale_for
from uavpipe.pipeline import work
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.detection import DetectionStage
from uavpipe.settings import DEFAULT_MODEL, DetectorSettings
from uavpipe.weights import find_model

STONES, LADEN, SPARSE = [0.75] * 3 + [0.35] * 110, [0.8] * 40 + [0.4] * 50, [0.85, 0.3]
MODEL = find_model(DEFAULT_MODEL)


def numbered(count):
    return [SimpleNamespace(name=str(number), digest=str(number), lens=None) for number in range(count)]


@pytest.fixture
def stage(tmp_path, monkeypatch):
    """Makes a stage whose workers give these answers, by the photos' numbers."""

    def make(answers, **settings):
        monkeypatch.setattr(
            work, "dispatch", lambda _, __, photos, ___: enumerate(answers[int(p.name)] for p in photos)
        )
        return DetectionStage(MODEL, DetectorSettings(**settings), None, Cache(tmp_path))

    return make


@pytest.mark.parametrize(
    ("photos", "overruled"),
    [([STONES] * 9, False), ([LADEN] * 2, True), ([SPARSE] * 9, True), ([SPARSE] * 2, False), ([LADEN, []], False)],
)
def test_which_scores_overrule_the_height_tags(stage, photos, overruled):
    answers = [{"score": np.array(scores)} for scores in photos]
    assert stage(answers)._show_fruit(numbered(len(photos)), 1) == overruled


@pytest.mark.parametrize(
    ("sizes", "probed"),
    [([1, 1.05, 4, 4], 2), ([1, 4, 2, 9], 3), ([1, np.nan, 2, 9], 3), ([np.nan, np.nan, 1, 2, 4], 5)],
)
def test_the_scale_is_that_of_the_median_size_and_no_photo_is_probed_needlessly(stage, tmp_path, sizes, probed):
    sizes_px = np.multiply(sizes, MODEL.card.fruit_px)
    scale = stage([{"fruit_px": size_px} for size_px in sizes_px])._probe(numbered(len(sizes)))
    assert scale == scale_for(np.nanmedian(sizes_px[: max(3, probed)]), MODEL.card.fruit_px)
    assert len(list(tmp_path.glob("probe/*"))) == probed


def test_boxes_found_with_and_without_skipping_are_cached_apart(stage):
    answers = [vars(Boxes.of()) | {"scale": np.array(1.0)}]
    cached = [stage(answers, scale=1, skip_bare=skip).run(numbered(1)).cached for skip in (True, False, True)]
    assert cached == [0, 0, 1]
