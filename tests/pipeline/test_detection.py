from types import SimpleNamespace

import numpy as np
import pytest

from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.detection import DetectionStage
from uavpipe.settings import DEFAULT_MODEL, DetectorSettings
from uavpipe.weights import find_model

STONES, LADEN, SPARSE = [0.75] * 3 + [0.35] * 110, [0.8] * 40 + [0.4] * 50, [0.85, 0.3]


@pytest.mark.parametrize(
    ("photos", "overruled"),
    [([STONES] * 9, False), ([LADEN] * 2, True), ([SPARSE] * 9, True), ([SPARSE] * 2, False), ([LADEN, []], False)],
)
def test_which_scores_overrule_the_height_tags(tmp_path, photos, overruled):
    def each(_, missing):
        return [
            (n, {"score": np.array(photos[int(p.name)]), "device": "cpu", "network_s": 0})
            for n, p in enumerate(missing)
        ]

    cluster = SimpleNamespace(device="cpu", each=each)
    stage = DetectionStage(find_model(DEFAULT_MODEL), DetectorSettings(), cluster, Cache(tmp_path))
    assert stage._show_fruit([SimpleNamespace(name=str(n), digest=str(n)) for n in range(len(photos))], 1) == overruled
